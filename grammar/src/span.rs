//! Places in the text.

/// The bytes `start..end` of the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Span {
        Span { start, end }
    }

    /// The beginning of this span, such as the keyword of a declaration.
    pub fn first_bytes(self, length: usize) -> Span {
        Span::new(self.start, self.start + length)
    }

    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Span) -> Span {
        Span::new(self.start, last.end)
    }
}
