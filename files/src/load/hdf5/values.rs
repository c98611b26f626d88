//! Reads the values of a dataset, however they are stored.

use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::{DataspaceMessage, DataspaceType};
use hdf5_reader::messages::fill_value::FillTime;
use hdf5_reader::messages::layout::DataLayout;
use ndarray::{ArrayViewD, ShapeBuilder, Slice, aview_mut1};
use stencilc_compiler::program::Part;

use super::chunks::{ChunkLayout, known_filters};
use super::container::{Container, unreadable};
use super::element::ElementType;
use super::header::has_plain_edge_chunks;
use super::object::Object;
use crate::destination::{Destination, for_each_box};
use crate::element::Stored;
use crate::load::blocks::{for_each_block, held_box, put_block};
use crate::load::conventions::Conventions;
use crate::npy::{BUFFER_BYTES, Header};
use crate::pieces::copy;
use crate::refusal::invalid;

/// The library misnames the fill times: this is the one that HDF5 calls "never".
const NEVER_FILLED: FillTime = FillTime::Always;

enum DatasetStorage {
    Unwritten,
    /// In the dataset's header.
    Compact(Vec<u8>),
    /// In C order from this address.
    Contiguous(u64),
    Chunked(ChunkLayout),
}

pub struct DatasetValues {
    container: Arc<Container>,
    space: DataspaceMessage,
    storage: DatasetStorage,
    pub element: ElementType,
    /// The one that is read, if the elements are complex.
    pub part: Part,
    /// The element that stands wherever none was written. If it is empty, that is 0.
    fill: Vec<u8>,
    /// What NetCDF makes of the stored numbers, if its rules apply.
    pub conventions: Option<Conventions>,
}

impl DatasetValues {
    pub fn open(object: &Object) -> io::Result<DatasetValues> {
        let container = object.container.clone();
        let element = ElementType::parse(&object.dataset()?.raw_datatype().map_err(unreadable)?)?;
        let mut space = None;
        let mut layout = None;
        let mut filters = Vec::new();
        let mut fill = Vec::new();
        let mut is_filled = true;
        for message in &container
            .hdf5
            .get_or_parse_header(object.address)
            .map_err(unreadable)?
            .messages
        {
            match message {
                HdfMessage::Dataspace(message) => space = Some(message.clone()),
                HdfMessage::DataLayout(message) => layout = Some(message.layout.clone()),
                HdfMessage::FilterPipeline(message) => filters = message.filters.clone(),
                HdfMessage::FillValue(message) => {
                    is_filled &= message.fill_time != NEVER_FILLED;
                    if let Some(value) = &message.value {
                        fill = value.clone();
                    }
                }
                HdfMessage::ExternalFiles(_) => {
                    return Err(invalid(
                        "its values are in raw files beside it; load those, as in FILE:f32",
                    ));
                }
                _ => {}
            }
        }
        if !is_filled {
            fill.clear();
        }
        let (Some(space), Some(layout)) = (space, layout) else {
            return Err(invalid("its dataset has no shape or no layout"));
        };
        if space.dataspace_type == DataspaceType::Null {
            return Err(invalid("its dataset is empty"));
        }
        let element_bytes = element.bytes();
        let bytes = space
            .dims
            .iter()
            .fold(element_bytes as u64, |bytes, &size| {
                bytes.saturating_mul(size)
            });
        let file_bytes = container.hdf5.storage().len();
        let storage = match layout {
            DataLayout::Compact { data } if data.len() as u64 == bytes => {
                DatasetStorage::Compact(data)
            }
            DataLayout::Contiguous { address, .. } if container.is_undefined(address) => {
                DatasetStorage::Unwritten
            }
            DataLayout::Contiguous { address, size }
                if size == bytes && address.saturating_add(size) <= file_bytes =>
            {
                DatasetStorage::Contiguous(address)
            }
            DataLayout::Chunked {
                address,
                mut dims,
                chunk_indexing,
                ..
            } => {
                // Newer files add the size of an element.
                dims.truncate(space.dims.len());
                let has_plain_edges = !filters.is_empty()
                    && has_plain_edge_chunks(&container, object.address).map_err(unreadable)?;
                DatasetStorage::Chunked(ChunkLayout {
                    address,
                    indexing: chunk_indexing,
                    sizes: dims,
                    element_bytes,
                    filters,
                    has_plain_edges,
                })
            }
            _ => {
                return Err(invalid(
                    "it is cut short, or its dataset has another size than its shape takes",
                ));
            }
        };
        Ok(DatasetValues {
            container,
            space,
            storage,
            element,
            part: Part::Real,
            fill,
            conventions: None,
        })
    }

