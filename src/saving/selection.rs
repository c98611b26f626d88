//! What a file is to hold, as in `u`, `f[3][z = 10]` or `u[z = 0..100, x = 20..80 every 2]`.

use std::ops::Range;

use stencilc_compiler::program::{Dimension, Layers, Part};
use stencilc_compiler::region::Region;
use stencilc_files::save::Format;

use crate::options::spelling::{at_least, whole};
use crate::{Checked, Error, Kind, Result};

const FORM: &str =
    "a plane is written as in `u[z=10]`, and a window as in `u[z=0..100, x=20..80 every 2]`";

/// What is kept of an axis.
#[derive(Clone, Copy)]
pub(crate) enum Cut {
    /// One point, by its index in the array, without the axis.
    At(usize),
    /// Of the points whose coordinates are in `start..end`, the first and every `step`-th after it.
    Window { start: u64, end: u64, step: u64 },
}

pub(crate) struct Selection<'a> {
    pub name: &'a str,
    pub kind: Kind,
    /// Among those of its kind.
    pub index: usize,
    /// Of a field or a record, or of each item of a list.
    pub dimensions: Vec<Dimension>,
    /// Where the items of a list stand among those: first, or in a record after `t`.
    pub item_axis: Option<usize>,
    /// For each of `dimensions`, the coordinate of the array's first point.
    pub first_coordinates: Vec<u64>,
    /// One for each of `dimensions`.
    pub cuts: Vec<Cut>,
    /// If it is complex, the same of the imaginary part. All the above is then of the real part.
    pub imaginary: Option<Box<Selection<'a>>>,
}

impl Selection<'_> {
    /// What a file calls it.
    pub fn array_name(&self) -> &str {
        match self.imaginary {
            Some(_) => Part::split(self.name).0,
            None => self.name,
        }
    }

    pub fn is_over_time(&self) -> bool {
        self.dimensions.contains(&Dimension::Time)
    }

    /// The dimensions that the cuts leave.
    fn kept(&self) -> Vec<Dimension> {
        let mut kept = Vec::new();
        for (&dimension, cut) in self.dimensions.iter().zip(&self.cuts) {
            if !matches!(cut, Cut::At(_)) {
                kept.push(dimension);
            }
        }
        kept
    }
}

/// An axis that a cut may name.
struct NamedAxis<'a> {
    name: &'a str,
    /// Only a data axis and an axis of the grid have one that is known before the run.
    span: Option<Range<u64>>,
    is_of_the_grid: bool,
}

