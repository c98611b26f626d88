//! Where the traces of a SEG-Y file lie.
//!
//! Headers are often stale, or hold anything in fields that a later revision assigned. So what they state is believed
//! only if the traces then end where the file does.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::dtype::{Dtype, NumberKind};
use crate::refusal::invalid;
use crate::refusal::name_early_end;
use crate::segy::{FILE_HEADER_BYTES, TEXT_BYTES, TRACE_HEADER_BYTES, ebcdic, file, trace};

/// The count of text headers or trailers that leaves it to the reader to find their end.
const UNCOUNTED: usize = 0xffff;
/// The name at the end of the first further header of a trace.
const EXTENSION_NAME: &[u8] = b"SEG00001";
/// The byte order mark of a file in which the bytes of each pair are swapped.
const SWAPPED_PAIRS: [u8; 4] = [2, 1, 4, 3];

#[derive(Clone, Copy)]
pub struct TraceLayout {
    pub dtype: Dtype,
    /// Where the first trace's header starts.
    pub start: u64,
    /// Where the last trace ends.
    end: u64,
    /// Of all the headers of one trace.
    pub header_bytes: usize,
    pub samples: usize,
}

pub fn number(header: &[u8], field: Range<usize>, big_endian: bool) -> usize {
    let push = |value: usize, &byte: &u8| value << 8 | usize::from(byte);
    if big_endian {
        header[field].iter().fold(0, push)
    } else {
        header[field].iter().rev().fold(0, push)
    }
}

pub fn read_at(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(bytes).map_err(name_early_end)
}

