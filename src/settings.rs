//! Options given by name and text, as other languages give them.

use crate::{Backend, Error, Machine, Options, Precision, Result, Simd, Stores};

const NAMES: &str = "size, steps, precision, strict, threads, backend, simd, block, time_block, tile, strip, unroll, split, stores, shuffles, prefetch, machine";
const PRECISIONS: &[(&str, Precision)] = &[("f32", Precision::F32), ("f64", Precision::F64)];
const SWITCH: &[(&str, bool)] = &[("on", true), ("off", false)];
const BACKENDS: &[(&str, Backend)] =
    &[("native", Backend::Native), ("cranelift", Backend::Cranelift), ("reference", Backend::Reference)];
const WIDTHS: &[(&str, Simd)] =
    &[("scalar", Simd::Scalar), ("128", Simd::Bits128), ("256", Simd::Bits256), ("512", Simd::Bits512)];
const STORES: &[(&str, Stores)] = &[("ordinary", Stores::Ordinary), ("streaming", Stores::Streaming)];

impl Options {
    /// Sets the option of this name, other than `defines`, from text as its flag takes it. `auto` is the default,
    /// and `strict` is `on` or `off`.
    ///
    /// ```
    /// let mut options = stencilc::Options::default();
    /// options.set("size", "40x60")?;
    /// assert_eq!(options.size, Some(vec![40, 60]));
    /// assert!(options.set("backend", "gpu").unwrap_err().to_string().contains("native, cranelift, reference"));
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = Setting { name, value };
        match name {
            "size" => self.size = setting.read(|text| list(text, 1))?,
            "steps" => self.steps = setting.read(|text| at_least(text, 0))?,
            "precision" => self.precision = setting.one_of(PRECISIONS)?,
            "strict" => self.strict = setting.one_of(SWITCH)?.unwrap_or(false),
            "threads" => {
                self.threads = setting.read(|text| at_least(text, 1))?.map(|n| n.try_into().unwrap_or(usize::MAX))
            }
            "backend" => self.backend = setting.one_of(BACKENDS)?,
            "simd" => self.simd = setting.one_of(WIDTHS)?,
            "block" => self.block = setting.extents(0)?,
            "time_block" => self.time_block = setting.read(|text| at_least(text, 1))?,
            "tile" => self.tile = setting.extents(0)?,
            "strip" => self.strip = setting.read(width)?,
            "unroll" => self.unroll = setting.extents(1)?,
            "split" => self.split = setting.extents(1)?,
            "stores" => self.stores = setting.one_of(STORES)?,
            "shuffles" => self.shuffles = setting.one_of(SWITCH)?,
            "prefetch" => self.prefetch = setting.one_of(SWITCH)?,
            "machine" => self.machine = (value != "auto").then(|| Machine::find(value)).transpose()?,
            _ => return Err(Error::argument(format!("there is no option named `{name}`; there are {NAMES}"))),
        }
        Ok(())
    }
}

struct Setting<'a> {
    name: &'a str,
    value: &'a str,
}

impl Setting<'_> {
    fn read<T>(&self, read: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        let Setting { name, value } = *self;
        let read = (value != "auto").then(|| read(value)).transpose();
        read.map_err(|cause| Error::argument(format!("`{name}` cannot be `{value}`: {cause}")))
    }

    fn one_of<T: Copy>(&self, words: &[(&str, T)]) -> Result<Option<T>> {
        let choices = || format!("it is one of {}", words.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", "));
        self.read(|text| words.iter().find(|(word, _)| *word == text).map(|&(_, meaning)| meaning).ok_or_else(choices))
    }

    /// `off` is the least extent, and what `none` stands for.
    fn extents(&self, off: u64) -> Result<Option<Vec<u64>>> {
        self.read(|text| if text == "none" { Ok(vec![off]) } else { list(text, off) })
    }
}

/// A whole number as the language writes it: `1000`, `1_000` or `1e3`.
pub(crate) fn whole(text: &str) -> Result<u64, String> {
    let digits = text.trim().replace('_', "");
    digits.parse().or_else(|_| match digits.parse::<f64>() {
        Ok(value) if value >= u64::MAX as f64 => Err(format!("`{text}` is too large")),
        Ok(value) if value >= 0.0 && value.fract() == 0.0 => Ok(value as u64),
        _ => Err(format!("`{text}` is not a whole number, 0 or more")),
    })
}

pub(crate) fn at_least(text: &str, least: u64) -> Result<u64, String> {
    whole(text).and_then(|n| if n >= least { Ok(n) } else { Err(format!("it must be at least {least}")) })
}

/// `none` is 0, the whole row.
pub(crate) fn width(text: &str) -> Result<u64, String> {
    if text == "none" { Ok(0) } else { whole(text) }
}

pub(crate) fn list(text: &str, least: u64) -> Result<Vec<u64>, String> {
    let items: Result<_, _> = text.split(['x', 'X', '×', ',']).map(|item| at_least(item, least)).collect();
    items.map_err(|cause| format!("{cause}; give one number, or one for each axis as in 64x64x128"))
}