impl Checked {
    pub(crate) fn select(&self, what: &str) -> Result<Selection<'_>> {
        let (name, cuts) = split_cuts(what);
        let parts = self.parts(name);
        let mut selection = self.select_part(what, &parts[0], cuts)?;
        if let Some(imaginary) = parts.get(1) {
            selection.imaginary = Some(Box::new(self.select_part(what, imaginary, cuts)?));
        }
        Ok(selection)
    }

    /// `name` is real, and `what` is for errors.
    fn select_part(&self, what: &str, name: &str, cuts: Option<&str>) -> Result<Selection<'_>> {
        let refusal = |cause: String| Error::argument(format!("cannot save `{what}`: {cause}"));
        if let Some((field, _)) = name.split_once('[')
            && matches!(self.kind(field), Ok(Kind::Field))
        {
            return Err(refusal(format!("`{field}` is no list, and {FORM}")));
        }
        let kinds: &[Kind] = match cuts {
            Some(_) => &[Kind::Field, Kind::List, Kind::Record],
            None => &[Kind::Field, Kind::List, Kind::Scalar, Kind::Record],
        };
        let (kind, index) = self.find(name, kinds)?;

        let program = self.program();
        let mut dimensions = Vec::new();
        let mut item_axis = (kind == Kind::List).then_some(0);
        // What it has of each axis of the grid among its dimensions.
        let mut indices = Region::EMPTY;
        let mut layers = Layers::default();
        match kind {
            Kind::Field | Kind::List => {
                let first = &program.fields[self.fields(kind, index).ids.start];
                dimensions.extend(&first.dimensions);
                indices = first.span;
                layers = first.layers();
            }
            Kind::Record => {
                let record = &program.records[index];
                dimensions.push(Dimension::Time);
                dimensions.extend(self.row_dimensions(index));
                item_axis = record.is_list.then_some(1);
                layers = record.data;
                for along in &record.axes {
                    let axis = program.grid.axes[along.position];
                    indices.lo[axis] = along.indices.start;
                    indices.hi[axis] = along.indices.end;
                }
            }
            Kind::Scalar | Kind::Points => {}
        }

        let mut axes = Vec::new();
        let mut first_coordinates = Vec::new();
        for &dimension in &dimensions {
            let span = match dimension {
                Dimension::Axis(axis) => Some(indices.lo[axis] as u64..indices.hi[axis] as u64),
                Dimension::Data(axis) => layers
                    .range(axis)
                    .map(|range| range.start.into()..range.end.into()),
                Dimension::Time | Dimension::Points(_) => None,
            };
            first_coordinates.push(span.as_ref().map_or(0, |span| span.start));
            axes.push(NamedAxis {
                name: self.dimension_name(dimension),
                span,
                is_of_the_grid: matches!(dimension, Dimension::Axis(_)),
            });
        }
        let cuts = read_cuts(cuts, &axes).map_err(refusal)?;
        Ok(Selection {
            name: self.name_at(kind, index),
            kind,
            index,
            dimensions,
            item_axis,
            first_coordinates,
            cuts,
            imaginary: None,
        })
    }

    /// Says so if a format cannot hold a selection. A picture shows the middle of a third axis.
    pub(crate) fn check_format(
        &self,
        what: &str,
        selection: &Selection,
        format: Format,
    ) -> Result<(), String> {
        if let Some(imaginary) = &selection.imaginary
            && !format.has_complex_numbers()
            && !format.holds_several()
        {
            return Err(format!(
                "`{what}` is complex, and this format is real; name a part, as in `{}` or `{}`",
                selection.name, imaginary.name
            ));
        }
        let kept = selection.kept();
        let axes = kept.len() + usize::from(selection.item_axis.is_some());
        if axes.saturating_sub(format.is_picture().into()) <= format.most_axes() {
            return Ok(());
        }
        let name = selection.name;
        let to_fix = kept
            .into_iter()
            .find(|dimension| matches!(dimension, Dimension::Axis(_) | Dimension::Data(_)));
        let axis = to_fix.map_or("z", |dimension| self.dimension_name(dimension));
        let way_out = match selection.kind {
            Kind::List => {
                let first = self.fields(Kind::List, selection.index).ids.start;
                let item = &self.program().fields[first].name;
                format!("an item or a plane, as in `{item}` or `{name}[{axis}=0]`")
            }
            _ if to_fix.is_none() => "another format, such as .npy".to_owned(),
            _ => format!("a plane, as in `{name}[{axis}=0]`"),
        };
        Err(format!(
            "`{what}` has {axes} axes, too many for this format; name {way_out}"
        ))
    }
}

