//! Reads the flags of a dataset's layout from the bytes of its header, since the library drops them.

use hdf5_reader::error::{Error, Result};
use hdf5_reader::io::Cursor;

use super::container::Container;

const LAYOUT_MESSAGE: u16 = 0x08;
const CONTINUATION_MESSAGE: u16 = 0x10;
const CHUNKED_CLASS: u8 = 2;
/// What `H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS` sets, in a layout of version 4 or later.
const PLAIN_EDGES: u8 = 1;

/// A header of version 2 begins with it. Its later blocks have a signature too, and each block ends with a checksum.
const SIGNATURE: &[u8] = b"OHDR";
const CHECKSUM_BYTES: u64 = 4;
/// The flags of such a header.
const SIZE_WIDTH: u8 = 0x03;
const HAS_CREATION_ORDER: u8 = 0x04;
const HAS_ATTRIBUTE_LIMITS: u8 = 0x10;
const HAS_TIMES: u8 = 0x20;

/// A run of messages in the file.
struct Block {
    address: u64,
    bytes: u64,
}

/// How a header stores its messages.
struct Framing {
    /// The bytes of a message's type, and those between its size and its body.
    type_bytes: usize,
    flag_bytes: usize,
    /// The bytes of a later block before and after its messages.
    lead_bytes: u64,
    trail_bytes: u64,
}

/// Whether the dataset stores the chunks at its edges without filters. The library has parsed the header at `address`,
/// so its blocks lead in no circle.
pub fn has_plain_edge_chunks(container: &Container, address: u64) -> Result<bool> {
    let (framing, first) = first_block(container, address)?;
    let mut blocks = vec![first];
    while let Some(block) = blocks.pop() {
        let storage = container.hdf5.storage();
        let bytes = storage.read_range(block.address, block.bytes as usize)?;
        let mut cursor = Cursor::new(bytes.as_ref());
        let prefix_bytes = framing.type_bytes + size_of::<u16>() + framing.flag_bytes;
        while cursor.position() + prefix_bytes as u64 <= block.bytes {
            let kind = cursor.read_uvar(framing.type_bytes)? as u16;
            let size = cursor.read_u16_le()?;
            cursor.skip(framing.flag_bytes)?;
            match (kind, cursor.read_bytes(size.into())?) {
                (LAYOUT_MESSAGE, &[4..=u8::MAX, CHUNKED_CLASS, flags, ..]) => {
                    return Ok(flags & PLAIN_EDGES != 0);
                }
                (LAYOUT_MESSAGE, _) => return Ok(false),
                (CONTINUATION_MESSAGE, body) => {
                    let mut body = Cursor::new(body);
                    let address = body.read_offset(container.offset_size())?;
                    let bytes = body.read_length(container.length_size())?;
                    blocks.push(Block {
                        address: address.saturating_add(framing.lead_bytes),
                        bytes: bytes.saturating_sub(framing.lead_bytes + framing.trail_bytes),
                    });
                }
                _ => {}
            }
        }
    }
    Err(Error::InvalidData("a dataset has no layout".into()))
}

fn first_block(container: &Container, address: u64) -> Result<(Framing, Block)> {
    let storage = container.hdf5.storage();
    let read_number = |offset: u64, bytes: usize| -> Result<u64> {
        let raw = storage.read_range(address + offset, bytes)?;
        Cursor::new(raw.as_ref()).read_uvar(bytes)
    };
    if storage.read_range(address, SIGNATURE.len())?.as_ref() != SIGNATURE {
        // Version 1 has four words before its messages, of which the third is their size.
        let framing = Framing {
            type_bytes: 2,
            flag_bytes: 4,
            lead_bytes: 0,
            trail_bytes: 0,
        };
        let block = Block {
            address: address + 16,
            bytes: read_number(8, 4)?,
        };
        return Ok((framing, block));
    }

    // The signature is followed by the version, the flags, two optional parts, and the size.
    let flags = read_number(5, 1)? as u8;
    let mut offset = 6;
    if flags & HAS_TIMES != 0 {
        offset += 16;
    }
    if flags & HAS_ATTRIBUTE_LIMITS != 0 {
        offset += 4;
    }
    let size_bytes = 1 << (flags & SIZE_WIDTH);
    let framing = Framing {
        type_bytes: 1,
        flag_bytes: if flags & HAS_CREATION_ORDER != 0 {
            3
        } else {
            1
        },
        lead_bytes: SIGNATURE.len() as u64,
        trail_bytes: CHECKSUM_BYTES,
    };
    let block = Block {
        address: address + offset + size_bytes as u64,
        bytes: read_number(offset, size_bytes)?,
    };
    Ok((framing, block))
}
