//! Writes a part of the state in the format that a file's name asks for.

use std::io::{self, Write};
use std::path::Path;

use ndarray::{ArrayView2, CowArray, aview0};
use stencilc_compiler::program::{Dimension, Real};
use stencilc_compiler::region::Axis;
use stencilc_files::atomic::{self, Survives};
use stencilc_files::slabs::{Slabs, Stacked, matrix};
use stencilc_files::{csv, picture, vti};
use stencilc_runtime::spread::Part;

use crate::output::whole;
use crate::{Checked, Error, Kind, Result, Simulation};

const PLANE_FORM: &str = "a plane is written as in `u[z=10]`";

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
    /// For each dimension of a field, or of each item of a list, the coordinate that it is cut at.
    cuts: Vec<Option<usize>>,
}

/// `f[3][z=10]` is the plane `z=10` of `f[3]`.
fn split_plane(what: &str) -> (&str, Option<&str>) {
    let is_index = |text: &str| text.trim().parse::<i64>().is_ok();
    match what.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        Some((name, plane)) if !is_index(plane) => (name.trim(), Some(plane)),
        _ => (what, None),
    }
}

impl Checked {
    /// Fails where [`Simulation::save`] would for a reason that is known before the run. Changes no file.
    pub fn check_save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        self.output(what, path.as_ref())?;
        check_writable(path.as_ref())
    }

    fn output<'a>(&self, what: &'a str, path: &Path) -> Result<Output<'a>> {
        let (name, plane) = split_plane(what);
        if let Some((field, _)) =
            name.split_once('[').filter(|(field, _)| self.kind(field).is_ok_and(|kind| kind == Kind::Field))
        {
            return Err(Error::argument(format!("cannot save `{what}`: `{field}` is no list, and {PLANE_FORM}")));
        }
        let kinds: &[Kind] = match plane {
            Some(_) => &[Kind::Field, Kind::List],
            None => &[Kind::Field, Kind::List, Kind::Scalar, Kind::Record],
        };
        let (kind, index) = self.find(name, kinds)?;
        let format = Format::of(path)?;
        let dimensions = match kind {
            Kind::Field | Kind::List => self.program().fields[self.fields(kind, index).ids.start].dimensions.as_slice(),
            _ => &[],
        };
        let size = |axis: Axis| self.program().fields[self.fields(kind, index).ids.start].size[axis];
        let mut cuts = vec![None; dimensions.len()];
        for cut in plane.into_iter().flat_map(|plane| plane.split(',')) {
            let (at, coordinate) = self
                .read_cut(cut, dimensions, size)
                .map_err(|cause| Error::argument(format!("cannot save `{what}`: {cause}")))?;
            cuts[at] = Some(coordinate);
        }
        let axes = cuts.iter().filter(|cut| cut.is_none()).count() + usize::from(kind == Kind::List);
        let most = match format {
            Format::Npy => usize::MAX,
            Format::Png | Format::Vti => 3,
            Format::Csv => 2,
        };
        if axes > most {
            let uncut = dimensions.iter().zip(&cuts).find(|(d, cut)| matches!(d, Dimension::Axis(_)) && cut.is_none());
            let axis = uncut.map_or("z", |(&dimension, _)| self.dimension_name(dimension));
            let way_out = match kind {
                Kind::List => format!("an item or a plane, as in `{name}[0]` or `{name}[{axis}=0]`"),
                _ => format!("a plane, as in `{name}[{axis}=0]`"),
            };
            let cause = format!("`{what}` has {axes} axes, too many for this format; name {way_out}");
            return Err(Error::file("write", path, cause));
        }
        Ok(Output { name, kind, index, format, cuts })
    }

    /// From `z=10`, the position of that axis in `dimensions` and the coordinate.
    fn read_cut(
        &self,
        cut: &str,
        dimensions: &[Dimension],
        size: impl Fn(Axis) -> i64,
    ) -> Result<(usize, usize), String> {
        let (axis, coordinate) = cut.split_once('=').ok_or(PLANE_FORM)?;
        let (axis, coordinate) = (axis.trim(), coordinate.trim());
        let found = dimensions.iter().enumerate().find_map(|(at, &dimension)| match dimension {
            Dimension::Axis(a) if self.dimension_name(dimension) == axis => Some((at, size(a))),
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
    /// Writes a field, a list, a scalar or a record to a file, which is replaced atomically.
    ///
    /// `what` is a name, an item such as `f[3]`, or a plane or line such as `u[z=10]` or `f[3][z=10]`. A list has one
    /// more axis, the first, and a scalar has none. The ending of `path` chooses the format: `.npy` (also with no
    /// ending), `.png`, `.csv` or `.vti`. A picture of three axes shows the middle of the first. A field that is
    /// computed over `t` is written for `t` from 0 to the last step done.
    pub fn save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let output = self.checked().output(what, path)?;
        self.state.check_whole().map_err(Error::run)?;
        with_element!(self.checked().precision(), T => match output.kind {
            Kind::Scalar => {
                self.write(&output, vec![whole(aview0(&self.state.scalars()[output.index]).into_dyn())], path)
            }
            Kind::Record => match self.record_view(output.index) {
                numbers if numbers.ndim() == 1 => self.write(&output, vec![whole(numbers)], path),
                samples => self.write(&output, vec![whole(samples.mapv(T::round_from).view())], path),
            },
            _ => self.write_fields::<T>(&output, path),
        })
    }

    fn write_fields<T: Real>(&self, output: &Output, path: &Path) -> Result<()> {
        let ids = self.checked().fields(output.kind, output.index).ids;
        let values = |id| match self.is_stored(id) {
            true => Ok(CowArray::from(self.state.peek::<T>(id))),
            false => self.checked().agree(self.state.tabulate(id, self.step()).map_err(Error::run)).map(CowArray::from),
        };
        let items: Vec<_> = ids.clone().map(values).collect::<Result<_>>()?;
        self.write(output, ids.zip(&items).map(|(id, item)| self.part(id, item.view())).collect(), path)
    }

    /// `parts` has one for each item of a list, and else just one.
    fn write<T: Real>(&self, output: &Output, mut parts: Vec<Part<T>>, path: &Path) -> Result<()> {
        for (axis, cut) in output.cuts.iter().enumerate().rev() {
            cut.inspect(|&coordinate| parts.iter_mut().for_each(|part| part.cut(axis, coordinate)));
        }
        let mut is_list = output.kind == Kind::List;
        match (output.format, &parts[0].shape[..]) {
            (Format::Npy, _) => return self.write_npy(path, &parts, is_list),
            (Format::Png, [_, _]) if is_list => (parts, is_list) = (vec![parts.swap_remove(parts.len() / 2)], false),
            (Format::Png, &[planes @ 1..=usize::MAX, _, _]) => parts[0].cut(0, planes / 2),
            _ => {}
        }
        self.write_file(path, Survives::Kill, &parts, |file, all| match (output.format, &Stacked::new(all, is_list)) {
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
