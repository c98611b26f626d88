//! Sorts the declarations by kind, and checks how many there are of each.

use stencilc_grammar::ast::{
    Block, Boundary, Declaration, DeclarationKind, Expr, Field, Name, Scalar,
};

use super::limits::MAX_ERRORS;
use crate::diagnostic::{Diagnostic, Span};
use crate::region::AXES;

pub enum State<'a> {
    Field(&'a Field<'a>),
    Scalar(&'a Scalar<'a>),
}

#[derive(Default)]
pub struct Outline<'a> {
    pub declarations: &'a [Declaration<'a>],
    pub point_sets: Vec<(Name<'a>, &'a Expr<'a>)>,
    pub state: Vec<State<'a>>,
    pub boundaries: Vec<&'a Boundary<'a>>,
    pub step: Option<&'a Block<'a>>,
    pub until: Option<&'a Expr<'a>>,
}

impl<'a> Outline<'a> {
    pub fn of(declarations: &'a [Declaration<'a>]) -> Result<Self, Vec<Diagnostic>> {
        let mut outline = Outline {
            declarations,
            ..Outline::default()
        };
        let mut errors = Vec::new();
        let mut singles: Vec<(&str, Span)> = Vec::new();
        let find = |singles: &[(&str, Span)], wanted| {
            singles
                .iter()
                .find(|single| single.0 == wanted)
                .map(|s| s.1)
        };
        for declaration in declarations {
            let keyword = outline.add(&declaration.kind, &mut errors);
            let Some(keyword) = keyword else { continue };
            let span = Span::new(
                declaration.span.start,
                declaration.span.start + keyword.len(),
            );
            match find(&singles, keyword) {
                None => singles.push((keyword, span)),
                Some(first) => errors.push(
                    Diagnostic::error(span, format!("a program has only one `{keyword}`"))
                        .label("the second")
                        .related(first, "the first"),
                ),
            }
        }

        if find(&singles, "grid").is_none() {
            let start = declarations.first().map_or(0, |first| first.span.start);
            let error = Diagnostic::error(Span::new(start, start), "the program has no `grid`");
            errors.push(
                error
                    .label("expected a grid")
                    .help("declare the axes first, as in `grid y = 100, x = 100`"),
            );
        }
        match (find(&singles, "step"), find(&singles, "until")) {
            (None, _) => {
                let end = declarations.last().map_or(0, |last| last.span.end);
                let error = Diagnostic::error(Span::new(end, end), "the program has no `step`");
                errors.push(
                    error
                        .label("expected a step")
                        .help("say what one time step does, in `step { ... }`"),
                );
            }
            (Some(step), Some(until)) if until < step => errors.push(
                Diagnostic::error(until, "`until` must come after the `step`")
                    .label("too early")
                    .related(step, "the step"),
            ),
            _ => {}
        }
        errors.truncate(MAX_ERRORS);
        errors.sort_by_key(|error| error.span);
        if errors.is_empty() {
            Ok(outline)
        } else {
            Err(errors)
        }
    }

    /// Gives the keyword of a declaration that may appear only once.
    fn add(
        &mut self,
        kind: &'a DeclarationKind<'a>,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<&'static str> {
        match kind {
            DeclarationKind::Precision(_) => return Some("precision"),
            DeclarationKind::Steps(_) => return Some("steps"),
            DeclarationKind::Grid(axes) => {
                errors.extend(axes.get(AXES).map(|(name, _)| {
                    Diagnostic::error(name.span, format!("a grid has at most {AXES} axes"))
                        .label("one too many")
                }));
                return Some("grid");
            }
            DeclarationKind::Step(step) => {
                self.step = Some(step);
                return Some("step");
            }
            DeclarationKind::Until(condition) => {
                self.until = Some(condition);
                return Some("until");
            }
            DeclarationKind::Field(field) => self.state.push(State::Field(field)),
            DeclarationKind::Scalar(scalar) => self.state.push(State::Scalar(scalar)),
            DeclarationKind::Boundary(boundary) => self.boundaries.push(boundary),
            DeclarationKind::Points(name, positions) => self.point_sets.push((*name, positions)),
            DeclarationKind::Const(..) | DeclarationKind::Function(_) => {}
        }
        None
    }
}
