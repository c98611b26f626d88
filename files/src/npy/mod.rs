//! NumPy's `.npy`, streamed between a file and a strided view with no second copy.

mod header;
mod read;
mod write;

pub use self::header::Header;
pub(crate) use self::header::MAGIC;
pub use self::read::BUFFER_BYTES;
pub(crate) use self::write::{ByteOrder, write_as};
pub use self::write::{descr, saved_type, write, write_data, write_header};

#[cfg(test)]
mod tests {
    use std::io::{self, Cursor};

    use ndarray::{Array, ArrayD, ArrayViewMutD, s};

    use stencilc_compiler::program::Part;

    use super::*;
    use crate::destination::Destination;
    use crate::pieces::PIECE;

    fn counting(shape: &[usize]) -> ArrayD<f64> {
        Array::from_iter((0..shape.iter().product()).map(|i: usize| i as f64))
            .into_shape_with_order(shape)
            .unwrap()
    }

    fn file(version: u8, text: &str, data: impl IntoIterator<Item = f64>) -> Vec<u8> {
        let length = &(text.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
        let data: Vec<u8> = data.into_iter().flat_map(f64::to_le_bytes).collect();
        [MAGIC, &[version, 0], length, text.as_bytes(), &data].concat()
    }

    fn load(mut bytes: &[u8]) -> io::Result<ArrayD<f64>> {
        let header = Header::read(&mut bytes)?;
        let mut array = ArrayD::zeros(header.shape.clone());
        header
            .read_all(&mut bytes, array.view_mut())
            .map(|()| array)
    }

    #[test]
    fn strided_and_empty_views_round_trip() {
        for shape in [
            &[][..],
            &[0],
            &[0, 5],
            &[5, 0],
            &[2 * PIECE + 3],
            &[3, 4, 5],
            &[2, 3, 1, 2],
            &[PIECE, 2, 3],
        ] {
            let array = counting(shape);
            for view in [array.view(), array.t()] {
                let mut bytes = Vec::new();
                write(&mut bytes, view.view()).unwrap();
                assert_eq!(load(&bytes).unwrap(), view);
            }
        }
    }

    #[test]
    fn every_header_version_and_order() {
        let array = counting(&[2, 3]);
        for version in 1..=3 {
            let text = "{'descr': '=d', 'fortran_order': True, 'shape': (2L, 3L), }  \n";
            assert_eq!(
                load(&file(version, text, array.t().iter().copied())).unwrap(),
                array
            );
        }
    }

    #[test]
    fn boxes_and_lists_are_read_from_either_order() {
        struct Boxes<'a>(&'a mut [ArrayD<f64>], &'a [usize]);

        impl Destination<f64> for Boxes<'_> {
            fn origin(&self) -> Vec<usize> {
                self.1.to_vec()
            }

            fn item(&mut self, at: usize) -> ArrayViewMutD<'_, f64> {
                self.0[at].view_mut()
            }
        }

        let array = counting(&[4, 5, 6]);
        for (order, stored) in [("False", array.view()), ("True", array.t())] {
            let text = format!("{{'descr': '<f8', 'fortran_order': {order}, 'shape': (4, 5, 6)}}");
            let read = |destination: Boxes| {
                let mut reader = Cursor::new(file(1, &text, stored.iter().copied()));
                Header::read(&mut reader)
                    .unwrap()
                    .read_box(&mut reader, destination)
                    .unwrap();
            };
            let mut part = [ArrayD::zeros(vec![2, 3, 2])];
            let mut items = vec![ArrayD::zeros(vec![2, 2]); 4];
            read(Boxes(&mut part, &[1, 2, 3]));
            assert_eq!(part[0], array.slice(s![1..3, 2..5, 3..5]).into_dyn());
            read(Boxes(&mut items, &[1, 3]));
            assert!((0..4).all(|at| items[at] == array.slice(s![at, 1..3, 3..5]).into_dyn()));
        }
    }

    #[test]
    fn each_part_of_complex_numbers_is_read() {
        let text = "{'descr': '<c16', 'fortran_order': True, 'shape': (2, 3)}";
        let bytes = file(1, text, (0..12).map(f64::from));
        for (part, first) in [(Part::Real, 0.0), (Part::Imaginary, 1.0)] {
            let mut reader = &bytes[..];
            let header = Header::read(&mut reader).unwrap().taking(Some(part));
            let mut array = ArrayD::<f64>::zeros(vec![2, 3]);
            header.read_all(&mut reader, array.view_mut()).unwrap();
            assert_eq!(array.t(), 2.0 * counting(&[3, 2]) + first);
        }
    }

    #[test]
    fn bad_files_name_their_fault() {
        let with = |descr: &str, shape: &str| {
            file(
                2,
                &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"),
                [1.0],
            )
        };
        for (bytes, fault) in [
            (Vec::new(), "empty"),
            (b"1,2,3\n".to_vec(), "not a .npy"),
            ([MAGIC, &[2, 0, 255, 255, 255, 255]].concat(), "damaged"),
            (with("'<f8'", "(2,)"), "cut short"),
            (with("'<c8'", "(1,)"), "complex"),
            (with("'<f3'", "(1,)"), "unknown type \"<f3\""),
            (with("'<f8'", "(-1,)"), "damaged"),
            (with("'|O'", "(1,)"), "objects"),
            (with("[('a', '<f8')]", "(1,)"), "structured"),
            (with("'<f8'", "(4294967296, 4294967296)"), "damaged"),
            (with("'<f8'", &"(".repeat(5000)), "damaged"),
        ] {
            let message = load(&bytes).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
    }
}
