//! The order in which a step runs its segments and its arithmetic on scalars. Statements go by their numbers.

use std::fmt;

use super::calendar::{Answers, Calendar};

#[derive(Clone, Debug)]
pub enum Flow {
    /// Nothing that the step does on the grid waits for a reduction, so time blocks can join steps.
    Straight(Run),
    /// Each step that has no shortcut goes through the body in order.
    Structured {
        body: Vec<Control>,
        shortcuts: Shortcuts,
    },
}

/// Each `statement` is the one that has the count or the condition.
#[derive(Clone, Debug)]
pub enum Control {
    Once(Run),
    /// A loop whose passes time blocks can join.
    Repeat {
        statement: usize,
        run: Run,
    },
    /// Any other loop.
    Loop {
        statement: usize,
        body: Vec<Control>,
    },
    If {
        statement: usize,
        then: Vec<Control>,
        otherwise: Vec<Control>,
    },
    /// An `until`, which may end the innermost loop.
    Leave {
        statement: usize,
    },
}

/// One pass of a segment, with the `Get`s and `Set`s round it.
///
/// Where passes are joined, nothing in `before` depends on an earlier pass's `after`.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The statements on scalars that run before the pass.
    pub before: Vec<usize>,
    /// `None` if there is nothing to do on the grid.
    pub segment: Option<usize>,
    /// Those that wait for the segment's reductions.
    pub after: Vec<usize>,
    /// With this, the segment may be put off until the next is known.
    pub splice: Option<Splice>,
}

/// What may take the place of the last segment of a loop or a step, together with the first of the next pass.
#[derive(Clone, Copy, Debug)]
pub struct Splice {
    /// That first segment.
    pub head: usize,
    /// The one that does both. Its uniforms are those of the two in turn, and its results are the head's.
    pub segment: usize,
}

/// For some frequent kinds of step, one segment that does all of such a step.
#[derive(Clone, Debug, Default)]
pub struct Shortcuts {
    pub(super) calendar: Calendar,
    pub all: Vec<Shortcut>,
}

#[derive(Clone, Debug)]
pub struct Shortcut {
    pub(super) answers: Answers,
    /// It has a segment.
    pub run: Run,
}

impl Shortcuts {
    /// The shortcut of a step, and how many steps from it on have the same, up to `most`.
    pub fn at(&self, step: u64, most: u64, registers: &mut Vec<f64>) -> Option<(&Run, u64)> {
        if self.all.is_empty() {
            return None;
        }
        let answers = self.calendar.answers(step, registers);
        let shortcut = self.all.iter().find(|other| other.answers == answers)?;
        let mut count = 1;
        while count < most && self.calendar.answers(step + count, registers) == answers {
            count += 1;
        }
        Some((&shortcut.run, count))
    }
}

impl Flow {
    /// The runs whose passes are whole steps.
    pub fn whole_steps(&self) -> Vec<&Run> {
        match self {
            Flow::Straight(run) => vec![run],
            Flow::Structured { shortcuts, .. } => {
                shortcuts.all.iter().map(|shortcut| &shortcut.run).collect()
            }
        }
    }

    pub(super) fn for_each_run(&mut self, visit: &mut impl FnMut(&mut Run)) {
        match self {
            Flow::Straight(run) => visit(run),
            Flow::Structured { body, .. } => visit_runs(body, visit),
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
            } => {
                visit_runs(then, visit);
                visit_runs(otherwise, visit);
            }
            Control::Leave { .. } => {}
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        parts.extend(self.before.iter().map(|statement| format!("s{statement}")));
        parts.extend(self.segment.map(|segment| format!("segment {segment}")));
        parts.extend(self.after.iter().map(|statement| format!("s{statement}")));
        f.write_str(&parts.join(", "))?;
        if let Some(Splice { head, segment }) = self.splice {
            write!(
                f,
                ", or together with the next segment {head} as segment {segment}"
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Flow::Straight(run) => writeln!(f, "steps, in time blocks: {run}"),
            Flow::Structured { body, shortcuts } => {
                for shortcut in &shortcuts.all {
                    writeln!(f, "usual steps, in time blocks: {}", shortcut.run)?;
                }
                let other = if shortcuts.all.is_empty() {
                    ""
                } else {
                    " other"
                };
                writeln!(f, "each{other} step:")?;
                write_body(f, body, 2)
            }
        }
    }
}

fn write_body(f: &mut fmt::Formatter<'_>, body: &[Control], indent: usize) -> fmt::Result {
    let margin = " ".repeat(indent);
    for control in body {
        match control {
            Control::Once(run) if run.segment.is_none() && run.before.is_empty() => {}
            Control::Once(run) => writeln!(f, "{margin}{run}")?,
            Control::Repeat { statement, run } => {
                writeln!(f, "{margin}loop s{statement}, in time blocks: {run}")?;
            }
            Control::Loop { statement, body } => {
                writeln!(f, "{margin}loop s{statement}:")?;
                write_body(f, body, indent + 2)?;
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
                    write_body(f, otherwise, indent + 2)?;
                }
            }
            Control::Leave { statement } => writeln!(f, "{margin}leave if s{statement}")?,
        }
    }
    Ok(())
}
