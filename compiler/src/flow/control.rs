//! The order in which a step runs its segments and its arithmetic on scalars. Statements go by their numbers.

use std::fmt;

#[derive(Clone, Debug)]
pub enum Flow {
    /// Nothing that the step does on the grid waits for a reduction, so time blocks can join steps.
    Straight(Run),
    Structured(Vec<Control>),
}

#[derive(Clone, Debug)]
pub enum Control {
    Once(Run),
    /// A loop whose passes time blocks can join.
    Repeat {
        statement: usize,
        run: Run,
    },
    Loop {
        statement: usize,
        body: Vec<Control>,
    },
    If {
        statement: usize,
        then: Vec<Control>,
        otherwise: Vec<Control>,
    },
    Leave {
        statement: usize,
    },
}

/// One pass of a segment, with the `Get`s and `Set`s round it.
///
/// Where passes are joined, nothing in `before` depends on an earlier pass's `after`.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub before: Vec<usize>,
    pub segment: Option<usize>,
    /// Those that wait for the segment's reductions.
    pub after: Vec<usize>,
}

impl Flow {
    pub(super) fn for_each_run(&mut self, visit: &mut impl FnMut(&mut Run)) {
        match self {
            Flow::Straight(run) => visit(run),
            Flow::Structured(body) => visit_runs(body, visit),
        }
    }
}

fn visit_runs(body: &mut [Control], visit: &mut impl FnMut(&mut Run)) {
    for control in body {
        match control {
            Control::Once(run) | Control::Repeat { run, .. } => visit(run),
            Control::Loop { body, .. } => visit_runs(body, visit),
            Control::If {
                then, otherwise, ..
            } => [then, otherwise]
                .into_iter()
                .for_each(|body| visit_runs(body, visit)),
            Control::Leave { .. } => {}
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |statements: &[usize]| {
            statements
                .iter()
                .map(|statement| format!("s{statement}"))
                .collect()
        };
        let segment = self
            .segment
            .iter()
            .map(|segment| format!("segment {segment}"))
            .collect();
        let parts: [Vec<String>; 3] = [named(&self.before), segment, named(&self.after)];
        f.write_str(&parts.concat().join(", "))
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Flow::Straight(run) => writeln!(f, "steps, in time blocks: {run}"),
            Flow::Structured(body) => {
                writeln!(f, "each step:").and_then(|()| write_body(f, body, 2))
            }
        }
    }
}

fn write_body(f: &mut fmt::Formatter<'_>, body: &[Control], indent: usize) -> fmt::Result {
    let margin = " ".repeat(indent);
    body.iter().try_for_each(|control| match control {
        Control::Once(Run {
            before,
            segment: None,
            ..
        }) if before.is_empty() => Ok(()),
        Control::Once(run) => writeln!(f, "{margin}{run}"),
        Control::Repeat { statement, run } => {
            writeln!(f, "{margin}loop s{statement}, in time blocks: {run}")
        }
        Control::Loop { statement, body } => {
            writeln!(f, "{margin}loop s{statement}:")?;
            write_body(f, body, indent + 2)
        }
        Control::If {
            statement,
            then,
            otherwise,
        } => {
            writeln!(f, "{margin}if s{statement}:")?;
            write_body(f, then, indent + 2)?;
            if !otherwise.is_empty() {
                writeln!(f, "{margin}else:")?;
            }
            write_body(f, otherwise, indent + 2)
        }
        Control::Leave { statement } => writeln!(f, "{margin}leave if s{statement}"),
    })
}
