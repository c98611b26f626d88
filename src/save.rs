//! Writes a field or a record in the format that a file's name asks for.

use std::io::{self, Write};
use std::path::Path;

use ndarray::{Array2, ArrayView2};
use stencilc_compiler::program::{Dimension, Real};
use stencilc_files::atomic::{self, Survives};
use stencilc_files::slabs::Slabs;
use stencilc_files::{csv, picture, vti};
use stencilc_runtime::spread::Part;

use crate::output::whole;
use crate::{Checked, Error, Kind, Result, Simulation};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Npy,
    Png,
    Csv,
    Vti,
}

impl Format {
    fn of(path: &Path) -> Result<Format> {
        match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            None | Some("npy") => Ok(Format::Npy),
            Some("png") => Ok(Format::Png),
            Some("csv") => Ok(Format::Csv),
            Some("vti") => Ok(Format::Vti),
            Some(_) => Err(Error::file("write", path, "its name must end in .npy, .png, .csv or .vti")),
        }
    }
}

/// What one file holds.
struct Output<'a> {
    name: &'a str,
    kind: Kind,
    index: usize,
    format: Format,
    /// For each dimension of a field, the coordinate that it is cut at.
    cuts: Vec<Option<usize>>,
}

impl Checked {
    /// Fails where [`Simulation::save`] would for a reason that is known before the run. Changes no file.
    pub fn check_save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        self.output(what, path.as_ref())?;
        check_writable(path.as_ref())
    }

    fn output<'a>(&self, what: &'a str, path: &Path) -> Result<Output<'a>> {
        let (name, plane) = match what.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
            Some((name, plane)) => (name.trim(), Some(plane)),
            None => (what, None),
        };
        let kinds: &[Kind] = if plane.is_some() { &[Kind::Field] } else { &[Kind::Field, Kind::Record] };
        let (kind, index) = self.find(name, kinds)?;
        let format = Format::of(path)?;
        let dimensions = if kind == Kind::Field { self.program().fields[index].dimensions.as_slice() } else { &[] };
        let mut cuts = vec![None; dimensions.len()];
        for cut in plane.into_iter().flat_map(|plane| plane.split(',')) {
            let (at, coordinate) = self
                .read_cut(cut, dimensions)
                .map_err(|cause| Error::argument(format!("cannot save `{what}`: {cause}")))?;
            cuts[at] = Some(coordinate);
        }
        let axes = cuts.iter().filter(|cut| cut.is_none()).count();
        let most = match format {
            Format::Npy => usize::MAX,
            Format::Png | Format::Vti => 3,
            Format::Csv => 2,
        };
        if axes > most {
            let uncut = dimensions.iter().zip(&cuts).find(|(d, cut)| matches!(d, Dimension::Axis(_)) && cut.is_none());
            let axis = uncut.map_or("z", |(&dimension, _)| self.dimension_name(dimension));
            let cause =
                format!("`{what}` has {axes} axes, too many for this format; name a plane, as in `{name}[{axis}=0]`");
            return Err(Error::file("write", path, cause));
        }
        Ok(Output { name, kind, index, format, cuts })
    }

    /// From `z=10`, the position of that axis in `dimensions` and the coordinate.
    fn read_cut(&self, cut: &str, dimensions: &[Dimension]) -> Result<(usize, usize), String> {
        let (axis, coordinate) = cut.split_once('=').ok_or("a plane is written as in `u[z=10]`")?;
        let (axis, coordinate) = (axis.trim(), coordinate.trim());
        let found = dimensions.iter().enumerate().find_map(|(at, &dimension)| match dimension {
            Dimension::Axis(a) if self.dimension_name(dimension) == axis => Some((at, self.program().grid.size[a])),
            _ => None,
        });
        let (at, size) = found.ok_or(format!("the field has no grid axis `{axis}`"))?;
        match coordinate.parse() {
            Ok(coordinate) if coordinate < size as usize => Ok((at, coordinate)),
            _ => Err(format!("`{axis}` takes a whole number from 0 to {}", size - 1)),
        }
    }
}

pub(crate) fn check_writable(path: &Path) -> Result<()> {
    atomic::check_writable(path).map_err(|cause| Error::file("write", path, cause))
}

impl Simulation {
    /// Writes a field or a record to a file, which is replaced atomically.
    ///
    /// `what` is a name, or a plane or line of a field such as `u[z=10]`. The ending of `path` chooses the format:
    /// `.npy` (also with no ending), `.png`, `.csv` or `.vti`. A picture of three axes shows the middle of the first.
    /// A field that is computed over `t` is written for `t` from 0 to the last step done.
    pub fn save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let output = self.checked().output(what, path)?;
        with_element!(self.checked().precision(), T => match output.kind {
            Kind::Record => match self.record_view(output.index) {
                numbers if numbers.ndim() == 1 => self.write(&output, whole(numbers), path),
                samples => self.write(&output, whole(samples.mapv(T::round_from).view()), path),
            },
            _ if self.is_stored(output.index) => {
                self.write(&output, self.part(output.index, self.state.peek::<T>(output.index)), path)
            }
            _ => {
                let table = self.checked().agree(self.tabulate::<T>(output.name, self.step()))?;
                self.write(&output, self.part(output.index, table.view()), path)
            }
        })
    }

    fn write<T: Real>(&self, output: &Output, mut part: Part<T>, path: &Path) -> Result<()> {
        for (axis, cut) in output.cuts.iter().enumerate().rev() {
            cut.inspect(|&coordinate| part.cut(axis, coordinate));
        }
        match (output.format, &part.shape[..]) {
            (Format::Npy, _) => return self.write_npy(path, part),
            (Format::Png, &[planes @ 1..=usize::MAX, _, _]) => part.cut(0, planes / 2),
            _ => {}
        }
        self.write_file(path, Survives::Kill, &[part], |file, all| match (output.format, all[0]) {
            (Format::Vti, values) => vti::write(file, output.name, values),
            (Format::Png, values) if values.shape().len() == 1 => picture::write_curve(file, matrix(values)?.column(0)),
            (Format::Png, values) => picture::write_map(file, values),
            (_, values) if output.kind == Kind::Record => self.write_series(file, output, matrix(values)?.view()),
            (_, values) => csv::write_matrix(file, values),
        })
    }

    fn write_series<T: Real>(&self, file: &mut dyn Write, output: &Output, values: ArrayView2<T>) -> io::Result<()> {
        let (name, record) = (output.name, &self.checked().program().records[output.index]);
        let names =
            (0..values.ncols()).map(|at| if record.set.is_some() { format!("{name}_{at}") } else { name.into() });
        let times = (self.first_step / record.every..self.step() / record.every).map(|k| (k + 1) * record.every - 1);
        csv::write_series(file, names, times, values)
    }
}

/// A copy of at most two axes, in which one axis is a column.
fn matrix<T: Real>(values: &dyn Slabs<T>) -> io::Result<Array2<T>> {
    let mut all = Vec::new();
    values.for_each_slab(&mut |slab| {
        all.extend(slab);
        Ok(())
    })?;
    let shape = [0, 1].map(|axis| values.shape().get(axis).copied().unwrap_or(1));
    Ok(Array2::from_shape_vec(shape, all).expect("the axes were counted"))
}
