//! Finds and unpacks the chunks of a dataset.
//!
//! The library parses the indices and undoes the filters. Its own reading of datasets is not used, since it numbers
//! the chunks of a fixed array or an implicit index by the shape, where HDF5 numbers them by the maximum shape.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io;

use hdf5_reader::FilterRegistry;
use hdf5_reader::btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage};
use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::error::{Error, Result};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::filters::apply_pipeline_with_limit;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::messages::dataspace::DataspaceMessage;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::ChunkIndexing;

use super::container::{Container, unreadable};
use crate::refusal::invalid;

/// The filter of h5py's `compression="lzf"`. Its third parameter is the size of a chunk.
const LZF: u16 = 32_000;
/// LZF packs no more than this many bytes into one.
const LZF_RATIO: usize = 128;
/// A chunk's mask has a bit for each filter that it has not gone through.
const ALL_FILTERS_SKIPPED: u32 = u32::MAX;

pub struct ChunkLayout {
    /// Where the index is.
    pub address: u64,
    /// `None` for a B-tree of version 1.
    pub indexing: Option<ChunkIndexing>,
    /// Of each chunk.
    pub sizes: Vec<u32>,
    pub element_bytes: usize,
    pub filters: Vec<FilterDescription>,
    /// Whether the chunks that reach beyond the dataset's end are stored without the filters.
    pub has_plain_edges: bool,
}

fn damaged() -> io::Error {
    invalid("its index of chunks is damaged")
}

pub fn known_filters() -> FilterRegistry {
    let mut filters = FilterRegistry::new();
    filters.register(
        LZF,
        Box::new(|filter, packed, _| {
            // An earlier filter may have made the chunk a little larger than its elements are.
            let most = LZF_RATIO * packed.len();
            let size = filter
                .client_data
                .get(2)
                .map_or(most, |&size| most.min(size as usize + 64));
            lzf::decompress(packed, size).map_err(|cause| Error::InvalidData(cause.to_string()))
        }),
    );
    filters
}

impl ChunkLayout {
    /// The bytes of a chunk once it is unpacked.
    fn bytes(&self) -> io::Result<usize> {
        let bytes = self
            .sizes
            .iter()
            .fold(self.element_bytes as u64, |bytes, &size| {
                bytes.saturating_mul(size.into())
            });
        if bytes == 0 || bytes > u32::MAX.into() {
            return Err(invalid("its chunks are empty, or larger than 4 GB"));
        }
        Ok(bytes as usize)
    }

    /// Those that were written, and start inside the dataset.
    pub fn stored(
        &self,
        container: &Container,
        space: &DataspaceMessage,
    ) -> io::Result<Vec<ChunkEntry>> {
        let rank = space.dims.len();
        self.bytes()?;
        if self.sizes.len() != rank || rank == 0 {
            return Err(damaged());
        }
        if container.is_undefined(self.address) || space.dims.contains(&0) {
            return Ok(Vec::new());
        }
        let mut inside = Vec::new();
        let mut seen = HashSet::new();
        for mut entry in self.read_index(container, space).map_err(unreadable)? {
            entry.offsets.truncate(rank);
            let is_aligned = entry
                .offsets
                .iter()
                .zip(&self.sizes)
                .all(|(at, &size)| at.is_multiple_of(size.into()));
            if entry.offsets.len() != rank || !is_aligned || !seen.insert(entry.offsets.clone()) {
                return Err(damaged());
            }
            let reaches_beyond = |axis: usize| {
                entry.offsets[axis].saturating_add(self.sizes[axis].into()) > space.dims[axis]
            };
            if self.has_plain_edges && (0..rank).any(reaches_beyond) {
                entry.filter_mask = ALL_FILTERS_SKIPPED;
            }
            if entry
                .offsets
                .iter()
                .zip(&space.dims)
                .all(|(at, size)| at < size)
            {
                inside.push(entry);
            }
        }
        Ok(inside)
    }

    fn read_index(
        &self,
        container: &Container,
        space: &DataspaceMessage,
    ) -> Result<Vec<ChunkEntry>> {
        let storage = container.hdf5.storage();
        let offset_size = container.offset_size();
        let length_size = container.length_size();
        let rank = space.dims.len() as u32;
        let max_shape = space.max_dims.as_deref().unwrap_or(&space.dims);
        let ChunkLayout {
            address,
            ref sizes,
            element_bytes,
            ..
        } = *self;
        match self.indexing {
            None => {
                let leaves = collect_btree_v1_leaves_storage(
                    storage,
                    address,
                    offset_size,
                    length_size,
                    Some(rank),
                    sizes,
                    None,
                )?;
                let mut entries = Vec::new();
                for (key, address) in leaves {
                    let BTreeV1Key::RawData {
                        chunk_size,
                        filter_mask,
                        offsets,
                    } = key
                    else {
                        return Err(Error::InvalidBTreeSignature);
                    };
                    entries.push(ChunkEntry {
                        address,
                        size: chunk_size.into(),
                        filter_mask,
                        offsets,
                    });
                }
                Ok(entries)
            }
            Some(ChunkIndexing::SingleChunk {
                filtered_size,
                filters,
            }) => Ok(vec![chunk_index::single_chunk_entry(
                address,
                filtered_size,
                filters,
                rank as usize,
            )]),
            Some(ChunkIndexing::Implicit) => chunk_index::collect_implicit_chunk_entries(
                address,
                max_shape,
                sizes,
                element_bytes,
                None,
                storage.len(),
            ),
            Some(ChunkIndexing::FixedArray { .. }) => collect_fixed_array_chunk_entries_storage(
                storage,
                address,
                offset_size,
                length_size,
                max_shape,
                sizes,
                None,
            ),
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                collect_extensible_array_chunk_entries_storage(
                    storage,
                    address,
                    offset_size,
                    length_size,
                    &space.dims,
                    Some(max_shape),
                    sizes,
                    None,
                )
            }
            Some(ChunkIndexing::BTreeV2) => chunk_index::collect_v2_chunk_entries_storage(
                storage,
                address,
                offset_size,
                length_size,
                rank,
                sizes,
                None,
            ),
        }
    }

    /// Gives `receive` the elements of a whole chunk, in C order.
    pub fn unpack(
        &self,
        container: &Container,
        entry: &ChunkEntry,
        known: &FilterRegistry,
        receive: &mut dyn FnMut(&[u8]),
    ) -> io::Result<()> {
        let bytes = self.bytes()?;
        // An index of chunks without filters need not state their size.
        let stored_bytes = if entry.size == 0 {
            bytes
        } else {
            entry.size as usize
        };
        let stored = container
            .hdf5
            .storage()
            .read_range(entry.address, stored_bytes)
            .map_err(unreadable)?;
        // A needless copy would make the allocator give pages back to the system after each chunk.
        let mut unpacked = Cow::Borrowed(stored.as_ref());
        if !self.filters.is_empty() {
            let unfiltered = apply_pipeline_with_limit(
                &unpacked,
                &self.filters,
                entry.filter_mask,
                self.element_bytes,
                Some(known),
                Some(bytes + 1),
            );
            unpacked = Cow::Owned(unfiltered.map_err(unreadable)?);
        }
        if unpacked.len() != bytes {
            return Err(invalid(format!(
                "a chunk of it has {} bytes in place of {bytes}",
                unpacked.len()
            )));
        }
        receive(&unpacked);
        Ok(())
    }
}
