//! The header of a classic NetCDF file, in its versions 1, 2 and 5, read and written without the loss of a byte.
//!
//! After the header come the fixed variables, one after the other, and then the *records*. Each record has a slice of
//! every variable whose first dimension is the unlimited one.

use std::io::{self, Read};

use crate::refusal::invalid;

pub const MAGIC: &[u8; 3] = b"CDF";
const DIMENSIONS: u32 = 10;
const VARIABLES: u32 = 11;
const ATTRIBUTES: u32 = 12;
pub const NC_BYTE: u32 = 1;
const NC_CHAR: u32 = 2;
pub const NC_SHORT: u32 = 3;
pub const NC_INT: u32 = 4;
pub const NC_FLOAT: u32 = 5;
pub const NC_DOUBLE: u32 = 6;
/// Below version 5, only the last variable may be larger.
const LARGEST_VARIABLE: u64 = (1 << 32) - 4;

#[derive(Clone, Default)]
pub struct Header {
    /// Version 5 has counts of 64 bits.
    pub has_long_counts: bool,
    pub records: u64,
    pub dimensions: Vec<Dimension>,
    pub attributes: Vec<Attribute>,
    pub variables: Vec<Variable>,
}

#[derive(Clone)]
pub struct Dimension {
    pub name: String,
    /// 0 for the unlimited one.
    pub size: u64,
}

#[derive(Clone)]
pub struct Attribute {
    name: String,
    kind: u32,
    count: u64,
    /// With their padding.
    bytes: Vec<u8>,
}

impl Attribute {
    pub fn text(name: &str, text: &str) -> Attribute {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        Attribute {
            name: name.to_owned(),
            kind: NC_CHAR,
            count: text.len() as u64,
            bytes,
        }
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub dimensions: Vec<String>,
    pub attributes: Vec<Attribute>,
    pub kind: u32,
    /// Where its values start, or its slice of the first record.
    pub offset: u64,
}

pub fn damaged() -> io::Error {
    invalid("it is a damaged NetCDF file, whose other variables could not be kept; move it away")
}

fn bytes_of_kind(kind: u32) -> io::Result<u64> {
    match kind {
        NC_BYTE | NC_CHAR | 7 => Ok(1),
        NC_SHORT | 8 => Ok(2),
        NC_INT | NC_FLOAT | 9 => Ok(4),
        NC_DOUBLE | 10 | 11 => Ok(8),
        _ => Err(damaged()),
    }
}

impl Header {
    /// `reader` stands after [`MAGIC`], in a file of `file_bytes` bytes. Every variable is checked to lie within that.
    pub fn read(reader: impl Read, file_bytes: u64) -> io::Result<Header> {
        let mut parser = Parser {
            reader,
            has_long_counts: false,
        };
        let version = parser.number(1)?;
        if ![1, 2, 5].contains(&version) {
            return Err(damaged());
        }
        parser.has_long_counts = version == 5;
        let mut header = Header {
            has_long_counts: version == 5,
            records: parser.count()?,
            ..Header::default()
        };
        for _ in 0..parser.list(DIMENSIONS)? {
            header.dimensions.push(Dimension {
                name: parser.name()?,
                size: parser.count()?,
            });
        }
        header.attributes = parser.attributes()?;
        for _ in 0..parser.list(VARIABLES)? {
            let name = parser.name()?;
            let mut dimensions = Vec::new();
            for _ in 0..parser.count()? {
                let dimension = header
                    .dimensions
                    .get(parser.count()? as usize)
                    .ok_or_else(damaged)?;
                dimensions.push(dimension.name.clone());
            }
            let attributes = parser.attributes()?;
            let kind = parser.number(4)? as u32;
            bytes_of_kind(kind)?;
            // The size follows from the dimensions, and this copy of it may have overflowed.
            parser.count()?;
            let offset = parser.number(if version == 1 { 4 } else { 8 })?;
            header.variables.push(Variable {
                name,
                dimensions,
                attributes,
                kind,
                offset,
            });
        }
        header.check_extent(file_bytes)?;
        Ok(header)
    }

