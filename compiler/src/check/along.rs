//! Ordered sweeps.

use stencilc_grammar::ast::Along;

use super::checker::Checker;
use super::failure::Outcome;
use super::progress::Present;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Direction, NodeId, Scale, Statement};

const WHAT_IT_HOLDS: &str = "an `along` block holds assignments to fields, `let`, constant `if`, `for` without \
                             `until`, and procedures made of these";

impl Checker<'_> {
    pub(super) fn along(&mut self, along: &Along<'_>, span: Span) -> Outcome<()> {
        if self.blocks.is_along {
            return Diagnostic::error(
                along.axes[0].1.span,
                "an `along` block cannot stand in another",
            )
            .label("the inner block")
            .help("name all the axes in one block, the outermost first: `along y, x`")
            .into();
        }
        let axes = self.directions(along)?;
        let (effects, outer) = (self.effects, self.blocks);
        let opening = self.emit(Statement::Along { axes }, span)?;
        // Each plane sees what the planes before it have stored.
        self.present = Present::forgotten();
        self.blocks.is_along = true;
        let outcome = self.block(&along.body);
        (self.blocks, self.present) = (outer, Present::forgotten());
        outcome?;
        self.emit(Statement::End, span)?;
        if self.effects == effects {
            self.statements[opening..].fill(None);
        }
        Ok(())
    }

    fn directions(&mut self, along: &Along<'_>) -> Outcome<Vec<Direction>> {
        let mut axes: Vec<Direction> = Vec::new();
        for &(descends, name) in &along.axes {
            let axis = self.named_axis(name)?;
            if axes.iter().any(|earlier| earlier.axis == axis) {
                return Diagnostic::error(
                    name.span,
                    format!("`along` names the axis `{}` twice", self.grid.name(axis)),
                )
                .label("the second time")
                .help("to go there and back, write one block for each direction")
                .into();
            }
            axes.push(Direction { axis, descends });
        }
        Ok(axes)
    }

    /// Refuses `what` if an `along` block is open.
    pub(super) fn outside_along(&self, what: &str, span: Span) -> Outcome<()> {
        match self.blocks.is_along {
            true => Diagnostic::error(span, format!("{what} cannot stand in an `along` block"))
                .label("move it out of the block")
                .help(WHAT_IT_HOLDS)
                .into(),
            false => Ok(()),
        }
    }

    /// Refuses the statements that no `along` block holds.
    pub(super) fn emits_along(&mut self, statement: &Statement, span: Span) -> Outcome<()> {
        let what = match statement {
            Statement::Set { .. } => "an assignment to a scalar",
            Statement::If { .. } => "an `if` statement whose condition is not constant",
            Statement::OnGrid(operation) if operation.region().is_none() => "a source",
            Statement::OnGrid(operation) if self.blocks.is_along => {
                return self.scales_compose(operation.value(), span);
            }
            _ => return Ok(()),
        };
        self.outside_along(what, span)
    }

    /// Elsewhere the inner one of two scales that do not come to one is stored. A sweep has no moment for that.
    fn scales_compose(&mut self, root: NodeId, span: Span) -> Outcome<()> {
        let mut visits = 0;
        let composes = self.terms.graph.scales_compose(root, |id| {
            let shifts = self.terms.summary(id).shifts;
            visits += usize::from(shifts);
            shifts
        });
        if !composes {
            return Diagnostic::error(
                span,
                "in an `along` block, nested scales must come to one factor or divisor",
            )
            .label(format!(
                "this reads through scales that do not, or that pass {}",
                Scale::MAX
            ))
            .help("store the inner read in a field before the block")
            .into();
        }
        self.budget.work(visits, span)
    }
}
