//! Places the traces of a volume by their inline and crossline numbers.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::layout::{TraceLayout, number};
use crate::segy::{TRACE_HEADER_BYTES, trace};

/// Headers that lie closer than this are read together with the samples between them.
const PAGE_BYTES: usize = 4096;

/// One way in which traces differ, such as their inline number.
struct TraceKey {
    /// For each trace, how many smaller values the file has.
    ranks: Vec<usize>,
    /// How many values the file has.
    count: usize,
}

impl TraceKey {
    fn of(values: &[i64]) -> TraceKey {
        let mut distinct = values.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let ranks = values
            .iter()
            .map(|value| distinct.partition_point(|other| other < value))
            .collect();
        TraceKey {
            ranks,
            count: distinct.len(),
        }
    }

    /// How many traces at the start of the file have the same value. The key with the most is the outermost.
    fn first_run(&self) -> usize {
        self.ranks
            .iter()
            .take_while(|&&rank| rank == self.ranks[0])
            .count()
    }
}

pub struct SurveyGeometry {
    inline: TraceKey,
    crossline: TraceKey,
    /// Counts the traces that have the same two numbers, in the file's order.
    repeat: TraceKey,
}

impl SurveyGeometry {
    /// `None` if the headers say nothing about lines.
    pub fn read(file: &File, layout: &TraceLayout) -> io::Result<Option<SurveyGeometry>> {
        let capacity = if layout.trace_bytes() < PAGE_BYTES {
            16 * PAGE_BYTES
        } else {
            TRACE_HEADER_BYTES
        };
        let mut reader = BufReader::with_capacity(capacity, file);
        reader.seek(SeekFrom::Start(layout.start))?;
        let mut inlines = Vec::new();
        let mut crosslines = Vec::new();
        let mut header = [0; TRACE_HEADER_BYTES];
        for _ in 0..layout.count() {
            reader.read_exact(&mut header)?;
            reader.seek_relative((layout.trace_bytes() - TRACE_HEADER_BYTES) as i64)?;
            inlines.push(i64::from(
                number(&header, trace::INLINE, layout.dtype.big_endian) as i32,
            ));
            crosslines.push(i64::from(
                number(&header, trace::CROSSLINE, layout.dtype.big_endian) as i32,
            ));
        }
        Ok(SurveyGeometry::of(&inlines, &crosslines))
    }

    fn of(inlines: &[i64], crosslines: &[i64]) -> Option<SurveyGeometry> {
        let traces = inlines.len();
        let mut inline = TraceKey::of(inlines);
        let mut crossline = TraceKey::of(crosslines);
        let is_one_line = |numbers: &[i64], along: &TraceKey| {
            numbers
                .iter()
                .all(|&number| number == numbers[0] && number != 0)
                && along.count == traces
        };
        if !is_one_line(inlines, &crossline) && !is_one_line(crosslines, &inline) {
            // A field with another value in each trace is only a counter.
            for key in [&mut inline, &mut crossline] {
                if key.count == traces {
                    *key = TraceKey {
                        ranks: vec![0; traces],
                        count: 1,
                    };
                }
            }
        }
        if inline.count == 1 && crossline.count == 1 {
            return None;
        }
        let mut seen = HashMap::new();
        let mut repeats = Vec::new();
        for place in inline.ranks.iter().zip(&crossline.ranks) {
            let earlier = seen.entry(place).or_insert(0);
            repeats.push(*earlier);
            *earlier += 1;
        }
        Some(SurveyGeometry {
            repeat: TraceKey::of(&repeats),
            inline,
            crossline,
        })
    }

    /// For each place of an array of these `sizes` in C order, the number of its trace. No size is 1.
    ///
    /// Inlines come before crosslines. Only if that does not fit may they come as they are nested in the file.
    pub fn arrange(&self, sizes: &[usize]) -> Option<Vec<usize>> {
        if !self.is_full() {
            return None;
        }
        let mut nested = vec![&self.repeat, &self.inline, &self.crossline];
        nested.retain(|key| key.count > 1);
        nested.sort_by_key(|key| std::cmp::Reverse(key.first_run()));
        let mut inlines_first = nested.clone();
        let place_of = |wanted: &TraceKey| nested.iter().position(|&key| std::ptr::eq(key, wanted));
        if let (Some(inline), Some(crossline)) = (place_of(&self.inline), place_of(&self.crossline))
            && crossline < inline
        {
            inlines_first.swap(inline, crossline);
        }
        for keys in [inlines_first, nested] {
            let counts: Vec<usize> = keys.iter().map(|key| key.count).collect();
            // The lines of a list's items may be numbered straight through.
            let is_list =
                matches!(*sizes, [items, lines, traces] if counts == [items * lines, traces]);
            if counts == sizes || is_list {
                return Some(self.order(&keys));
            }
        }
        None
    }

    /// Whether each inline has each crossline, and equally often.
    fn is_full(&self) -> bool {
        self.inline
            .count
            .saturating_mul(self.crossline.count)
            .saturating_mul(self.repeat.count)
            == self.traces()
    }

    fn traces(&self) -> usize {
        self.inline.ranks.len()
    }

    fn order(&self, keys: &[&TraceKey]) -> Vec<usize> {
        let mut order = vec![0; self.traces()];
        for trace in 0..self.traces() {
            let mut place = 0;
            for key in keys {
                place = place * key.count + key.ranks[trace];
            }
            order[place] = trace;
        }
        order
    }

    /// As in "5 lines of 301 traces".
    pub fn describe(&self) -> String {
        let inlines = self.inline.count;
        let crosslines = self.crossline.count;
        let repeats = self.repeat.count;
        match (inlines, crosslines, repeats) {
            _ if !self.is_full() => {
                format!(
                    "{inlines} inlines and {crosslines} crosslines, unevenly filled with {} traces",
                    self.traces()
                )
            }
            (1, traces, 1) => format!("1 line of {traces} traces"),
            (lines, traces, 1) | (lines, 1, traces) | (1, lines, traces) => {
                format!("{lines} lines of {traces} traces")
            }
            _ => format!("{inlines} lines of {crosslines} gathers of {repeats} traces"),
        }
    }
}
