//! Gives time blocks to a step that only a branch on `t`, or a rare record, would cut into segments.
//!
//! The [calendar](super::calendar) tells ahead which statements a step will run. For a frequent kind of step, those may
//! form one segment: its *shortcut*. Steps of that kind then go in time blocks, and the others as they are written.
//!
//! ```text
//! if t == 0 { a }  b  if t % 4 == 3 { c }       t          0     1 2    3     4 5 6    7
//!                                               segments   a, b  [b b]  b, c  [b b b]  b, c
//! ```

use rustc_hash::FxHashSet;

use super::calendar::{Answers, Calendar, KindOfStep};
use super::control::{Flow, Run, Shortcut};
use super::nature::SegmentKind;
use super::segment::{Passes, Segment};
use super::sizes::OperationSizes;
use super::snapshots::Snapshots;
use super::spans::{Levels, StatementSpan, new_leaves};
use super::{extract, liveness, spans};
use crate::program::{FieldId, Leaf, Program, Statement};

/// Each takes as long to compile as any segment.
const MOST_SHORTCUTS: usize = 4;
/// Of the steps, for a kind to get one.
const LEAST_SHARE: f64 = 0.1;
/// Of a segment that no surveyed step runs. A run may have other steps, so its plan still matters a little.
const UNSEEN_SHARE: f64 = 1e-6;

/// Adds the shortcuts' segments after the others, and weighs all by how often they run.
pub fn add(program: &Program, is_shared: bool, flow: &mut Flow, segments: &mut Vec<Segment>) {
    let Flow::Structured { shortcuts, .. } = flow else {
        return;
    };
    let periods = periods_in_the_way(program, is_shared);
    let calendar = Calendar::new(program, &periods);
    if calendar.is_empty() {
        return;
    }
    let mut added = Vec::new();
    let mut as_written = Vec::new();
    for kind in calendar.survey(program.steps) {
        let is_frequent = kind.share >= LEAST_SHARE && kind.in_a_row >= 2.0;
        let is_worth_it = is_frequent && added.len() < MOST_SHORTCUTS;
        let found =
            is_worth_it.then(|| StraightStep::of(program, &calendar, kind.answers, is_shared));
        let Some(step) = found.flatten() else {
            as_written.push(kind);
            continue;
        };
        let run = Run {
            segment: Some(segments.len() + added.len()),
            ..step.run.clone()
        };
        shortcuts.all.push(Shortcut {
            answers: kind.answers,
            run,
        });
        added.push(step.segment(&segments[0], kind));
    }

    for segment in segments.iter_mut() {
        let Some(&statement) = segment.statements.first() else {
            continue;
        };
        let mut share = 0.0;
        for kind in &as_written {
            if calendar.reaches(kind.answers, statement) {
                share += kind.share;
            }
        }
        segment.passes.most_in_a_step *= f64::max(share, UNSEEN_SHARE);
        segment.passes.assumed_in_a_step *= share;
    }
    segments.extend(added);
    shortcuts.calendar = calendar;
}

/// The periods of the records that keep the usual step from being one segment. Time blocks take in any other record.
fn periods_in_the_way(program: &Program, is_shared: bool) -> Vec<u64> {
    let operations = program.operations();
    let mut periods: Vec<u64> = operations.map(|(_, operation)| operation.every()).collect();
    periods.retain(|&every| every > 1);
    periods.sort_unstable();
    periods.dedup();

    let is_enough = |periods: &[u64]| {
        let calendar = Calendar::new(program, periods);
        let mut kinds = calendar.survey(program.steps).into_iter();
        let usual = kinds.find(|kind| {
            periods
                .iter()
                .all(|&every| calendar.rests(kind.answers, every))
        });
        usual.is_some_and(|kind| {
            StraightStep::of(program, &calendar, kind.answers, is_shared).is_some()
        })
    };
    if periods.is_empty() || !is_enough(&periods) {
        return Vec::new();
    }
    for every in periods.clone() {
        let mut others = periods.clone();
        others.retain(|&other| other != every);
        if is_enough(&others) {
            periods = others;
        }
    }
    periods
}

