//! Values given from outside the program.
//!
//! The spans of those for consts and scalars continue past the end of the source, so that the rest of the checker
//! treats them like any other text.

use std::collections::{BTreeMap, HashSet};

use stencilc_grammar::ast::{Declaration, DeclarationKind, Expr, Name};
use stencilc_grammar::parse_expression;

use super::errors::limits::{MAX_ERRORS, MAX_SOURCE_BYTES};
use super::errors::spelling::did_you_mean;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::Precision;

/// Values that take the place of the program's own.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// In axis order. One number sets every axis.
    pub size: Option<Vec<u64>>,
    pub steps: Option<u64>,
    pub precision: Option<Precision>,
    /// The name of a `const`, a `scalar` or the size of a data axis, and its value as text. The last for a name counts.
    pub defines: Vec<(String, String)>,
}

/// A value for a const or a scalar, as it was given.
struct Definition<'a> {
    name: &'a str,
    text: &'a str,
    /// Where its spans begin.
    origin: usize,
}

/// The parsed `Overrides::defines`.
pub struct Defines<'a> {
    /// By name.
    values: BTreeMap<&'a str, Expr<'a>>,
    /// In the order of their origins.
    definitions: Vec<Definition<'a>>,
    end: usize,
}

impl<'a> Defines<'a> {
    pub fn parse(
        given: &'a [(String, String)],
        declarations: &[Declaration<'_>],
        source_length: usize,
    ) -> Result<Self, Vec<Diagnostic>> {
        let latest: BTreeMap<&str, &str> = given
            .iter()
            .map(|(name, text)| (name.as_str(), text.as_str()))
            .collect();
        if latest.values().map(|text| text.len()).sum::<usize>() > MAX_SOURCE_BYTES {
            let message = "the defined values are larger than the limit of 1 MiB";
            return Err(vec![Diagnostic::error(None, message)]);
        }
        let definable: HashSet<String> = declarations.iter().filter_map(definable_name).collect();

        let mut defines = Defines {
            values: BTreeMap::new(),
            definitions: Vec::new(),
            end: source_length + 1,
        };
        let mut errors = Vec::new();
        for (name, text) in latest {
            if errors.len() == MAX_ERRORS {
                break;
            }
            let origin = defines.end;
            defines.definitions.push(Definition { name, text, origin });
            defines.end += text.len() + 1;
            if !definable.contains(name) {
                let message = format!(
                    "cannot define `{name}`: the program has no `const {name}` or `scalar {name}`"
                );
                let help = did_you_mean(name, definable.iter().map(String::as_str));
                errors.push(Diagnostic::error(None, message).maybe_help(help));
                continue;
            }
            match parse_expression(text, origin) {
                Ok(value) => {
                    defines.values.insert(name, value);
                }
                Err(error) => errors.push(defines.attribute(error.into())),
            }
        }
        if errors.is_empty() {
            Ok(defines)
        } else {
            Err(errors)
        }
    }

    pub fn value(&self, name: &str) -> Option<&Expr<'a>> {
        self.values.get(name)
    }

    /// What replaces the size of a data axis.
    pub fn size_of(&self, axis: Name<'_>) -> Option<&Expr<'a>> {
        self.value(&format!("n{axis}"))
    }

    /// Above every offset in the source and in the values.
    pub fn end(&self) -> usize {
        self.end
    }

    /// Replaces the spans that lie in a definition, which cannot be shown, by its name and text.
    pub fn attribute(&self, mut error: Diagnostic) -> Diagnostic {
        let related = error.related.iter().map(|&(span, _)| span);
        let mut spans = error.span.into_iter().chain(related);
        if let Some(Definition { name, text, .. }) = spans.find_map(|span| self.containing(span)) {
            let is_in_source = |span: Span| self.containing(span).is_none();
            error.message = format!("in the definition `{name}={text}`: {}", error.message);
            error.span = error.span.filter(|&span| is_in_source(span));
            error.related.retain(|&(span, _)| is_in_source(span));
        }
        error
    }

    /// `None` for a span in the source.
    fn containing(&self, span: Span) -> Option<&Definition<'a>> {
        let begun = self
            .definitions
            .partition_point(|definition| definition.origin <= span.start);
        self.definitions[..begun].last()
    }
}

fn definable_name(declaration: &Declaration<'_>) -> Option<String> {
    match &declaration.kind {
        DeclarationKind::Const(name, _) => Some(name.to_string()),
        DeclarationKind::Scalar(scalar) => Some(scalar.name.to_string()),
        DeclarationKind::Axis(name, _) => Some(format!("n{name}")),
        _ => None,
    }
}
