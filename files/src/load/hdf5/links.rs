//! The links of a group.
//!
//! The library's own listing leaves out those that it cannot follow. Another array would then pass for the only one.

use hdf5_reader::btree_v1::collect_btree_v1_leaves_storage;
use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::error::Result;
use hdf5_reader::fractal_heap::FractalHeap;
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::link::{self, LinkMessage, LinkTarget};
use hdf5_reader::messages::link_info::LinkInfoMessage;
use hdf5_reader::messages::symbol_table_msg::SymbolTableMessage;
use hdf5_reader::symbol_table::SymbolTableNode;

use super::container::Container;

/// A signature, a version, a spare byte, and two bytes that count the entries.
const NODE_HEADER_BYTES: usize = 8;
/// What an entry of a symbol table has beside its two addresses.
const ENTRY_CACHE_BYTES: usize = 24;
/// The cache type of an entry that is a soft link.
const SOFT_LINK: u32 = 2;

/// Those of the group whose header is at `address`.
pub fn links(container: &Container, address: u64) -> Result<Vec<LinkMessage>> {
    let mut links = Vec::new();
    for message in &container.hdf5.get_or_parse_header(address)?.messages {
        match message {
            HdfMessage::Link(link) => links.push(link.clone()),
            HdfMessage::LinkInfo(info) if !container.is_undefined(info.fractal_heap_address) => {
                links.extend(in_heap(container, info)?);
            }
            HdfMessage::SymbolTable(table) => links.extend(in_symbol_table(container, table)?),
            _ => {}
        }
    }
    Ok(links)
}

/// A group with more than a few links keeps them in a fractal heap.
fn in_heap(container: &Container, info: &LinkInfoMessage) -> Result<Vec<LinkMessage>> {
    let storage = container.hdf5.storage();
    let offset_size = container.offset_size();
    let length_size = container.length_size();
    let heap = FractalHeap::parse_at_storage(
        storage,
        info.fractal_heap_address,
        offset_size,
        length_size,
    )?;
    let index = BTreeV2Header::parse_at_storage(
        storage,
        info.btree_name_index_address,
        offset_size,
        length_size,
    )?;
    let mut cache = Default::default();
    let mut links = Vec::new();
    for record in collect_btree_v2_records_storage(
        storage,
        &index,
        offset_size,
        length_size,
        None,
        &[],
        None,
    )? {
        if let BTreeV2Record::LinkNameHash { heap_id, .. } = record {
            let bytes = heap.get_object_storage_cached(
                &heap_id,
                storage,
                offset_size,
                length_size,
                &mut cache,
            )?;
            links.push(link::parse(
                &mut Cursor::new(&bytes),
                offset_size,
                length_size,
                bytes.len(),
            )?);
        }
    }
    Ok(links)
}

/// The form from before HDF5 1.8, which is still the default.
fn in_symbol_table(container: &Container, table: &SymbolTableMessage) -> Result<Vec<LinkMessage>> {
    let storage = container.hdf5.storage();
    let offset_size = container.offset_size();
    let length_size = container.length_size();
    let names = LocalHeap::parse_at_storage(storage, table.heap_address, offset_size, length_size)?;
    let nodes = collect_btree_v1_leaves_storage(
        storage,
        table.btree_address,
        offset_size,
        length_size,
        None,
        &[],
        None,
    )?;
    let entry_bytes = 2 * usize::from(offset_size) + ENTRY_CACHE_BYTES;
    let mut links = Vec::new();
    for (_, address) in nodes {
        let header = storage.read_range(address, NODE_HEADER_BYTES)?;
        let count = Cursor::new(&header.as_ref()[NODE_HEADER_BYTES - 2..]).read_u16_le()?;
        let bytes = storage.read_range(
            address,
            NODE_HEADER_BYTES + usize::from(count) * entry_bytes,
        )?;
        for entry in
            SymbolTableNode::parse(&mut Cursor::new(bytes.as_ref()), offset_size, length_size)?
                .entries
        {
            let name = names.get_string_storage(entry.link_name_offset, storage)?;
            let target = if entry.cache_type == SOFT_LINK {
                let offset = Cursor::new(&entry.scratch).read_u32_le()?;
                LinkTarget::Soft {
                    path: names.get_string_storage(offset.into(), storage)?,
                }
            } else {
                LinkTarget::Hard {
                    address: entry.object_header_address,
                }
            };
            links.push(LinkMessage {
                name,
                target,
                creation_order: None,
            });
        }
    }
    Ok(links)
}