    /// A file that is being streamed, or was cut short in a frame, has only the records that are whole.
    fn check_extent(&mut self, file_bytes: u64) -> io::Result<()> {
        let record_bytes = self.record_bytes().max(1);
        let mut records = self.records;
        for variable in &self.variables {
            let end = variable.offset.saturating_add(self.bytes_of(variable));
            match file_bytes.checked_sub(end) {
                Some(rest) if self.is_in_records(variable) => {
                    records = records.min(1 + rest / record_bytes)
                }
                None if self.is_in_records(variable) => records = 0,
                Some(_) => {}
                None => return Err(damaged()),
            }
        }
        self.records = records;
        Ok(())
    }

    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    fn size_of(&self, dimension: &str) -> u64 {
        self.dimensions
            .iter()
            .find(|known| known.name == dimension)
            .expect("the dimension is declared")
            .size
    }

    pub fn is_in_records(&self, variable: &Variable) -> bool {
        variable
            .dimensions
            .first()
            .is_some_and(|first| self.size_of(first) == 0)
    }

    /// Of all its values, or of those in one record. Without padding.
    pub fn bytes_of(&self, variable: &Variable) -> u64 {
        let sizes = variable
            .dimensions
            .iter()
            .map(|dimension| self.size_of(dimension).max(1));
        sizes.fold(
            bytes_of_kind(variable.kind).expect("the kind is known"),
            u64::saturating_mul,
        )
    }

    fn padded_bytes_of(&self, variable: &Variable) -> u64 {
        self.bytes_of(variable)
            .checked_next_multiple_of(4)
            .unwrap_or(u64::MAX)
    }

    pub fn record_bytes(&self) -> u64 {
        let in_records: Vec<&Variable> = self
            .variables
            .iter()
            .filter(|variable| self.is_in_records(variable))
            .collect();
        match in_records[..] {
            // The format pads the slices of a record only if there are several.
            [only] => self.bytes_of(only),
            _ => in_records
                .iter()
                .map(|variable| self.padded_bytes_of(variable))
                .fold(0, u64::saturating_add),
        }
    }

    /// The length of a file with this header, which has its offsets.
    pub fn file_bytes(&self) -> u64 {
        let first_record = self
            .variables
            .iter()
            .filter(|variable| self.is_in_records(variable))
            .map(|declared| declared.offset)
            .min();
        match first_record {
            Some(offset) => offset + self.records * self.record_bytes(),
            None => self
                .variables
                .iter()
                .map(|declared| declared.offset + self.padded_bytes_of(declared))
                .max()
                .unwrap_or(0),
        }
    }

    /// Gives each variable its offset, and takes version 5 if version 2 cannot hold them.
    pub fn lay_out(&mut self) {
        let mut variables = std::mem::take(&mut self.variables);
        variables.sort_by_key(|variable| self.is_in_records(variable));
        let but_the_last = &variables[..variables.len().saturating_sub(1)];
        self.has_long_counts |= but_the_last
            .iter()
            .any(|variable| self.padded_bytes_of(variable) > LARGEST_VARIABLE);
        self.variables = variables;
        let mut offset = self.to_bytes().len() as u64;
        for index in 0..self.variables.len() {
            self.variables[index].offset = offset;
            offset += self.padded_bytes_of(&self.variables[index]);
        }
    }

    /// The count of records, as it stands after the version.
    pub fn records_as_bytes(&self) -> Vec<u8> {
        let mut printer = Printer {
            bytes: Vec::new(),
            has_long_counts: self.has_long_counts,
        };
        printer.count(self.records);
        printer.bytes
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut printer = Printer {
            bytes: MAGIC.to_vec(),
            has_long_counts: self.has_long_counts,
        };
        printer.bytes.push(if self.has_long_counts { 5 } else { 2 });
        printer.count(self.records);
        printer.list(DIMENSIONS, self.dimensions.len());
        for dimension in &self.dimensions {
            printer.name(&dimension.name);
            printer.count(dimension.size);
        }
        printer.attributes(&self.attributes);
        printer.list(VARIABLES, self.variables.len());
        for variable in &self.variables {
            printer.name(&variable.name);
            printer.count(variable.dimensions.len() as u64);
            for name in &variable.dimensions {
                let index = self.dimensions.iter().position(|known| known.name == *name);
                printer.count(index.expect("the dimension is declared") as u64);
            }
            printer.attributes(&variable.attributes);
            printer.bytes.extend(variable.kind.to_be_bytes());
            printer.count(self.padded_bytes_of(variable));
            printer.bytes.extend(variable.offset.to_be_bytes());
        }
        printer.bytes
    }
}

struct Parser<R> {
    reader: R,
    has_long_counts: bool,
}

impl<R: Read> Parser<R> {
    /// It reads before it allocates, so a damaged length costs no more memory than the file has bytes.
    fn bytes(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader.by_ref().take(length).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == length {
            Ok(bytes)
        } else {
            Err(damaged())
        }
    }

