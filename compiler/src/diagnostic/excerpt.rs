//! The part of the source that is shown with a diagnostic.

use std::ops::Range;

/// A longer line is cut down to the surroundings of its labels.
const MAX_LINE_CHARS: usize = 140;
/// What is then kept on each side of a label, and of the label itself.
const CONTEXT_CHARS: usize = 24;
const MAX_UNDERLINE_CHARS: usize = 40;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A line ends with `\n`, `\r\n` or a lone `\r`.
#[derive(PartialEq)]
pub struct SourceLine {
    /// From 0.
    pub index: usize,
    /// Without the line break or a byte-order mark.
    pub bytes: Range<usize>,
}

impl SourceLine {
    pub fn around(source: &str, offset: usize) -> SourceLine {
        let before = &source[..source.floor_char_boundary(offset)];
        let start = match before.rfind(['\n', '\r']) {
            Some(line_break) => line_break + 1,
            None if source.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len_utf8(),
            None => 0,
        };
        let end = match source[start..].find(['\n', '\r']) {
            Some(length) => start + length,
            None => source.len(),
        };
        let lone_returns = before
            .match_indices('\r')
            .filter(|(at, _)| !source[at + 1..].starts_with('\n'))
            .count();
        SourceLine {
            index: before.matches('\n').count() + lone_returns,
            bytes: start..end,
        }
    }

    /// In characters from 0, and held within the line.
    pub fn column(&self, source: &str, offset: usize) -> usize {
        let offset = source
            .floor_char_boundary(offset)
            .clamp(self.bytes.start, self.bytes.end);
        source[self.bytes.start..offset].chars().count()
    }
}

/// What is shown of a line. Moves the `labels` from columns of the line to columns of the excerpt.
pub fn excerpt(line: &str, labels: &mut [Range<usize>]) -> String {
    let is_long = line.chars().nth(MAX_LINE_CHARS).is_some();
    let longest_label = if is_long {
        MAX_UNDERLINE_CHARS
    } else {
        MAX_LINE_CHARS
    };
    let mut surroundings = Vec::new();
    let mut last_column = MAX_LINE_CHARS;
    for label in labels.iter_mut() {
        label.end = label
            .end
            .clamp(label.start + 1, label.start + longest_label);
        let around = label.start.saturating_sub(CONTEXT_CHARS)..label.end + CONTEXT_CHARS;
        last_column = last_column.max(around.end);
        surroundings.push(around);
    }

    let mut shown = String::new();
    // For each character of `shown`, its column in the line.
    let mut columns = Vec::new();
    // The final space is where an error at the end of the text points.
    for (column, c) in line.chars().chain([' ']).enumerate().take(last_column + 1) {
        if !is_long || surroundings.iter().any(|around| around.contains(&column)) {
            shown.push(visible(c));
            columns.push(column);
        } else if !shown.ends_with('…') {
            shown.push('…');
            columns.push(column);
        }
    }
    let moved = |column: usize| columns.partition_point(|&original| original < column);
    for label in labels {
        *label = moved(label.start)..moved(label.end);
    }
    shown
}

/// Keeps the user's text from moving the cursor or breaking a line.
pub fn visible(c: char) -> char {
    match c {
        '\t' => c,
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}
