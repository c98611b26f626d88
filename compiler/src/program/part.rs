//! The two parts of what is complex, and their names.
//!
//! A checked program has only real values. A complex field, list, scalar or record `z` is two: `z.real` and `z.imag`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Real,
    Imaginary,
}

impl Part {
    pub const BOTH: [Part; 2] = [Part::Real, Part::Imaginary];

    fn suffix(self) -> &'static str {
        match self {
            Part::Real => ".real",
            Part::Imaginary => ".imag",
        }
    }

    /// The name of this part of `whole`.
    pub fn of(self, whole: &str) -> String {
        format!("{whole}{}", self.suffix())
    }

    /// The inverse of [`Part::of`]. The name of what is no part stays as it is.
    pub fn split(name: &str) -> (&str, Option<Part>) {
        for part in Part::BOTH {
            if let Some(whole) = name.strip_suffix(part.suffix()) {
                return (whole, Some(part));
            }
        }
        (name, None)
    }
}

/// Whether the compiler made a field or a scalar for its own use. No name in a program has a dot.
pub fn is_hidden(name: &str) -> bool {
    let (whole, _) = Part::split(name);
    whole.contains('.')
}
