//! What a file is to hold, as in `u`, `f[3][z = 10]` or `u[z = 0..100, x = 20..80 every 2]`.

use stencilc_compiler::program::Dimension;
use stencilc_files::save::Format;

use crate::options::spelling::{at_least, whole};
use crate::{Checked, Error, Kind, Result};

const FORM: &str =
    "a plane is written as in `u[z=10]`, and a window as in `u[z=0..100, x=20..80 every 2]`";

/// What is kept of an axis.
#[derive(Clone, Copy)]
pub(crate) enum Cut {
    /// One coordinate, without the axis.
    At(usize),
    /// Of the points whose coordinates are in `start..end`, the first and every `step`-th after it.
    Window { start: u64, end: u64, step: u64 },
}

pub(crate) struct Selection<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub index: usize,
    /// Of a field, of each item of a list, or of a record.
    pub dimensions: Vec<Dimension>,
    pub cuts: Vec<Cut>,
}

impl Selection<'_> {
    pub fn is_over_time(&self) -> bool {
        self.dimensions.contains(&Dimension::Time)
    }

    fn kept(&self) -> impl Iterator<Item = Dimension> {
        self.dimensions
            .iter()
            .zip(&self.cuts)
            .filter(|(_, cut)| !matches!(cut, Cut::At(_)))
            .map(|(&own, _)| own)
    }
}

/// `f[3][z=10]` is the plane `z=10` of `f[3]`.
pub(crate) fn split_cuts(what: &str) -> (&str, Option<&str>) {
    let is_index = |text: &str| text.trim().parse::<i64>().is_ok();
    match what
        .trim_end()
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
    {
        Some((name, cuts)) if !is_index(cuts) => (name.trim(), Some(cuts)),
        _ => (what, None),
    }
}

/// `u, v[x=1, y=2]` is `u` and `v[x=1, y=2]`.
pub(crate) fn split_names(what: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_a_separator = |character: char| {
        depth += i32::from(character == '[') - i32::from(character == ']');
        character == ',' && depth == 0
    };
    what.split(is_a_separator).map(str::trim).collect()
}

/// `x = 0..9 every 3` is `x = 0..9` and 3.
fn split_step(cut: &str) -> Result<(&str, Option<u64>), String> {
    let is_a_word = |before: &str, after: &str| {
        (before.is_empty() || before.ends_with([' ', '.']))
            && after.starts_with(' ')
            && !after.contains('=')
    };
    match cut
        .rsplit_once("every")
        .filter(|(before, after)| is_a_word(before, after))
    {
        Some((before, step)) => Ok((
            before.trim(),
            Some(at_least(step.trim(), 1).map_err(|cause| format!("after `every`, {cause}"))?),
        )),
        None => Ok((cut.trim(), None)),
    }
}

/// From what follows `axis =`. Only an axis of the grid has a `size` that is known before the run.
fn read_range(axis: &str, text: &str, size: Option<u64>, step: u64) -> Result<Cut, String> {
    let Some((start, end)) = text.split_once("..") else {
        return match (whole(text), size) {
            (Ok(at), Some(size)) if at < size => Ok(Cut::At(at as usize)),
            (_, Some(size)) => Err(format!(
                "`{axis}` takes a whole number from 0 to {}, or a range",
                size - 1
            )),
            (_, None) => Err(format!(
                "`{axis}` is no axis of the grid, and takes only a range, as in `{axis}=0..1`"
            )),
        };
    };
    let read = |text: &str, absent: u64| {
        if text.trim().is_empty() {
            Ok(absent)
        } else {
            whole(text.trim())
        }
    };
    let (start, limit) = (read(start, 0)?, size.unwrap_or(u64::MAX));
    let end = match end.strip_prefix('=') {
        Some(last) => whole(last.trim())?.saturating_add(1),
        None => read(end, limit)?,
    };
    match (start < end, end <= limit) {
        (_, false) => Err(format!("a range of `{axis}` lies within 0..{limit}")),
        (false, _) => Err(format!("the range of `{axis}` is empty")),
        (true, true) => Ok(Cut::Window { start, end, step }),
    }
}