/// A kind of step that is one segment.
struct StraightStep {
    /// It has only what such a step does.
    program: Program,
    run: Run,
    spans: Vec<StatementSpan>,
}

impl StraightStep {
    /// `None` if time blocks cannot join steps with these answers.
    fn of(
        whole: &Program,
        calendar: &Calendar,
        answers: Answers,
        is_shared: bool,
    ) -> Option<StraightStep> {
        if whole.has_a_tape() || whole.fields.is_empty() {
            return None;
        }
        let program = cut_down(whole, calendar, answers);
        let sizes = OperationSizes::of(&program);
        let levels = Levels::new(&program, &sizes, is_shared);
        let (Flow::Straight(run), spans) = spans::find(&program, &levels) else {
            return None;
        };
        let has_work = program.operations().next().is_some();
        let has_tiles = spans[0].kind == SegmentKind::OnGrid;
        (has_work && has_tiles).then_some(StraightStep {
            program,
            run,
            spans,
        })
    }

    /// It has the same fields as `other`.
    fn segment(&self, other: &Segment, kind: KindOfStep) -> Segment {
        let sizes = OperationSizes::of(&self.program);
        let snapshots = Snapshots {
            all: Vec::new(),
            read_by_span: vec![Vec::new()],
        };
        let fields = other.fields.clone();
        let mut segments =
            extract::segments(&self.program, fields, &self.spans, &snapshots, &sizes);
        let flow = Flow::Straight(self.run.clone());
        liveness::mark(&flow, &mut segments, self.program.fields.len());
        let mut segment = segments.remove(0);
        segment.passes = Passes {
            in_a_row: Some(kind.in_a_row.ceil() as u64),
            most_in_a_step: kind.share,
            assumed_in_a_step: kind.share,
            ..segment.passes
        };
        segment
    }
}

/// The program without its branches on `t`, and without all that a step with these answers need not do.
///
/// Statements and versions keep their numbers: an `Observe`, which does nothing, stands in for each that is gone.
fn cut_down(whole: &Program, calendar: &Calendar, answers: Answers) -> Program {
    let mut is_kept = Vec::new();
    // For each open block, whether its markers are kept.
    let mut open = Vec::new();
    for (index, statement) in whole.statements.iter().enumerate() {
        let is_reached = calendar.reaches(answers, index);
        is_kept.push(match statement {
            Statement::If { .. } | Statement::Loop { .. } | Statement::Along { .. } => {
                open.push(is_reached && !calendar.decides(index));
                open[open.len() - 1]
            }
            Statement::Else => open[open.len() - 1],
            Statement::End => open.pop().expect("a block is open"),
            Statement::OnGrid(operation) => {
                is_reached && !calendar.rests(answers, operation.every())
            }
            _ => is_reached,
        });
    }
    drop_unread_locals(whole, &mut is_kept);

    let mut program = whole.clone();
    for (statement, is_kept) in program.statements.iter_mut().zip(is_kept) {
        if !is_kept {
            let field = statement.versioned().unwrap_or(FieldId::from_u32(0));
            *statement = Statement::Observe { field };
        }
    }
    program
}

/// Drops the assignments to locals that no later operation reads. That is right only for a step without loops.
fn drop_unread_locals(program: &Program, is_kept: &mut [bool]) {
    let mut needed: FxHashSet<FieldId> = program.field_ids().collect();
    let mut seen = FxHashSet::default();
    for (index, statement) in program.statements.iter().enumerate().rev() {
        let Some(operation) = statement.operation() else {
            continue;
        };
        is_kept[index] &= operation
            .target()
            .is_none_or(|field| needed.contains(&field));
        if !is_kept[index] {
            continue;
        }
        for leaf in new_leaves(&program.graph, vec![operation.value()], &mut seen) {
            if let Leaf::Read(version) = leaf {
                needed.insert(program.field_of(version));
            }
        }
    }
}