    fn padded_bytes(&mut self, length: u64) -> io::Result<Vec<u8>> {
        self.bytes(length.checked_next_multiple_of(4).ok_or_else(damaged)?)
    }

    fn number(&mut self, length: u64) -> io::Result<u64> {
        Ok(self
            .bytes(length)?
            .iter()
            .fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn count(&mut self) -> io::Result<u64> {
        self.number(if self.has_long_counts { 8 } else { 4 })
    }

    /// The length of a list with this tag.
    fn list(&mut self, tag: u32) -> io::Result<u64> {
        let found = self.number(4)?;
        let length = self.count()?;
        if found == u64::from(tag) || length == 0 {
            Ok(length)
        } else {
            Err(damaged())
        }
    }

    fn name(&mut self) -> io::Result<String> {
        let length = self.count()?;
        let mut bytes = self.padded_bytes(length)?;
        bytes.truncate(length as usize);
        String::from_utf8(bytes).map_err(|_| damaged())
    }

    fn attributes(&mut self) -> io::Result<Vec<Attribute>> {
        let mut attributes = Vec::new();
        for _ in 0..self.list(ATTRIBUTES)? {
            let name = self.name()?;
            let kind = self.number(4)? as u32;
            let count = self.count()?;
            let bytes = self.padded_bytes(count.saturating_mul(bytes_of_kind(kind)?))?;
            attributes.push(Attribute {
                name,
                kind,
                count,
                bytes,
            });
        }
        Ok(attributes)
    }
}

struct Printer {
    bytes: Vec<u8>,
    has_long_counts: bool,
}

impl Printer {
    fn count(&mut self, count: u64) {
        if self.has_long_counts {
            self.bytes.extend(count.to_be_bytes());
        } else {
            self.bytes
                .extend(u32::try_from(count).unwrap_or(u32::MAX).to_be_bytes());
        }
    }

    fn list(&mut self, tag: u32, length: usize) {
        self.bytes
            .extend(if length == 0 { 0 } else { tag }.to_be_bytes());
        self.count(length as u64);
    }

    fn name(&mut self, name: &str) {
        self.count(name.len() as u64);
        self.bytes.extend(name.as_bytes());
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    fn attributes(&mut self, attributes: &[Attribute]) {
        self.list(ATTRIBUTES, attributes.len());
        for attribute in attributes {
            self.name(&attribute.name);
            self.bytes.extend(attribute.kind.to_be_bytes());
            self.count(attribute.count);
            self.bytes.extend(&attribute.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_variables_of(size: u64) -> Header {
        let variable = |name: &str| Variable {
            name: name.into(),
            dimensions: vec!["x".into()],
            attributes: Vec::new(),
            kind: NC_DOUBLE,
            offset: 0,
        };
        let dimensions = vec![Dimension {
            name: "x".into(),
            size,
        }];
        let mut header = Header {
            dimensions,
            variables: vec![variable("u"), variable("v")],
            ..Header::default()
        };
        header.lay_out();
        header
    }

    #[test]
    fn two_variables_of_over_4_gib_take_version_5() {
        for (size, version) in [(1 << 28, 2), (1 << 30, 5)] {
            let header = two_variables_of(size);
            let bytes = header.to_bytes();
            assert_eq!(bytes[3], version);
            let read = Header::read(&bytes[MAGIC.len()..], header.file_bytes()).unwrap();
            assert_eq!(read.variables[1].offset, bytes.len() as u64 + 8 * size);
        }
    }

    #[test]
    fn a_file_that_is_cut_short_anywhere_is_refused() {
        let header = two_variables_of(3);
        let bytes = header.to_bytes();
        for end in MAGIC.len()..bytes.len() {
            assert!(Header::read(&bytes[MAGIC.len()..end], end as u64).is_err());
        }
        assert!(Header::read(&bytes[MAGIC.len()..], header.file_bytes() - 1).is_err());
    }
}
