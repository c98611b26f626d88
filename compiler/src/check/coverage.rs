//! The points at which an expression can be read.

use std::ops::Range;

use super::checker::Checker;
use super::failure::Outcome;
use super::limits::MAX_OFFSET;
use super::reach::{Interval, Window};
use super::terms::Along;
use super::value::Term;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Field, Leaf, Node, NodeId};
use crate::region::{Axis, Point, Region};

impl Checker<'_> {
    /// The `named` coordinates, and on the other axes those within `size` at which `term` can be read.
    pub(super) fn covered(
        &self,
        term: Term,
        named: &Window,
        size: Point,
        span: Span,
    ) -> Outcome<Region> {
        let (summary, window) = (self.terms.summary(term.id), self.terms.window(term.window));
        let mut region = Region::of_size(size);
        let mut too_small = Vec::new();
        for &axis in &self.grid.axes {
            let (along, name, size) = (&summary.along[axis], self.grid.name(axis), size[axis]);
            let inside = along.readable.clip(0..size);
            if !named.limits(axis) && along.always_readable.clip(0..size) != inside {
                return depends_on_the_pass(span);
            }
            let ranged = window.ranges[axis].clone().unwrap_or(inside.clone());
            let readable = inside.start.max(ranged.start)..inside.end.min(ranged.end);
            let coordinates = named.ranges[axis].clone().unwrap_or(readable);
            (region.lo[axis], region.hi[axis]) = (coordinates.start, coordinates.end);
            if !coordinates.is_empty() {
                self.readable_from(term, axis, coordinates, span)?;
            } else if !inside.is_empty() {
                let message =
                    format!("this covers no point of the grid: its ranges leave no `{name}`");
                return Diagnostic::error(span, message)
                    .label("it can be read nowhere")
                    .help("an expression can be read only where all its ranges and all its reads allow")
                    .into();
            } else if summary.scales || along.size.0 != Some(size) {
                too_small.push(format!(
                    "no `{name}` from 0 to {} keeps all its reads on their fields",
                    size - 1
                ));
            } else {
                let needed = size + inside.start - inside.end + 1;
                too_small.push(format!(
                    "`{name}` needs at least {needed} points and has {size}"
                ));
            }
        }
        if too_small.is_empty() {
            return Ok(region);
        }
        Diagnostic::error(
            span,
            format!("this covers no point of the grid: {}", too_small.join("; ")),
        )
        .label("at every point, some read is outside")
        .help("enlarge the grid, or give the fields that it reads a `boundary`")
        .into()
    }

    /// Checks that `term` can be read at all of `coordinates`.
    pub(super) fn readable_from(
        &self,
        term: Term,
        axis: Axis,
        coordinates: Range<i64>,
        span: Span,
    ) -> Outcome<()> {
        let violation = |rule| self.violation(term.id, axis, &coordinates, rule);
        let name = self.grid.name(axis);
        if let Some(Violation { from, read, field }) = violation(|along| along.readable) {
            let place = match field.size[axis] {
                size if size == self.grid.size[axis] => "the grid".into(),
                size => format!(
                    "`{}`, whose last point is `{name} = {}`",
                    field.name,
                    size - 1
                ),
            };
            let message = format!(
                "at `{name} = {from}` this reads `{name} = {read}`, which is outside {place}"
            );
            return Diagnostic::error(span, message)
                .label("no boundary covers the read")
                .help(format!(
                    "stay further from the edge, or declare a `boundary` along `{name}` for the fields that it reads"
                ))
                .into();
        }
        if let Some(Violation { from, field, .. }) = violation(|along| along.imaged) {
            let message =
                format!("at `{name} = {from}` this reads beyond the first image of a field");
            return Diagnostic::error(span, message)
                .label(format!("`{name}` has only {} points", field.size[axis]))
                .help("a boundary with two modes, `-reflect` or `-mirror` does not repeat: enlarge the grid")
                .into();
        }
        if let Some(Violation { from, read, field }) = violation(|along| along.near) {
            let message = format!(
                "a read may lie at most {MAX_OFFSET} points beyond the edge of `{}`",
                field.name
            );
            return Diagnostic::error(span, message)
                .label(format!(
                    "at `{name} = {from}` this reads `{name} = {read}`, and the last is {}",
                    field.size[axis] - 1
                ))
                .help(format!(
                    "a read takes the same indices whatever the size: a coarser field is read as `e[floor({name}/2)]`"
                ))
                .into();
        }
        let Some(range) = &self.terms.window(term.window).ranges[axis] else {
            return Ok(());
        };
        match [coordinates.start, coordinates.end - 1]
            .into_iter()
            .find(|end| !range.contains(end))
        {
            None => Ok(()),
            Some(outside) => {
                Diagnostic::error(span, format!("this cannot be read at `{name} = {outside}`"))
                    .label(format!(
                        "a range limits it to `{name} = {}..{}`",
                        range.start, range.end
                    ))
                    .into()
            }
        }
    }

    /// The read that breaks `rule` worst, if a node is computed on `coordinates`.
    fn violation(
        &self,
        mut id: NodeId,
        axis: Axis,
        coordinates: &Range<i64>,
        rule: fn(&Along) -> Interval,
    ) -> Option<Violation<'_>> {
        let allowed = |id| rule(&self.terms.summary(id).along[axis]);
        let from = allowed(id).escape(coordinates)?;
        let (mut read, is_low) = (from, from < allowed(id).lo);
        loop {
            match &self.terms.graph[id] {
                Node::Leaf(Leaf::Read(version)) => {
                    return Some(Violation {
                        from,
                        read,
                        field: self.field_of(*version),
                    });
                }
                Node::Shift(operand, offsets) => (id, read) = (*operand, offsets.0[axis].of(read)),
                node => {
                    let tightness = |&&operand: &&NodeId| {
                        if is_low {
                            allowed(operand).lo
                        } else {
                            -allowed(operand).hi
                        }
                    };
                    id = *node
                        .operands()
                        .iter()
                        .max_by_key(tightness)
                        .expect("only reads set limits");
                }
            }
        }
    }

    /// Checks that `term` has a value on the grid, or with `set` at the points of that one.
    pub(super) fn on_points(&self, set: Option<u32>, term: Term, span: Span) -> Outcome<()> {
        let Some(own) = term.set.filter(|&own| Some(own) != set) else {
            return Ok(());
        };
        let name = self.names.point_sets[own as usize];
        Diagnostic::error(
            span,
            format!("this has a value only at the points `{name}`"),
        )
        .label(format!("over `{name}`"))
        .help(format!(
            "use it in `u[@{name}] += ...` or in `record r = (...)[@{name}]`"
        ))
        .into()
    }
}

/// While the index `from` is computed, `field` is read at `read`.
struct Violation<'f> {
    from: i64,
    read: i64,
    field: &'f Field,
}

/// Has the loop written out, where its counter is a constant. So no user sees this as an error.
pub fn depends_on_the_pass<T>(span: Span) -> Outcome<T> {
    Diagnostic::error(
        span,
        "this differs in form from one pass of the loop to the next",
    )
    .into()
}
