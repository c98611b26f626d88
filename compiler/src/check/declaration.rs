//! The declarations that are constant: precision, steps, consts and the grid.

use stencilc_grammar::ast::{DeclarationKind, Expr, Name};

use super::checker::{Checker, Context};
use super::defines::Defines;
use super::defines::Overrides;
use super::failure::{Failure, Outcome};
use super::limits::MAX_AXIS_SIZE;
use super::names::Binding;
use super::outline::Outline;
use super::value::{Value, snapped};
use super::words::{counted, show};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::Precision;
use crate::region::{AXES, Axis};

impl<'a> Checker<'a> {
    /// Evaluates the consts and what may use them or be used by them. Gives the number of steps.
    pub(super) fn settings(
        &mut self,
        outline: &Outline<'a>,
        defines: &'a Defines<'a>,
        overrides: &Overrides,
    ) -> Option<u64> {
        let (mut steps, mut state_count) = (overrides.steps, 0);
        for declaration in outline.declarations {
            match &declaration.kind {
                DeclarationKind::Precision(name) => {
                    self.precision = self
                        .attempt(Context::Constant, |_| precision(*name))
                        .unwrap_or_default();
                }
                DeclarationKind::Steps(count) if steps.is_none() => {
                    let count =
                        |this: &mut Self| this.evaluate_at_least(0, count, "the number of steps");
                    steps = self
                        .attempt(Context::Constant, count)
                        .map(|count| count as u64);
                }
                DeclarationKind::Const(name, value) => {
                    let value = defines.value(name.text).unwrap_or(value);
                    self.attempt(Context::Constant, |this| {
                        this.declare_or_postpone(*name, value, state_count)
                    });
                }
                DeclarationKind::Field(_) | DeclarationKind::Scalar(_) => state_count += 1,
                DeclarationKind::Grid(axes) => {
                    self.grid.names = axes.iter().map(|(name, _)| name.text.into()).collect();
                    self.grid.axes = Axis::innermost(axes.len()).to_vec();
                    self.grid.size[AXES - axes.len()..].fill(0);
                    self.attempt(Context::Constant, |this| {
                        this.size_grid(axes, overrides.size.as_deref())
                    });
                }
                _ => {}
            }
        }
        self.precision = overrides.precision.unwrap_or(self.precision);
        steps
    }

    fn declare_or_postpone(
        &mut self,
        name: Name<'a>,
        expr: &'a Expr<'a>,
        state_count: usize,
    ) -> Outcome<()> {
        self.postponed.is_needed = false;
        match (self.declare_const(name, expr), self.names.binding(name)) {
            (Err(_), Binding::Const(index)) if self.postponed.is_needed && !self.has_given_up() => {
                self.postponed
                    .consts
                    .insert(index, (name, expr, state_count));
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }

    /// Evaluates the consts that waited for no more than the state that is declared by now.
    pub(super) fn declare_postponed(&mut self) {
        while let Some(first) = self
            .postponed
            .consts
            .first_entry()
            .filter(|first| first.get().2 <= self.state.len())
        {
            let (name, expr, _) = first.remove();
            self.attempt(Context::Constant, |this| this.declare_const(name, expr));
        }
    }

    pub(super) fn read_const(&mut self, name: Name<'_>, index: u32) -> Outcome<Value> {
        if self.postponed.consts.contains_key(&index) {
            return self.too_early(name.span);
        }
        self.named[index as usize].ok_or(Failure::REPORTED)
    }

    /// Fails for what needs the size of a field, or the length of a list of them, that is not declared yet.
    pub(super) fn too_early<T>(&mut self, span: Span) -> Outcome<T> {
        self.postponed.is_needed = true;
        Diagnostic::error(span, "the size of a field, or the length of a list of fields, is not known yet")
            .label("this needs it")
            .help("the grid, the steps, point sets and boundary values come first: give the number a const of its own")
            .into()
    }

    fn declare_const(&mut self, name: Name<'_>, expr: &Expr<'_>) -> Outcome<()> {
        let value = self.evaluate(expr)?;
        if !self.is_constant(value) {
            let help = "use a `field`, a `scalar` or a `fn` for a value that varies, or a `let` in the step";
            return self
                .not_constant(value, expr.span, &format!("the value of `{name}`"))
                .help(help)
                .into();
        }
        if let Binding::Const(index) = self.names.binding(name) {
            self.named[index as usize] = Some(value);
        }
        Ok(())
    }

    fn size_grid(&mut self, axes: &[(Name<'_>, Expr<'_>)], given: Option<&[u64]>) -> Outcome<()> {
        if let Some(given) = given.filter(|given| given.len() != 1 && given.len() != axes.len()) {
            let (numbers, rank) = (
                counted(given.len(), "number", "numbers"),
                counted(axes.len(), "axis", "axes"),
            );
            return Diagnostic::error(
                None,
                format!("the size given has {numbers}, but the grid has {rank}"),
            )
            .help(format!(
                "give one for each of `{}`, or a single one for all",
                self.grid.names.join("`, `")
            ))
            .into();
        }
        for (position, (name, expr)) in axes.iter().enumerate() {
            self.grid.size[AXES - axes.len() + position] = match given {
                Some(given) => {
                    self.axis_size(name.text, given[position % given.len()] as f64, None)?
                }
                None => self.evaluate_size(*name, expr)?,
            };
        }
        Ok(())
    }

    pub(super) fn evaluate_size(&mut self, axis: Name<'_>, expr: &Expr<'_>) -> Outcome<i64> {
        let size = snapped(self.evaluate_constant(expr, &format!("the size of `{axis}`"))?);
        self.axis_size(axis.text, size, Some(expr.span))
    }

    /// Without a span, `size` is a whole number.
    pub(super) fn axis_size(&self, axis: &str, size: f64, span: Option<Span>) -> Outcome<i64> {
        let error =
            |message| Diagnostic::error(span, message).label(format!("this is {}", show(size)));
        if size > MAX_AXIS_SIZE as f64 {
            return error(format!(
                "{} points along `{axis}` do not fit in any memory",
                show(size)
            ))
            .into();
        }
        if size < 1.0 {
            return error(format!("the size of `{axis}` must be at least 1")).into();
        }
        span.map_or(Ok(size as i64), |span| {
            self.whole(Value::Number(size), span, &format!("the size of `{axis}`"))
        })
    }
}

fn precision(name: Name<'_>) -> Outcome<Precision> {
    match name.text {
        "f32" => Ok(Precision::F32),
        "f64" => Ok(Precision::F64),
        _ => Diagnostic::error(name.span, format!("unknown precision `{name}`"))
            .label("expected `f32` or `f64`")
            .into(),
    }
}
