//! The lines of a table, and their cells.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::refusal::invalid;

const COMMENT_MARKS: [&str; 4] = ["#", "%", "!", "//"];
/// What a spreadsheet or a script writes for a value that it lacks. These are neither comments nor headings.
const FAILED: [&str; 12] = [
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV", "#WERT!", "NA",
    "N/A", "NULL",
];

/// Visits each line with its number, from 1, for as long as `visit` gives true.
pub fn for_each_line(
    mut file: &File,
    mut visit: impl FnMut(usize, &str) -> io::Result<bool>,
) -> io::Result<()> {
    file.rewind()?;
    let mut reader = BufReader::new(
        DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file),
    );
    let (mut bytes, mut number) = (Vec::new(), 0);
    while !reader.fill_buf()?.contains(&0) {
        bytes.clear();
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            return Ok(());
        }
        // Numbers are ASCII, so the encoding of the words round them does not matter.
        for line in String::from_utf8_lossy(&bytes)
            .trim_end_matches(['\n', '\r', '\x1a'])
            .split('\r')
        {
            number += 1;
            if !visit(number, line)? {
                return Ok(());
            }
        }
    }
    Err(invalid("it is not text"))
}

pub fn is_failed(cell: &str) -> bool {
    FAILED.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The text of a line that is a comment.
pub fn comment(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let text = COMMENT_MARKS
        .iter()
        .find_map(|mark| line.strip_prefix(mark))?;
    (!FAILED.iter().any(|word| line.starts_with(word))).then_some(text)
}

/// A line of numbers, less a comment at its end.
pub fn without_comment(line: &str) -> &str {
    let starts = |at: &usize| {
        line[..*at].ends_with([' ', '\t'])
            && comment(&line[*at..]).is_some()
            && line[..*at].matches('"').count().is_multiple_of(2)
    };
    // Neither a percentage nor a label such as `Well #3` starts one.
    let is_no_label = |at: &usize| !line[*at + 1..].starts_with(|c: char| c.is_ascii_digit());
    &line[..line
        .match_indices(['#', '!', '/'])
        .map(|(at, _)| at)
        .filter(is_no_label)
        .find(starts)
        .unwrap_or(line.len())]
}

pub struct Splitter {
    /// A space stands for any run of spaces and tabs.
    pub separator: u8,
    reader: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(separator: u8) -> Splitter {
        let reader = csv_core::ReaderBuilder::new().delimiter(separator).build();
        Splitter {
            separator,
            reader,
            bytes: Vec::new(),
            ends: Vec::new(),
        }
    }

    /// Without quotes, the spaces round them, and empty ones at the end.
    pub fn cells(&mut self, line: &str) -> Vec<&str> {
        let by_spaces = self.separator == b' ';
        let spaced = by_spaces.then(|| line.replace(char::is_whitespace, " "));
        let line = spaced.as_deref().unwrap_or(line).as_bytes();
        self.bytes.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 1, 0);
        self.reader.reset();
        let (_, _, written, ended) = self
            .reader
            .read_record(line, &mut self.bytes, &mut self.ends);
        let (.., last) =
            self.reader
                .read_record(&[], &mut self.bytes[written..], &mut self.ends[ended..]);
        let ends = &self.ends[..ended + last];
        let cell = |(start, end): (&usize, &usize)| {
            str::from_utf8(&self.bytes[*start..*end])
                .unwrap_or_default()
                .trim()
                .trim_matches('"')
                .trim()
        };
        let mut cells: Vec<_> = [0]
            .iter()
            .chain(ends)
            .zip(ends)
            .map(cell)
            .filter(|cell| !by_spaces || !cell.is_empty())
            .collect();
        cells.truncate(
            cells
                .iter()
                .rposition(|cell| !cell.is_empty())
                .map_or(0, |last| last + 1),
        );
        cells
    }
}
