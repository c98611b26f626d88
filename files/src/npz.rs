//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{self, BufReader, Read, Seek, Write};

use stencilc_compiler::program::Part;
use zip::result::ZipError;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::destination::Destination;
use crate::element::Stored;
use crate::npy::{self, BUFFER_BYTES, Header};
use crate::refusal::invalid;
use crate::slabs::Slabs;

/// Reports the first failed write, and discards all later ones. A dropped `ZipWriter` writes on, and prints to stderr
/// if it cannot.
struct Fuse<W> {
    inner: W,
    /// Whether a write has failed.
    blown: bool,
}

impl<W: Write> Write for Fuse<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.blown
            && let Err(error) = self.inner.write_all(bytes)
        {
            self.blown = true;
            return Err(error);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The name in the archive of the array `name`.
fn member_name(name: &str) -> String {
    format!("{name}.npy")
}

pub struct Writer<W: Write>(ZipWriter<StreamWriter<Fuse<W>>>);

impl<W: Write> Writer<W> {
    pub fn new(inner: W) -> Self {
        Writer(ZipWriter::new_stream(Fuse {
            inner,
            blown: false,
        }))
    }

    fn begin(&mut self, name: &str) -> io::Result<&mut dyn Write> {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(true);
        self.0
            .start_file(member_name(name), options)
            .map_err(explain)?;
        Ok(&mut self.0)
    }

    pub fn array<T: Stored>(&mut self, name: &str, values: impl Slabs<T>) -> io::Result<()> {
        npy::write(self.begin(name)?, values)
    }

    /// An array with no axes.
    pub fn integer(&mut self, name: &str, value: u64) -> io::Result<()> {
        let member = self.begin(name)?;
        npy::write_header(member, "<u8", &[])?;
        member.write_all(&value.to_le_bytes())
    }

    /// An array of the bytes of UTF-8.
    pub fn text(&mut self, name: &str, text: &str) -> io::Result<()> {
        let member = self.begin(name)?;
        npy::write_header(member, "|u1", &[text.len()])?;
        member.write_all(text.as_bytes())
    }

    pub fn finish(self) -> io::Result<()> {
        let fuse = self.0.finish().map_err(explain)?.into_inner();
        if fuse.blown {
            return Err(io::Error::other("an earlier write failed"));
        }
        Ok(())
    }
}

pub struct Reader<R>(ZipArchive<R>);

impl<R: Read + Seek> Reader<R> {
    pub fn new(inner: R) -> io::Result<Self> {
        ZipArchive::new(inner).map(Reader).map_err(explain)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&member_name(name)).is_some()
    }

    /// The header of an array, and a reader at the start of its data.
    fn open(&mut self, name: &str) -> io::Result<(Header, impl Read)> {
        let mut member = match self.0.by_name(&member_name(name)) {
            Ok(member) => member,
            Err(ZipError::FileNotFound) => {
                return Err(invalid(format!("it has no array `{name}`")));
            }
            Err(other) => return Err(explain(other)),
        };
        let header = Header::read(&mut member)?;
        header.check_length(member.size())?;
        Ok((header, member))
    }

    pub fn shape(&mut self, name: &str) -> io::Result<Vec<usize>> {
        let (header, _) = self.open(name)?;
        Ok(header.shape)
    }

    pub(crate) fn is_complex(&mut self, name: &str) -> io::Result<bool> {
        let (header, _) = self.open(name)?;
        Ok(header.is_complex)
    }

    /// Fills `destination` with its box, and compares the whole array with its checksum. Complex numbers need a `part`.
    pub fn array<T: Stored>(
        &mut self,
        name: &str,
        part: Option<Part>,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let (header, mut member) = self.open(name)?;
        header.taking(part).read_all(&mut member, destination)?;
        // The read that meets the end of the member compares the checksum.
        if member.read(&mut [0])? > 0 {
            return Err(invalid(format!(
                "`{name}` has more bytes than its shape takes"
            )));
        }
        Ok(())
    }

    /// Fills `destination` with its box, and skips the rest if it can. Only [`Reader::check`] is sure to find damage.
    pub fn array_box<T: Stored>(
        &mut self,
        name: &str,
        part: Option<Part>,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        if self.is_compressed(name)? {
            return self.array(name, part, destination);
        }
        let member = self.0.by_name_seek(&member_name(name)).map_err(explain)?;
        let mut member = BufReader::with_capacity(BUFFER_BYTES, member);
        Header::read(&mut member)?
            .taking(part)
            .read_box(&mut member, destination)
    }

    fn is_compressed(&mut self, name: &str) -> io::Result<bool> {
        let member = self.0.by_name(&member_name(name)).map_err(explain)?;
        Ok(member.compression() != CompressionMethod::Stored)
    }

    /// Compares an array with its checksum.
    pub fn check(&mut self, name: &str) -> io::Result<()> {
        let (_, mut member) = self.open(name)?;
        io::copy(&mut member, &mut io::sink())?;
        Ok(())
    }

    /// The arrays, in the order in which they were written.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for member in self.0.file_names().flatten() {
            if let Some(name) = member.strip_suffix(".npy") {
                names.push(name.to_owned());
            }
        }
        names
    }

    /// Whether an array is free of NaN and infinity.
    pub fn is_finite(&mut self, name: &str) -> io::Result<bool> {
        let (header, mut member) = self.open(name)?;
        header.is_finite(&mut member)
    }

    pub fn integer(&mut self, name: &str) -> io::Result<u64> {
        let (header, member) = self.open(name)?;
        let mut bytes = Vec::new();
        // One byte more than the widest integer has, so that a longer array shows.
        member.take(9).read_to_end(&mut bytes)?;
        header
            .dtype
            .count(&bytes)
            .ok_or_else(|| invalid(format!("`{name}` is not one integer, 0 or more")))
    }

    pub fn text(&mut self, name: &str) -> io::Result<String> {
        let (_, member) = self.open(name)?;
        io::read_to_string(member)
    }
}

