//! A dataset of an HDF5 file.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use hdf5_reader::error::{Error, Result};
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{
    ByteOrder, Dataset, Datatype, FileStorage, FilterRegistry, H5Type, Hdf5File, OpenOptions,
    SliceInfo, SliceInfoElem,
};
use ndarray::{ArrayD, ArrayViewD, Dimension, IxDyn, indices};
use stencilc_compiler::program::Real;

use super::blocks::{for_each_block, put_block};
use super::members::Key;
use crate::dtype::{Dtype, Kind};
use crate::npy::{BUFFER_BYTES, Header};
use crate::pieces::copy;
use crate::refusal::{invalid, not_real};
use crate::target::Target;

/// The filter of h5py's `compression="lzf"`. Its third parameter is the size of a chunk.
const LZF: u16 = 32_000;
/// LZF packs no more than this many bytes into one.
const LZF_RATIO: usize = 128;

pub struct Array {
    dataset: Dataset,
    /// The file, and where in it the elements follow each other, if they do.
    contiguous: Option<(File, u64)>,
    pub shape: Vec<usize>,
    /// The names of its axes, if it has any.
    pub labels: Vec<String>,
}

fn unreadable(cause: Error) -> io::Error {
    invalid(format!("it is not an HDF5 file that can be read ({cause})"))
}

pub fn open_file(file: File) -> io::Result<Hdf5File> {
    let mut filters = FilterRegistry::new();
    filters.register(
        LZF,
        Box::new(|filter, packed, _| {
            let size = filter
                .client_data
                .get(2)
                .map_or(usize::MAX, |&size| size as usize);
            lzf::decompress(packed, size.min(LZF_RATIO * packed.len()))
                .map_err(|cause| Error::InvalidData(cause.to_string()))
        }),
    );
    // No chunk is wanted twice.
    let options = OpenOptions::default()
        .with_filter_registry(filters)
        .with_chunk_cache_bytes(1 << 20);
    let storage = Arc::new(FileStorage::from_file(file).map_err(unreadable)?);
    Hdf5File::from_storage_with_options(storage, options).map_err(unreadable)
}

pub fn chunk_shape(dataset: &Dataset) -> Option<Vec<usize>> {
    let chunk: Vec<_> = dataset
        .chunks()?
        .iter()
        .take(dataset.ndim())
        .map(|&size| size as usize)
        .collect();
    (chunk.len() == dataset.ndim() && !chunk.contains(&0)).then_some(chunk)
}

/// Unless they are in chunks, in the header, in another file, or were never written.
fn start_of_elements(file: &Hdf5File, dataset: &Dataset) -> Option<u64> {
    let header = file.get_or_parse_header(dataset.address()).ok()?;
    let layout = header.messages.iter().find_map(|message| match message {
        HdfMessage::DataLayout(message) => Some(&message.layout),
        _ => None,
    });
    let DataLayout::Contiguous { address, size } = *layout? else {
        return None;
    };
    let is_whole = size == dataset.raw_byte_len().ok()? as u64
        && address.checked_add(size)? <= file.storage().len();
    is_whole.then(|| file.superblock().base_address + address)
}

/// The path of every dataset. Links may lead in a circle.
fn all_datasets(file: &Hdf5File) -> Result<Vec<String>> {
    let (mut paths, mut seen, mut left) = (
        Vec::new(),
        HashSet::new(),
        vec![(String::new(), file.root_group()?)],
    );
    while let Some((prefix, group)) = left.pop() {
        if seen.insert(group.address()) {
            let (groups, datasets) = group.member_names()?;
            paths.extend(datasets.iter().map(|name| format!("{prefix}{name}")));
            for name in groups {
                left.push((format!("{prefix}{name}/"), group.group(&name)?));
            }
        }
    }
    paths.sort();
    Ok(paths)
}

fn dtype(datatype: &Datatype) -> io::Result<Dtype> {
    let (kind, size, byte_order) = match *datatype {
        Datatype::FixedPoint {
            size: size @ (1 | 2 | 4 | 8),
            signed,
            byte_order,
        } => (
            if signed { Kind::Int } else { Kind::Uint },
            size,
            byte_order,
        ),
        Datatype::FloatingPoint {
            size: size @ (2 | 4 | 8),
            byte_order,
        } => (Kind::Float, size, byte_order),
        // Such as h5py's booleans.
        Datatype::Enum { ref base, .. } => return dtype(base),
        Datatype::String { .. } | Datatype::VarLen { .. } => {
            return Err(not_real("text or rows of varying length"));
        }
        Datatype::Compound { .. } => return Err(not_real("complex numbers or structured records")),
        _ => return Err(not_real("elements of an unusual type")),
    };
    Ok(Dtype {
        kind,
        bytes: size.into(),
        big_endian: byte_order == ByteOrder::BigEndian,
    })
}