impl Checked {
    pub(crate) fn select<'a>(&self, what: &'a str) -> Result<Selection<'a>> {
        let ((name, cuts), program) = (split_cuts(what), self.program());
        let refusal = |cause: String| Error::argument(format!("cannot save `{what}`: {cause}"));
        if let Some((field, _)) = name
            .split_once('[')
            .filter(|(field, _)| self.kind(field).is_ok_and(|kind| kind == Kind::Field))
        {
            return Err(refusal(format!("`{field}` is no list, and {FORM}")));
        }
        let kinds: &[Kind] = match cuts {
            Some(_) => &[Kind::Field, Kind::List, Kind::Record],
            None => &[Kind::Field, Kind::List, Kind::Scalar, Kind::Record],
        };
        let (kind, index) = self.find(name, kinds)?;
        let field = matches!(kind, Kind::Field | Kind::List)
            .then(|| &program.fields[self.fields(kind, index).ids.start]);
        let dimensions = match (field, kind) {
            (Some(field), _) => field.dimensions.clone(),
            (_, Kind::Record) => [Dimension::Time]
                .into_iter()
                .chain(program.records[index].set.map(Dimension::Points))
                .collect(),
            _ => Vec::new(),
        };
        let size = |dimension: &Dimension| match *dimension {
            Dimension::Axis(axis) => field.map(|field| field.size[axis] as u64),
            _ => None,
        };
        let axes: Vec<_> = dimensions
            .iter()
            .map(|own| (self.dimension_name(*own), size(own)))
            .collect();
        let cuts = read_cuts(cuts, &axes).map_err(refusal)?;
        Ok(Selection {
            name,
            kind,
            index,
            dimensions,
            cuts,
        })
    }

    /// Says so if a selection has too many axes for a format. A picture shows the middle of a third.
    pub(crate) fn check_axes(
        &self,
        what: &str,
        selection: &Selection,
        format: Format,
    ) -> Result<(), String> {
        let (name, axes) = (
            selection.name,
            selection.kept().count() + usize::from(selection.kind == Kind::List),
        );
        if axes.saturating_sub(format.is_picture().into()) <= format.most_axes() {
            return Ok(());
        }
        let axis = selection
            .kept()
            .find(|own| matches!(own, Dimension::Axis(_)))
            .map_or("z", |own| self.dimension_name(own));
        let way_out = match selection.kind {
            Kind::List => format!("an item or a plane, as in `{name}[0]` or `{name}[{axis}=0]`"),
            _ => format!("a plane, as in `{name}[{axis}=0]`"),
        };
        Err(format!(
            "`{what}` has {axes} axes, too many for this format; name {way_out}"
        ))
    }
}

/// A cut for each of `axes`, which have a name and perhaps a size. A bare `every n` is for all those of the grid.
fn read_cuts(text: Option<&str>, axes: &[(&str, Option<u64>)]) -> Result<Vec<Cut>, String> {
    let (mut given, mut common) = (vec![None; axes.len()], 1);
    for cut in text.into_iter().flat_map(|text| text.split(',')) {
        let (axis, range, step) = match split_step(cut)? {
            ("", Some(step)) if axes.iter().any(|(_, size)| size.is_some()) => {
                common = step;
                continue;
            }
            ("", Some(step)) => {
                return Err(format!(
                    "name the axis, as in `{} every {step}`",
                    axes.first().map_or("x", |own| own.0)
                ));
            }
            (cut, step) => match cut.split_once('=') {
                Some((axis, range)) => (axis.trim(), range.trim(), step),
                None => (cut, "..", Some(step.ok_or(FORM)?)),
            },
        };
        let at = axes
            .iter()
            .position(|(own, _)| *own == axis)
            .ok_or_else(|| format!("it has no axis `{axis}`"))?;
        if given[at].replace((range, step)).is_some() {
            return Err(format!("`{axis}` is named twice"));
        }
    }
    let read = |(at, &(axis, size)): (usize, &(&str, Option<u64>))| {
        let (range, step) = given[at].unwrap_or(("..", None));
        read_range(
            axis,
            range,
            size,
            step.unwrap_or(if size.is_some() { common } else { 1 }),
        )
    };
    axes.iter().enumerate().map(read).collect()
}
