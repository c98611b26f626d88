//! Sorts the declarations by kind, and checks how many there are of each.

use std::collections::HashMap;

use stencilc_grammar::ast::{
    Block, Boundary, Declaration, DeclarationKind, Expr, Field, Points, Scalar,
};

use super::errors::limits::{MAX_DECLARED_DATA_AXES, MAX_ERRORS};
use crate::diagnostic::{Diagnostic, Span};
use crate::region::AXES;

/// The declaration of something that lasts from one step to the next.
pub enum StateDeclaration<'a> {
    Field(&'a Field<'a>),
    Scalar(&'a Scalar<'a>),
}

/// Each list is in the order of the source.
#[derive(Default)]
pub struct ProgramOutline<'a> {
    pub declarations: &'a [Declaration<'a>],
    pub point_sets: Vec<&'a Points<'a>>,
    pub state: Vec<StateDeclaration<'a>>,
    pub boundaries: Vec<&'a Boundary<'a>>,
    pub step: Option<&'a Block<'a>>,
    /// The condition that ends the run.
    pub until: Option<&'a Expr<'a>>,
}

impl<'a> ProgramOutline<'a> {
    pub fn of(declarations: &'a [Declaration<'a>]) -> Result<Self, Vec<Diagnostic>> {
        let mut errors = count_declarations(declarations);
        if !errors.is_empty() {
            errors.truncate(MAX_ERRORS);
            errors.sort_by_key(|error| error.span);
            return Err(errors);
        }
        let mut outline = ProgramOutline {
            declarations,
            ..ProgramOutline::default()
        };
        for declaration in declarations {
            outline.add(&declaration.kind);
        }
        Ok(outline)
    }

    fn add(&mut self, kind: &'a DeclarationKind<'a>) {
        match kind {
            DeclarationKind::Step(step) => self.step = Some(step),
            DeclarationKind::Until(condition) => self.until = Some(condition),
            DeclarationKind::Field(field) => self.state.push(StateDeclaration::Field(field)),
            DeclarationKind::Scalar(scalar) => self.state.push(StateDeclaration::Scalar(scalar)),
            DeclarationKind::Boundary(boundary) => self.boundaries.push(boundary),
            DeclarationKind::Points(points) => self.point_sets.push(points),
            DeclarationKind::Precision(_)
            | DeclarationKind::Steps(_)
            | DeclarationKind::Grid(_)
            | DeclarationKind::Axis(..)
            | DeclarationKind::Const(..)
            | DeclarationKind::Function(_) => {}
        }
    }
}

/// The keyword of a declaration that may appear only once.
fn unique_keyword(kind: &DeclarationKind<'_>) -> Option<&'static str> {
    match kind {
        DeclarationKind::Precision(_) => Some("precision"),
        DeclarationKind::Steps(_) => Some("steps"),
        DeclarationKind::Grid(_) => Some("grid"),
        DeclarationKind::Step(_) => Some("step"),
        DeclarationKind::Until(_) => Some("until"),
        _ => None,
    }
}

/// The errors for declarations and axes that are repeated, missing or out of order.
fn count_declarations(declarations: &[Declaration<'_>]) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let mut first_keywords: HashMap<&str, Span> = HashMap::new();
    let mut data_axis_count = 0;
    for declaration in declarations {
        if let DeclarationKind::Axis(name, _) = &declaration.kind {
            data_axis_count += 1;
            if data_axis_count == MAX_DECLARED_DATA_AXES + 1 {
                let message = format!("a program has at most {MAX_DECLARED_DATA_AXES} data axes");
                errors.push(Diagnostic::error(name.span, message).label("one too many"));
            }
            if !first_keywords.contains_key("grid") {
                let error =
                    Diagnostic::error(name.span, "a data axis is declared below the `grid`");
                errors.push(error.label("too early"));
            }
        }
        if let DeclarationKind::Grid(axes) = &declaration.kind
            && let Some((name, _)) = axes.get(AXES)
        {
            let message = format!("a grid has at most {AXES} axes");
            errors.push(Diagnostic::error(name.span, message).label("one too many"));
        }
        let Some(keyword) = unique_keyword(&declaration.kind) else {
            continue;
        };
        let span = declaration.span.first_bytes(keyword.len());
        if let Some(&first) = first_keywords.get(keyword) {
            let error = Diagnostic::error(span, format!("a program has only one `{keyword}`"))
                .label("the second")
                .related(first, "the first");
            errors.push(error);
        } else {
            first_keywords.insert(keyword, span);
        }
    }

    if !first_keywords.contains_key("grid") {
        let start = declarations.first().map_or(0, |first| first.span.start);
        let error = Diagnostic::error(Span::new(start, start), "the program has no `grid`")
            .label("expected a grid")
            .help("declare the axes first, as in `grid y = 100, x = 100`");
        errors.push(error);
    }
    match (first_keywords.get("step"), first_keywords.get("until")) {
        (None, _) => {
            let end = declarations.last().map_or(0, |last| last.span.end);
            let error = Diagnostic::error(Span::new(end, end), "the program has no `step`")
                .label("expected a step")
                .help("say what one time step does, in `step { ... }`");
            errors.push(error);
        }
        (Some(&step), Some(&until)) if until < step => {
            let error = Diagnostic::error(until, "`until` must come after the `step`")
                .label("too early")
                .related(step, "the step");
            errors.push(error);
        }
        _ => {}
    }
    errors
}
