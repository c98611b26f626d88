//! From source text to a [`Program`], or to the reasons why there is none.
//!
//! The text is parsed, `outline` sorts its declarations and `resolve` binds every name. The `Checker` then runs the
//! program at compile time: constants give numbers, everything else gives nodes of a graph, and statements are
//! emitted in order. `finish` drops those that nothing uses.

mod along;
mod apply;
mod assign;
mod block;
mod boundary;
mod budget;
mod builtin;
mod call;
mod call_builtin;
mod checker;
mod coverage;
mod declaration;
mod defines;
mod difference;
mod expression;
mod failure;
mod field;
mod finish;
mod index;
mod limits;
mod list;
mod names;
mod operator;
mod outline;
mod place;
mod point_set;
mod progress;
mod reach;
mod read;
mod record;
mod reduction;
mod resolve;
mod shift;
mod size;
mod spelling;
mod stage;
mod start;
mod step;
mod subscript;
mod terms;
mod untaken;
mod value;
mod weights;
mod words;

use std::mem::take;

use stencilc_grammar::parse_program;

use self::checker::{Checker, Context};
use self::defines::Defines;
pub use self::defines::Overrides;
pub use self::limits::MAX_SOURCE_BYTES;
use self::outline::Outline;
use crate::diagnostic::Diagnostic;
use crate::program::{Graph, Program};

#[derive(Clone, Debug)]
pub struct Checked {
    pub program: Program,
    pub warnings: Vec<Diagnostic>,
}

/// Errors and warnings come in the order of the source.
pub fn check(source: &str, overrides: &Overrides) -> Result<Checked, Vec<Diagnostic>> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(vec![Diagnostic::error(
            None,
            "the source is larger than the limit of 1 MiB",
        )]);
    }
    let declarations = parse_program(source)
        .map_err(|errors| errors.into_iter().map(Into::into).collect::<Vec<_>>())?;
    let outline = Outline::of(&declarations)?;
    let defines = Defines::parse(&overrides.defines, &declarations, source.len())?;
    let (names, errors) = resolve::resolve(&declarations, &defines);

    let mut checker = Checker::new(source, &names, errors);
    let program = checker.program(&outline, &defines, overrides);
    match program {
        Some(program) if checker.errors.is_empty() => {
            let mut warnings: Vec<_> = checker
                .warnings
                .into_values()
                .map(|each| defines.attribute(each))
                .collect();
            warnings.extend(names.unused());
            warnings.sort_by_key(|warning| warning.span);
            Ok(Checked { program, warnings })
        }
        _ => {
            let mut errors: Vec<_> = checker
                .errors
                .into_iter()
                .map(|error| defines.attribute(error))
                .collect();
            errors.sort_by_key(|error| error.span);
            Err(errors)
        }
    }
}

impl<'a> Checker<'a> {
    /// Goes by kind of declaration, not by position: a boundary must be known before any read of its field.
    fn program(
        &mut self,
        outline: &Outline<'a>,
        defines: &'a Defines<'a>,
        overrides: &Overrides,
    ) -> Option<Program> {
        let steps = self.settings(outline, defines, overrides);
        if self.grid.names.is_empty() || self.grid.size.contains(&0) {
            return None;
        }
        self.widest = self.grid.size;
        outline
            .point_sets
            .iter()
            .for_each(|(name, positions)| self.point_set(*name, positions));
        self.declare_state(outline, defines);
        outline
            .step
            .and_then(|step| self.attempt(Context::Step, |this| this.block(step)));
        self.check_unused_positions();
        let until = outline
            .until
            .and_then(|condition| self.attempt(Context::Until, |this| this.until(condition)));
        if !self.errors.is_empty() {
            return None;
        }
        for warning in self.untaken_branches() {
            self.warnings
                .extend(warning.span.map(|span| (span, warning)));
        }

        let declared = Program {
            precision: self.precision,
            grid: self.grid.clone(),
            steps,
            fields: take(&mut self.fields),
            locals: Vec::new(),
            lists: take(&mut self.field_lists),
            scalars: take(&mut self.scalars),
            local_scalars: 0,
            start_order: take(&mut self.start_order),
            point_sets: take(&mut self.point_sets),
            graph: Graph::default(),
            timeline: Graph::default(),
            statements: Vec::new(),
            origins: take(&mut self.origins),
            records: self.records.drain(..).collect::<Option<_>>()?,
            until,
            flush_denormals: false,
            runs_backwards: false,
        };
        // The old tables go before the new ones grow, which lowers the peak of memory.
        let nodes = take(&mut self.terms).graph.nodes().to_vec();
        Some(finish::finish(
            declared,
            self.state_fields,
            &nodes,
            take(&mut self.statements),
        ))
    }
}
