//! Options given by name and text, as other languages give them.

use stencilc_runtime::with_standard_arithmetic;

use crate::options::knobs::{self, Knob, Switch};
use crate::options::spelling::{at_least, auto, list, one_of};
use crate::{Error, Machine, Options, Precision, Result};

pub(crate) const PRECISIONS: &[(&str, Precision)] =
    &[("f32", Precision::F32), ("f64", Precision::F64)];

macro_rules! set_knob {
    ($($(#[$doc:meta])* ($knob:ident: $inner:ty) ($option:ident: $type:ty) $key:tt $kind:ident;)*) => {
        fn set_knob(options: &mut Options, setting: NamedText) -> Result<()> {
            const KNOBS: &str = concat!($(stringify!($option), ", "),*);
            match setting.name {
                $(stringify!($option) => options.$option = setting.read(knobs::$kind::read)?,)*
                name => {
                    let names = format!(
                        "size, steps, precision, strict, allow_nan, stop_on_nan, locate_nan, threads, {KNOBS}machine"
                    );
                    return Err(Error::argument(format!("there is no option named `{name}`; there are {names}")));
                }
            }
            Ok(())
        }
    };
}

stencilc_compiler::with_knobs!(set_knob);

impl Options {
    /// Sets the option of this name, other than `defines`, from text as its flag takes it. `auto` is the default,
    /// and a switch such as `strict` is `on` or `off`. Of `allow_nan` and `stop_on_nan`, the last to be set counts.
    ///
    /// ```
    /// let mut options = stencilc::Options::default();
    /// options.set("size", "40x60")?;
    /// assert_eq!(options.size, Some(vec![40, 60]));
    /// assert!(options.set("backend", "gpu").unwrap_err().to_string().contains("native, cranelift, reference"));
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        with_standard_arithmetic(|| {
            let setting = NamedText { name, value };
            match name {
                "size" => self.size = setting.read(|text| list(text, 1))?,
                "steps" => self.steps = setting.read(|text| at_least(text, 0))?,
                "precision" => self.precision = setting.read(|text| one_of(text, PRECISIONS))?,
                "strict" => self.strict = setting.read(Switch::read)?.unwrap_or(false),
                "allow_nan" => {
                    self.allow_nan = setting.read(Switch::read)?.unwrap_or(false);
                    self.stop_on_nan &= !self.allow_nan;
                }
                "stop_on_nan" => {
                    self.stop_on_nan = setting.read(Switch::read)?.unwrap_or(false);
                    self.allow_nan &= !self.stop_on_nan;
                }
                "locate_nan" => self.locate_nan = setting.read(Switch::read)?.unwrap_or(false),
                "threads" => {
                    let threads = setting.read(|text| at_least(text, 1))?;
                    self.threads = threads.map(|count| count.try_into().unwrap_or(usize::MAX));
                }
                "machine" if value == "auto" => self.machine = None,
                "machine" => self.machine = Some(Machine::find(value)?),
                _ => set_knob(self, setting)?,
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy)]
struct NamedText<'a> {
    name: &'a str,
    value: &'a str,
}

impl NamedText<'_> {
    fn read<T>(self, read: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        let NamedText { name, value } = self;
        auto(value, read)
            .map_err(|cause| Error::argument(format!("`{name}` cannot be `{value}`: {cause}")))
    }
}
