//! Gives slots to the operations that have no kernel: sources, receivers, scatters and all that is off the grid.

use super::assigner::Assigner;
use super::placement::{Placement, prepare};
use crate::program::{Offsets, Operation};
use crate::schedule::nests::contents::Content;
use crate::schedule::nests::stages::{FormulaWork, NestStage, StageOutput};
use crate::schedule::{Evaluation, FormulaValue, Outcome, PointValue, Slot, Work};

/// `index` is the stage's.
pub fn add_stage(assigner: &mut Assigner, index: usize, stage: &NestStage, work: &FormulaWork) {
    let staged = assigner.staged;
    let segment = staged.segment;
    let mut reads = Vec::new();
    for (version, _) in work.formula.reads() {
        reads.push((version, assigner.slot_of[&staged.contents.of(version)]));
    }
    reads.sort_unstable();
    let value = FormulaValue {
        statement: segment.statements[work.operation],
        formula: work.formula.clone(),
        reads,
    };
    let operation = segment.operations[work.operation];
    let mut target = || place_output(assigner, index, &stage.outputs[0], work);
    let evaluate = |value, outcome| Work::Evaluate(Evaluation { value, outcome });
    let sweep = match operation {
        Operation::Sample { set, .. } => Work::Sample(PointValue { set, value }),
        Operation::Inject { set, .. } => Work::Inject {
            to: target(),
            value: PointValue { set, value },
        },
        Operation::Assign { .. } => evaluate(value, Outcome::Stored { to: target() }),
        Operation::Reduce {
            reduction, kept, ..
        } => evaluate(value, Outcome::Reduced { reduction, kept }),
        Operation::Scatter {
            field, value: root, ..
        } => {
            let deposit = segment.graph.deposit(root).expect("a scatter deposits");
            let lookup = deposit.lookup;
            evaluate(
                value,
                Outcome::Scattered {
                    to: target(),
                    field,
                    lookup,
                },
            )
        }
        Operation::Project { .. } => unreachable!("a projection has a kernel"),
    };
    let span = segment.spans[work.operation];
    assigner.add_sweeps(
        sweep,
        &[operation.covered()],
        span,
        operation.layers(),
        stage.every,
    );
}

/// The field is changed in place, unless its old values are still needed.
fn place_output(
    assigner: &mut Assigner,
    index: usize,
    output: &StageOutput,
    work: &FormulaWork,
) -> Slot {
    let dying = output
        .replaces
        .filter(|old| assigner.last_use.get(old) == Some(&index));
    if let Some(old) = dying
        && !reads_elsewhere(assigner, work, old)
    {
        let slot = assigner.slot_of.remove(&old).expect("an input has a slot");
        assigner.slot_of.insert(output.content, slot);
        return slot;
    }
    // It is not known which points a source will change, so all are carried over.
    let unwritten = StageOutput {
        region: Default::default(),
        ..*output
    };
    prepare(assigner, &unwritten, Placement::Apart);
    assigner.slot_of[&output.content]
}

/// Whether the formula reads a content at another element than the one being computed.
fn reads_elsewhere(assigner: &Assigner, work: &FormulaWork, content: Content) -> bool {
    let contents = assigner.staged.contents;
    let is_shifted =
        |&(read, offsets): &(Content, Offsets)| read == content && offsets != Offsets::NONE;
    let mut lookups = work.formula.lookups();
    work.loads.iter().any(is_shifted) || lookups.any(|(version, _)| contents.of(version) == content)
}
