//! Values given from outside the program.
//!
//! The spans of those for consts and scalars continue past the end of the source, so that the rest of the checker
//! treats them like any other text.

use std::collections::{BTreeMap, HashSet};

use stencilc_grammar::ast::{Declaration, DeclarationKind, Expr};
use stencilc_grammar::parse_expression;

use super::limits::{MAX_ERRORS, MAX_SOURCE_BYTES};
use super::spelling::did_you_mean;
use crate::diagnostic::Diagnostic;
use crate::program::Precision;

/// Values that take the place of the program's own.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// In axis order. One number sets every axis.
    pub size: Option<Vec<u64>>,
    pub steps: Option<u64>,
    pub precision: Option<Precision>,
    /// The name of a `const` or a `scalar`, and its value as text. The last for a name counts.
    pub defines: Vec<(String, String)>,
}

pub struct Defines<'a> {
    values: BTreeMap<&'a str, Expr<'a>>,
    /// Where the spans of each definition begin, in rising order.
    origins: Vec<(usize, &'a (String, String))>,
    /// Above every offset in the source and in the values.
    pub end: usize,
}

impl<'a> Defines<'a> {
    pub fn parse(
        given: &'a [(String, String)],
        declarations: &[Declaration<'_>],
        source_length: usize,
    ) -> Result<Self, Vec<Diagnostic>> {
        let latest: BTreeMap<&str, _> = given
            .iter()
            .map(|define| (define.0.as_str(), define))
            .collect();
        if latest.values().map(|(_, text)| text.len()).sum::<usize>() > MAX_SOURCE_BYTES {
            return Err(vec![Diagnostic::error(
                None,
                "the defined values are larger than the limit of 1 MiB",
            )]);
        }
        let definable: HashSet<&str> = (declarations.iter())
            .filter_map(|each| match &each.kind {
                DeclarationKind::Const(name, _) => Some(name.text),
                DeclarationKind::Scalar(scalar) => Some(scalar.name.text),
                _ => None,
            })
            .collect();

        let mut defines = Defines {
            values: BTreeMap::new(),
            origins: Vec::new(),
            end: source_length + 1,
        };
        let mut errors = Vec::new();
        for (name, define) in latest {
            if errors.len() == MAX_ERRORS {
                break;
            }
            defines.origins.push((defines.end, define));
            match parse_expression(&define.1, defines.end) {
                _ if !definable.contains(name) => errors.push(
                    Diagnostic::error(
                        None,
                        format!("cannot define `{name}`: the program has no `const {name}` or `scalar {name}`"),
                    )
                    .maybe_help(did_you_mean(name, definable.iter().copied())),
                ),
                Ok(value) => drop(defines.values.insert(name, value)),
                Err(error) => errors.push(defines.attribute(error.into())),
            }
            defines.end += define.1.len() + 1;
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

    /// Replaces the spans that lie in a definition, which cannot be shown, by its name and text.
    pub fn attribute(&self, mut error: Diagnostic) -> Diagnostic {
        let containing = |offset: usize| {
            self.origins[..self.origins.partition_point(|(at, _)| *at <= offset)].last()
        };
        let mut spans = error
            .span
            .iter()
            .chain(error.related.iter().map(|(span, _)| span));
        if let Some((_, (name, text))) = spans.find_map(|span| containing(span.start)) {
            error.message = format!("in the definition `{name}={text}`: {}", error.message);
            error.span = error.span.filter(|span| containing(span.start).is_none());
            error
                .related
                .retain(|(span, _)| containing(span.start).is_none());
        }
        error
    }
}