    /// `shape` is the dataset's. NetCDF may give a dataset in chunks a larger one.
    pub fn read<T: Stored>(
        &self,
        shape: &[usize],
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        match &self.storage {
            DatasetStorage::Unwritten => self.fill(shape, destination),
            DatasetStorage::Compact(bytes) => {
                self.read_dense(shape, destination, &|range| Ok(bytes[range].to_vec()))
            }
            DatasetStorage::Contiguous(address)
                if self.element.is_usual() && self.conventions.is_none() =>
            {
                let mut reader = BufReader::with_capacity(BUFFER_BYTES, &self.container.file);
                reader.seek(SeekFrom::Start(
                    self.container.hdf5.superblock().base_address + address,
                ))?;
                Header::of_raw(shape.to_vec(), self.element.dtype)
                    .read_box(&mut reader, destination)
            }
            DatasetStorage::Contiguous(address) => self.read_dense(shape, destination, &|range| {
                let bytes = self
                    .container
                    .hdf5
                    .storage()
                    .read_range(address + range.start as u64, range.len());
                Ok(bytes.map_err(unreadable)?.to_vec())
            }),
            DatasetStorage::Chunked(chunks) => self.read_chunks(chunks, shape, destination),
        }
    }

    fn decode<T: Stored>(&self, raw: &[u8], values: &mut Vec<T>) {
        values.resize(raw.len() / self.element.bytes(), T::default());
        if self.element.is_complex {
            let mut parts = raw.to_vec();
            return self
                .element
                .decode(self.element.dtype.keep_part(self.part, &mut parts), values);
        }
        let Some(conventions) = &self.conventions else {
            return self.element.decode(raw, values);
        };
        let mut stored = [0.0; 256];
        for (raw, values) in raw
            .chunks(stored.len() * self.element.dtype.bytes)
            .zip(values.chunks_mut(stored.len()))
        {
            self.element.decode(raw, &mut stored);
            conventions.decode(aview_mut1(&mut stored[..values.len()]), aview_mut1(values));
        }
    }

    /// Gives every element the value of one that was never written.
    fn fill<T: Stored>(
        &self,
        shape: &[usize],
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let mut value = Vec::new();
        if self
            .conventions
            .as_ref()
            .is_some_and(Conventions::masks_unwritten)
        {
            value.push(T::rounded(f64::NAN));
        } else {
            let mut raw = self.fill.clone();
            raw.resize(self.element.bytes(), 0);
            self.decode(&raw, &mut value);
        }
        for_each_box(destination, shape, &mut |_, mut view| {
            view.fill(value[0]);
            Ok(())
        })
    }

    /// `read` gives a range of the bytes of all elements, which are in C order.
    fn read_dense<T: Stored>(
        &self,
        shape: &[usize],
        destination: &mut dyn Destination<T>,
        read: &dyn Fn(Range<usize>) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let strides: Vec<usize> = (1..=shape.len())
            .map(|next| shape[next..].iter().product())
            .collect();
        let bytes = self.element.bytes();
        let mut values = Vec::new();
        for_each_block(destination, shape, &mut |ranges, out| {
            let mut first = 0;
            let mut last = 0;
            for (range, stride) in ranges.iter().zip(&strides) {
                first += range.start * stride;
                last += (range.end - 1) * stride;
            }
            self.decode(&read(first * bytes..(last + 1) * bytes)?, &mut values);
            let layout = out.raw_dim().strides(ndarray::IxDyn(&strides));
            copy(
                out,
                ArrayViewD::from_shape(layout, &values)
                    .expect("the values reach from corner to corner"),
            );
            Ok(())
        })
    }

    fn read_chunks<T: Stored>(
        &self,
        chunks: &ChunkLayout,
        shape: &[usize],
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let entries = chunks.stored(&self.container, &self.space)?;
        let sizes: Vec<usize> = chunks.sizes.iter().map(|&size| size as usize).collect();
        let stored_shape: Vec<usize> = self.space.dims.iter().map(|&size| size as usize).collect();
        let count: usize = shape
            .iter()
            .zip(&sizes)
            .map(|(size, &chunk)| size.div_ceil(chunk))
            .product();
        if entries.len() < count || stored_shape != shape {
            self.fill(shape, destination)?;
        }
        let held = held_box(destination, shape);
        let filters = known_filters();
        let mut values = Vec::new();
        for entry in &entries {
            let start: Vec<usize> = entry.offsets.iter().map(|&at| at as usize).collect();
            let overlaps = |axis: usize| {
                start[axis] < held[axis].end && held[axis].start < start[axis] + sizes[axis]
            };
            if !(0..shape.len()).all(overlaps) {
                continue;
            }
            chunks.unpack(&self.container, entry, &filters, &mut |raw| {
                self.decode(raw, &mut values)
            })?;
            let mut chunk =
                ArrayViewD::from_shape(&sizes[..], &values).expect("its length was checked");
            // Beyond the dataset's end, a chunk holds anything.
            chunk.slice_each_axis_inplace(|along| {
                Slice::from(
                    ..along
                        .len
                        .min(stored_shape[along.axis.0] - start[along.axis.0]),
                )
            });
            put_block(destination, shape, &start, chunk)?;
        }
        Ok(())
    }
}
