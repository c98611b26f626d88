//! Memory that is in no cache, in parts that may be smaller than one.
//!
//! A buffer that outgrows a large Xeon's L3 takes too long to go through for every trial. So trials take its parts in
//! turn, and each finds a part that all the others have pushed out since.

use stencilc_compiler::machine::LINE_BYTES;

#[derive(Default)]
pub struct ColdParts {
    /// The end of the last part.
    cursor: usize,
}

impl ColdParts {
    /// The next `bytes` of the buffer, which must have so many.
    pub fn next<'a>(&mut self, buffer: &'a mut [u8], bytes: usize) -> &'a mut [u8] {
        let mut start = self.cursor.next_multiple_of(LINE_BYTES);
        if start + bytes > buffer.len() {
            start = 0;
        }
        self.cursor = start + bytes;
        &mut buffer[start..self.cursor]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_go_round_the_buffer_and_start_on_lines() {
        let mut buffer: Vec<u8> = (0..=255).collect();
        let mut parts = ColdParts::default();
        let starts = [64, 100, 64, 128, 192].map(|bytes| parts.next(&mut buffer, bytes)[0]);
        assert_eq!(starts, [0, 64, 192, 0, 0]);
    }
}