fn explain(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(error) => error,
        other => invalid(format!("it is not a whole .npz archive ({other})")),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use ndarray::{ArrayD, array};

    use super::*;

    fn fill(out: impl Write) -> io::Result<()> {
        let mut writer = Writer::new(out);
        writer.array("α", array![[1.5f32, 2.0], [3.0, 4.0]].into_dyn().view())?;
        writer.integer("step", u64::MAX - 1)?;
        writer.text("program", "field α")?;
        writer.finish()
    }

    #[test]
    fn members_round_trip_and_damage_is_found() {
        let mut bytes = Vec::new();
        fill(&mut bytes).unwrap();
        let mut reader = Reader::new(Cursor::new(bytes.clone())).unwrap();
        let mut values = ArrayD::<f32>::zeros(reader.shape("α").unwrap());
        reader.array("α", None, &mut values.view_mut()).unwrap();
        assert_eq!(values, array![[1.5, 2.0], [3.0, 4.0]].into_dyn());
        assert_eq!(reader.integer("step").unwrap(), u64::MAX - 1);
        assert_eq!(reader.text("program").unwrap(), "field α");
        assert!(reader.has("step") && !reader.has("u"));

        let at = bytes
            .windows(4)
            .position(|window| window == 1.5f32.to_le_bytes())
            .unwrap();
        bytes[at] ^= 1;
        assert!(
            Reader::new(Cursor::new(bytes))
                .unwrap()
                .array("α", None, &mut values.view_mut())
                .is_err()
        );
    }

    #[test]
    fn an_integer_is_read_by_its_type() {
        let read = |descr: &str, bytes: &[u8]| {
            let mut file = Vec::new();
            let mut writer = Writer::new(&mut file);
            let member = writer.begin("step").unwrap();
            npy::write_header(member, descr, &[])
                .and_then(|()| member.write_all(bytes))
                .unwrap();
            writer.finish().unwrap();
            Reader::new(Cursor::new(file)).unwrap().integer("step").ok()
        };
        assert_eq!(
            [
                read("<i4", &300i32.to_le_bytes()),
                read(">i8", &300i64.to_be_bytes())
            ],
            [Some(300); 2]
        );
        assert_eq!(
            [
                read("<i8", &(-1i64).to_le_bytes()),
                read("<f8", &7f64.to_le_bytes())
            ],
            [None; 2]
        );
    }

    #[test]
    fn a_disk_that_fills_at_any_byte_is_an_error() {
        let mut whole = Vec::new();
        fill(&mut whole).unwrap();
        for room in 0..whole.len() {
            assert!(fill(&mut whole[..room]).is_err());
        }
    }
}
