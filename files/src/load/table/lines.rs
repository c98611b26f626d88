//! The lines of a table, and their cells.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::ops::ControlFlow;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::refusal::invalid;

const COMMENT_MARKS: [&str; 4] = ["#", "%", "!", "//"];
/// What a spreadsheet or a script writes for a value that it lacks. These are neither comments nor headings.
const MISSING_VALUES: [&str; 12] = [
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV", "#WERT!", "NA",
    "N/A", "NULL",
];
/// DOS ended a text file with this character.
const END_OF_FILE: char = '\x1a';

/// Gets the number of a line, from 1, and its text.
type VisitLine<'a> = dyn FnMut(usize, &str) -> io::Result<ControlFlow<()>> + 'a;

/// Visits the lines from the start of the file. They may end in `\n`, `\r\n` or `\r`, and be UTF-16 with a mark.
pub fn for_each_line(mut file: &File, visit: &mut VisitLine) -> io::Result<()> {
    file.rewind()?;
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file);
    let mut reader = BufReader::new(decoder);
    let mut bytes = Vec::new();
    let mut number = 0;
    loop {
        if reader.fill_buf()?.contains(&0) {
            return Err(invalid("it is not text"));
        }
        bytes.clear();
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            return Ok(());
        }
        // Numbers are ASCII, so the encoding of the words round them does not matter.
        let text = String::from_utf8_lossy(&bytes);
        for line in text.trim_end_matches(['\n', '\r', END_OF_FILE]).split('\r') {
            number += 1;
            if visit(number, line)?.is_break() {
                return Ok(());
            }
        }
    }
}

pub fn is_missing_value(cell: &str) -> bool {
    MISSING_VALUES
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word))
}

/// The text of a line that is a comment.
pub fn comment(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let text = COMMENT_MARKS
        .iter()
        .find_map(|mark| line.strip_prefix(mark))?;
    if MISSING_VALUES.iter().any(|word| line.starts_with(word)) {
        return None;
    }
    Some(text)
}

/// A line of numbers, less a comment at its end. Neither a percentage nor a label such as `Well #3` starts one.
pub fn without_comment(line: &str) -> &str {
    for (at, _) in line.match_indices(['#', '!', '/']) {
        let (before, rest) = line.split_at(at);
        let is_label = rest[1..].starts_with(|c: char| c.is_ascii_digit());
        let is_quoted = || before.matches('"').count() % 2 == 1;
        if !is_label && before.ends_with([' ', '\t']) && comment(rest).is_some() && !is_quoted() {
            return before;
        }
    }
    line
}

/// Cuts lines into cells.
pub struct Splitter {
    /// A space stands for any run of spaces and tabs.
    separator: u8,
    reader: csv_core::Reader,
    /// The unquoted cells of the last line, end to end.
    bytes: Vec<u8>,
    /// Where each of them ends in `bytes`.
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

    /// A line that is a comment has none.
    pub fn cells_outside_comments(&mut self, line: &str) -> Vec<&str> {
        if comment(line).is_some() {
            return Vec::new();
        }
        self.cells(without_comment(line))
    }

    /// The cells lose their quotes and the spaces round them. Empty cells at the end are left out.
    pub fn cells(&mut self, line: &str) -> Vec<&str> {
        let by_spaces = self.separator == b' ';
        let count = if by_spaces {
            self.unquote(&line.replace(char::is_whitespace, " "))
        } else {
            self.unquote(line)
        };
        let mut cells = Vec::new();
        let mut start = 0;
        for &end in &self.ends[..count] {
            let cell = str::from_utf8(&self.bytes[start..end]).unwrap_or_default();
            let cell = cell.trim().trim_matches('"').trim();
            if !by_spaces || !cell.is_empty() {
                cells.push(cell);
            }
            start = end;
        }
        while cells.last() == Some(&"") {
            cells.pop();
        }
        cells
    }

    /// Fills `bytes` and `ends`, and gives the number of cells.
    fn unquote(&mut self, line: &str) -> usize {
        self.bytes.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 1, 0);
        self.reader.reset();
        let (_, _, written, ended) =
            self.reader
                .read_record(line.as_bytes(), &mut self.bytes, &mut self.ends);
        // Empty input tells the reader that the last cell is over.
        let (.., last) =
            self.reader
                .read_record(&[], &mut self.bytes[written..], &mut self.ends[ended..]);
        ended + last
    }
}