/// `u, v[x=1, y=2]` is `u` and `v[x=1, y=2]`.
pub(crate) fn split_names(what: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (at, character) in what.char_indices() {
        match character {
            '[' => depth += 1,
            ']' => depth -= 1,
            ',' if depth == 0 => {
                names.push(what[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    names.push(what[start..].trim());
    names
}

/// `f[3][z=10]` is `f[3]` and `z=10`. `f[3]` has no cuts.
pub(crate) fn split_cuts(what: &str) -> (&str, Option<&str>) {
    if let Some(rest) = what.trim_end().strip_suffix(']')
        && let Some((name, cuts)) = rest.rsplit_once('[')
        && cuts.trim().parse::<i64>().is_err()
    {
        return (name.trim(), Some(cuts));
    }
    (what, None)
}

/// What a cut says of one axis.
#[derive(Clone, Copy)]
struct CutText<'a> {
    /// What follows the `=`.
    range: &'a str,
    /// What follows `every`.
    step: Option<u64>,
}

/// A cut for each of `axes`. A bare `every n` is for all those of the grid.
fn read_cuts(text: Option<&str>, axes: &[NamedAxis]) -> Result<Vec<Cut>, String> {
    const ALL: &str = "..";
    let mut given = vec![None; axes.len()];
    let mut grid_step = 1;
    for cut in text.into_iter().flat_map(|text| text.split(',')) {
        let (cut, step) = split_step(cut)?;
        if cut.is_empty()
            && let Some(step) = step
        {
            if !axes.iter().any(|axis| axis.is_of_the_grid) {
                let example = axes.first().map_or("x", |axis| axis.name);
                return Err(format!("name the axis, as in `{example} every {step}`"));
            }
            grid_step = step;
            continue;
        }
        let (name, range) = match cut.split_once('=') {
            Some((name, range)) => (name.trim(), range.trim()),
            None if step.is_some() => (cut, ALL),
            None => return Err(FORM.to_owned()),
        };
        let Some(at) = axes.iter().position(|axis| axis.name == name) else {
            return Err(format!("it has no axis `{name}`"));
        };
        if given[at].is_some() {
            return Err(format!("`{name}` is named twice"));
        }
        given[at] = Some(CutText { range, step });
    }
    let mut cuts = Vec::new();
    for (axis, text) in axes.iter().zip(given) {
        let text = text.unwrap_or(CutText {
            range: ALL,
            step: None,
        });
        let usual_step = if axis.is_of_the_grid { grid_step } else { 1 };
        cuts.push(read_range(
            axis,
            text.range,
            text.step.unwrap_or(usual_step),
        )?);
    }
    Ok(cuts)
}

/// `x = 0..9 every 3` is `x = 0..9` and 3.
fn split_step(cut: &str) -> Result<(&str, Option<u64>), String> {
    // The word may also be the name of an axis, or a part of one.
    if let Some((before, after)) = cut.rsplit_once("every")
        && (before.is_empty() || before.ends_with([' ', '.']))
        && after.starts_with(' ')
        && !after.contains('=')
    {
        let step = at_least(after.trim(), 1).map_err(|cause| format!("after `every`, {cause}"))?;
        return Ok((before.trim(), Some(step)));
    }
    Ok((cut.trim(), None))
}

/// From what follows `axis =`: `10`, `20..80`, `..=79` or `20..`.
fn read_range(axis: &NamedAxis, text: &str, step: u64) -> Result<Cut, String> {
    let name = axis.name;
    let Some((start, end)) = text.split_once("..") else {
        return match (whole(text), &axis.span) {
            (Ok(at), Some(span)) if span.contains(&at) => Ok(Cut::At((at - span.start) as usize)),
            (_, Some(span)) => Err(format!(
                "`{name}` takes a whole number from {} to {}, or a range",
                span.start,
                span.end - 1
            )),
            (_, None) => Err(format!(
                "`{name}` is no axis of the grid, and takes only a range, as in `{name}=0..1`"
            )),
        };
    };
    let span = axis.span.clone().unwrap_or(0..u64::MAX);
    let start = match start.trim() {
        "" => span.start,
        start => whole(start)?,
    };
    let end = match end.strip_prefix('=') {
        Some(last) => whole(last.trim())?.saturating_add(1),
        None if end.trim().is_empty() => span.end,
        None => whole(end.trim())?,
    };
    if start < span.start || end > span.end {
        return Err(format!("a range of `{name}` lies within {span:?}"));
    }
    if start >= end {
        return Err(format!("the range of `{name}` is empty"));
    }
    Ok(Cut::Window { start, end, step })
}