impl Array {
    pub fn open(file: File, key: &Key) -> io::Result<Array> {
        let (raw, file) = (file.try_clone()?, open_file(file)?);
        // A path through a link is not among those that are listed.
        let dataset = match file.dataset(key.given.unwrap_or(key.name)) {
            Ok(dataset) => dataset,
            Err(_) => {
                // A dimension scale has a class.
                let holds_values = |found: Dataset| {
                    dtype(found.dtype()).is_ok() && found.attribute("CLASS").is_err()
                };
                let is_data = |path: &str| file.dataset(path).is_ok_and(holds_values);
                file.dataset(&key.choose(&all_datasets(&file).map_err(unreadable)?, is_data)?)
                    .map_err(unreadable)?
            }
        };
        dtype(dataset.dtype())?;
        let labels = dataset
            .attribute("DIMENSION_LABELS")
            .and_then(|labels| labels.read_strings())
            .unwrap_or_default();
        let contiguous = start_of_elements(&file, &dataset).map(|start| (raw, start));
        Ok(Array {
            shape: dataset.shape().iter().map(|&size| size as usize).collect(),
            labels,
            contiguous,
            dataset,
        })
    }

    pub fn read<T: Real>(&self, target: &mut dyn Target<T>) -> io::Result<()> {
        if let Some((file, start)) = &self.contiguous {
            let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
            reader.seek(SeekFrom::Start(*start))?;
            return Header::of_raw(self.shape.clone(), dtype(self.dataset.dtype())?)
                .read_box(&mut reader, target);
        }
        match chunk_shape(&self.dataset) {
            Some(chunk) => self.read_chunks(&chunk, target),
            None => for_each_block(target, &self.shape, None, &mut |ranges, out| {
                self.block(ranges).map(|values| copy(out, values.view()))
            }),
        }
    }

    fn block<T: Real>(&self, ranges: &[Range<usize>]) -> io::Result<ArrayD<T>> {
        let slice = |range: &Range<usize>| SliceInfoElem::Slice {
            start: range.start as u64,
            end: range.end as u64,
            step: 1,
        };
        let selection = SliceInfo {
            selections: ranges.iter().map(slice).collect(),
        };
        let block = self
            .dataset
            .read_slice::<Converted<T>>(&selection)
            .map_err(unreadable)?;
        let values = block
            .into_raw_vec_and_offset()
            .0
            .into_iter()
            .map(|Converted(value)| value)
            .collect();
        let shape: Vec<_> = ranges.iter().map(Range::len).collect();
        ArrayD::from_shape_vec(shape, values).map_err(|_| invalid("its array has no values"))
    }

    /// In the order of the file's index, which is then read only once.
    fn read_chunks<T: Real>(&self, chunk: &[usize], target: &mut dyn Target<T>) -> io::Result<()> {
        let (dtype, mut values, mut written) =
            (dtype(self.dataset.dtype())?, Vec::new(), HashSet::new());
        for stored in self.dataset.iter_chunks().map_err(unreadable)? {
            let stored = stored.map_err(unreadable)?;
            values.resize(stored.bytes().len() / dtype.bytes, T::default());
            dtype.decode(stored.bytes(), &mut values);
            let start: Vec<_> = stored
                .offsets()
                .iter()
                .take(chunk.len())
                .map(|&at| at as usize)
                .collect();
            let is_in_place = (0..chunk.len()).all(|axis| {
                start
                    .get(axis)
                    .is_some_and(|&at| at < self.shape[axis] && at.is_multiple_of(chunk[axis]))
            });
            match ArrayViewD::from_shape(chunk, &values) {
                Ok(view) if is_in_place && written.insert(start.clone()) => {
                    put_block(target, &self.shape, &start, view)?
                }
                _ => return Err(invalid("its index of chunks is damaged")),
            }
        }
        // The others have the fill value.
        let counts: Vec<_> = self
            .shape
            .iter()
            .zip(chunk)
            .map(|(size, &own)| size.div_ceil(own))
            .collect();
        let start_of = |index: IxDyn| {
            Vec::from_iter(index.slice().iter().zip(chunk).map(|(at, size)| at * size))
        };
        let mut absent = indices(counts)
            .into_iter()
            .map(start_of)
            .filter(|start| !written.contains(start))
            .peekable();
        let Some(first) = absent.peek() else {
            return Ok(());
        };
        let fill = self.block::<T>(&Vec::from_iter(first.iter().map(|&at| at..at + 1)))?;
        let filled = fill
            .broadcast(chunk)
            .ok_or_else(|| invalid("its chunks are too large"))?;
        absent.try_for_each(|start| put_block(target, &self.shape, &start, filled.view()))
    }
}

/// An element of any real type, rounded once.
#[derive(Clone)]
struct Converted<T>(T);

impl<T: Real> H5Type for Converted<T> {
    fn hdf5_type() -> Datatype {
        Datatype::FloatingPoint {
            size: size_of::<T>() as u8,
            byte_order: ByteOrder::LittleEndian,
        }
    }

    fn from_bytes(bytes: &[u8], datatype: &Datatype) -> Result<Self> {
        Ok(convert(bytes, datatype, 1)?.remove(0))
    }

    fn element_size(datatype: &Datatype) -> usize {
        dtype(datatype).map_or(0, |dtype| dtype.bytes)
    }

    fn decode_vec(raw: &[u8], datatype: &Datatype, count: usize) -> Option<Result<Vec<Self>>> {
        Some(convert(raw, datatype, count))
    }
}

fn convert<T: Real>(raw: &[u8], datatype: &Datatype, count: usize) -> Result<Vec<Converted<T>>> {
    let dtype = dtype(datatype)?;
    if raw.len() < count * dtype.bytes {
        return Err(Error::InvalidData("it is cut short".to_owned()));
    }
    let mut values = vec![T::default(); count];
    dtype.decode(raw, &mut values);
    Ok(values.into_iter().map(Converted).collect())
}