/// As many of `count` bytes as the file has.
fn read_up_to(mut file: &File, offset: u64, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(count as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn sample_type(code: usize, big_endian: bool) -> Option<Dtype> {
    let (kind, bytes) = match code {
        1 => (NumberKind::Ibm, 4),
        2 => (NumberKind::Int, 4),
        3 => (NumberKind::Int, 2),
        5 => (NumberKind::Float, 4),
        6 => (NumberKind::Float, 8),
        8 => (NumberKind::Int, 1),
        9 => (NumberKind::Int, 8),
        10 => (NumberKind::Uint, 4),
        11 => (NumberKind::Uint, 2),
        12 => (NumberKind::Uint, 8),
        16 => (NumberKind::Uint, 1),
        _ => return None,
    };
    Some(Dtype {
        kind,
        bytes,
        big_endian,
    })
}

/// Whether `text` has a word of capitals and digits, in ASCII or in EBCDIC, and in either letter case.
fn has_word(text: &[u8], word: &[u8]) -> bool {
    // In EBCDIC a capital is its small letter with this bit set.
    let is_in_ebcdic = |found: &[u8]| {
        found
            .iter()
            .zip(word)
            .all(|(&byte, &letter)| byte | 0x40 == ebcdic(letter))
    };
    text.windows(word.len())
        .any(|found| found.eq_ignore_ascii_case(word) || is_in_ebcdic(found))
}

/// Whether a block of text that starts a stanza, as in `((SEG: Location Data))`, lies at `offset`.
fn is_stanza(file: &File, offset: u64) -> io::Result<bool> {
    let text = read_up_to(file, offset, TEXT_BYTES)?;
    Ok(text.len() == TEXT_BYTES && (text.starts_with(b"((") || text.starts_with(&[0x4d, 0x4d])))
}

struct FileHeader {
    bytes: [u8; FILE_HEADER_BYTES],
    big_endian: bool,
}

impl FileHeader {
    fn field(&self, field: Range<usize>) -> usize {
        number(&self.bytes, field, self.big_endian)
    }

    /// The major and the minor revision have a byte each, which some writers of little-endian files swap.
    fn is_revision_2(&self) -> bool {
        self.bytes[file::REVISION].contains(&2)
    }

    /// Where the first trace may start, the most likely place first.
    fn starts(&self, file: &File, length: u64) -> io::Result<Vec<u64>> {
        let mut starts = Vec::new();
        let stated = self.field(file::FIRST_TRACE) as u64;
        if self.is_revision_2() && (FILE_HEADER_BYTES as u64..length).contains(&stated) {
            starts.push(stated);
        }
        let mut start = FILE_HEADER_BYTES as u64;
        // Before revision 1 the count was unassigned, and may be anything.
        let is_count_assigned = self.field(file::REVISION) != 0;
        if self.field(file::MORE_TEXTS) == UNCOUNTED {
            loop {
                let text = read_up_to(file, start, TEXT_BYTES)?;
                start += TEXT_BYTES as u64;
                if has_word(&text, b"ENDTEXT") {
                    break;
                }
                if start >= length && is_count_assigned {
                    return Err(invalid(
                        "its text headers are not counted, and no `((SEG: EndText))` ends them",
                    ));
                }
                if start >= length || !is_count_assigned && text.contains(&0) {
                    start = FILE_HEADER_BYTES as u64;
                    break;
                }
            }
        } else {
            start += (TEXT_BYTES * self.field(file::MORE_TEXTS)) as u64;
        }
        while is_stanza(file, start)? {
            start += TEXT_BYTES as u64;
        }
        starts.push(start);
        if !is_count_assigned {
            starts.push(FILE_HEADER_BYTES as u64);
        }
        Ok(starts)
    }

    /// Where the traces end. From revision 2, blocks of text may follow them.
    fn end(&self, file: &File, length: u64) -> io::Result<u64> {
        let block = TEXT_BYTES as u64;
        let trailers = if self.is_revision_2() {
            self.field(file::TRAILERS) as i32
        } else {
            0
        };
        if trailers >= 0 {
            return Ok(length.saturating_sub(block * trailers as u64));
        }
        let mut end = length;
        while end > FILE_HEADER_BYTES as u64 + block && is_stanza(file, end - block)? {
            end -= block;
        }
        Ok(end)
    }

    /// The bytes of all headers of the trace at `start`.
    fn trace_header_bytes(&self, file: &File, start: u64) -> io::Result<usize> {
        let next = read_up_to(file, start + TRACE_HEADER_BYTES as u64, TRACE_HEADER_BYTES)?;
        let is_extended = has_word(
            next.get(TRACE_HEADER_BYTES - EXTENSION_NAME.len()..)
                .unwrap_or(&[]),
            EXTENSION_NAME,
        );
        let mut further = 0;
        if self.is_revision_2() || is_extended {
            further = self.field(file::MORE_TRACE_HEADERS);
            // Revision 2.0 had four bytes for the count. Revision 2.1 took the last two for something else.
            if further == 0 && !self.bytes[file::REVISION].contains(&1) {
                further = self.field(file::MORE_TRACE_HEADERS_IN_2_0);
            }
        }
        Ok(TRACE_HEADER_BYTES * (1 + further.max(is_extended.into())))
    }

    /// How many samples it says that a trace has. 0 is no statement.
    fn samples(&self) -> usize {
        match self.field(file::LONG_SAMPLES) {
            long @ 1.. if self.is_revision_2() => long,
            _ => self.field(file::SAMPLES),
        }
    }
}

impl TraceLayout {
    pub fn of(file: &File) -> io::Result<TraceLayout> {
        let length = file.metadata()?.len();
        if length < (FILE_HEADER_BYTES + TRACE_HEADER_BYTES) as u64 {
            return Err(invalid(format!(
                "its {length} bytes are too few for the headers of SEG-Y and one trace"
            )));
        }
        let mut bytes = [0; FILE_HEADER_BYTES];
        read_at(file, 0, &mut bytes)?;
        // Few files state their byte order, but every code of a format is below 256.
        let header = FileHeader {
            bytes,
            big_endian: bytes[file::FORMAT.start] == 0,
        };
        let code = header.field(file::FORMAT);
        let Some(dtype) = sample_type(code, header.big_endian) else {
            return Err(invalid(format!(
                "it is not SEG-Y, or its samples have the unknown format {code}"
            )));
        };
        if bytes[file::BYTE_ORDER] == SWAPPED_PAIRS {
            return Err(invalid(
                "its bytes are swapped in pairs; convert it to big-endian or little-endian",
            ));
        }
        let end = header.end(file, length)?;
        let mut fault = invalid("it is cut short: it has no trace after its headers");
        for start in header.starts(file, length)? {
            if start + TRACE_HEADER_BYTES as u64 > end {
                continue;
            }
            let header_bytes = header.trace_header_bytes(file, start)?;
            match (TraceLayout {
                dtype,
                start,
                end,
                header_bytes,
                samples: header.samples(),
            })
            .with_true_samples(file)
            {
                Ok(layout) => return Ok(layout),
                Err(cause) => fault = cause,
            }
        }
        Err(fault)
    }

    /// Decides between the count of samples in the file's header, which this has, and that in the first trace's.
    fn with_true_samples(self, file: &File) -> io::Result<TraceLayout> {
        let by_trace = TraceLayout {
            samples: self.stated_samples(file, self.start)?,
            ..self
        };
        if by_trace.samples == 0 && self.samples == 0 {
            return Err(invalid(
                "its headers do not say how many samples a trace has",
            ));
        }
        // Either count may be stale. Under the true one, the next header states the same as the first. A trace of the
        // shorter length is tried first, since the longer may be that of several.
        let mut layouts = [self, by_trace];
        layouts.sort_by_key(|layout| layout.samples);
        for layout in layouts {
            if by_trace.samples > 0 && layout.fills_the_file() {
                let is_alone = layout.count() == 1 && !self.fills_the_file();
                if is_alone
                    || layout.count() > 1
                        && self.stated_samples(file, layout.offset(1))? == by_trace.samples
                {
                    return Ok(layout);
                }
            }
        }
        if self.fills_the_file() {
            return Ok(self);
        }
        if self.samples == 0 && by_trace.fills_the_file() {
            return Ok(by_trace);
        }
        let layout = if self.samples == 0 { by_trace } else { self };
        Err(invalid(format!(
            "it is cut short, or its traces differ in length: they have {} bytes, and one of {} samples takes {}",
            self.end - self.start,
            layout.samples,
            layout.trace_bytes()
        )))
    }

    fn fills_the_file(&self) -> bool {
        self.samples > 0 && (self.end - self.start).is_multiple_of(self.trace_bytes() as u64)
    }

    /// What the header of the trace at `offset` says.
    fn stated_samples(&self, file: &File, offset: u64) -> io::Result<usize> {
        let mut header = [0; TRACE_HEADER_BYTES];
        read_at(file, offset, &mut header)?;
        Ok(number(&header, trace::SAMPLES, self.dtype.big_endian))
    }

    pub fn trace_bytes(&self) -> usize {
        self.header_bytes + self.samples * self.dtype.bytes
    }

    pub fn count(&self) -> usize {
        ((self.end - self.start) / self.trace_bytes() as u64) as usize
    }

    pub fn offset(&self, trace: usize) -> u64 {
        self.start + trace as u64 * self.trace_bytes() as u64
    }

    /// Fails if the traces differ in length. Their headers may say so and be stale, but then going from each trace to
    /// the next by its stated length does not lead to the end of the file.
    pub fn check_lengths(&self, file: &File) -> io::Result<()> {
        let mut offset = self.start;
        let mut lengths = Vec::new();
        while offset + TRACE_HEADER_BYTES as u64 <= self.end {
            let stated = self.stated_samples(file, offset)?;
            let samples = if stated == 0 { self.samples } else { stated };
            lengths.push(samples);
            offset += TraceLayout { samples, ..*self }.trace_bytes() as u64;
        }
        match lengths.iter().position(|&samples| samples != lengths[0]) {
            Some(at) if offset == self.end => Err(invalid(format!(
                "its traces differ in length: the first has {} samples, and trace {} has {}",
                lengths[0],
                at + 1,
                lengths[at]
            ))),
            _ => Ok(()),
        }
    }
}
