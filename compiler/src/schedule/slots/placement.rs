//! Decides where a stage writes each of its outputs.

use super::assigner::Assigner;
use crate::flow::Segment;
use crate::program::{FieldId, Offsets};
use crate::schedule::nests::contents::Content;
use crate::schedule::nests::stages::{LoopNest, NestStage, Outside, StageOutput};

#[derive(Clone, Copy)]
pub enum Placement {
    /// In place, over a content that no later stage needs.
    Over(Content),
    /// In a spare buffer, from which it is copied back into its base. For a small region that costs less than carrying
    /// over the rest of the grid.
    Aside { base: Content },
    /// In a buffer of its own.
    Apart,
}

/// `dying` has the inputs from earlier stages that no later stage needs and that no other output has taken. `largest` is
/// the volume of the largest region that the segment assigns on the same span.
pub fn choose(
    assigner: &Assigner,
    stage: &NestStage,
    output: &StageOutput,
    dying: &[Content],
    largest: f64,
) -> Placement {
    let may_take = |&content: &Content| may_overwrite(assigner, stage, output, content);
    if let Some(replaced) = output.replaces
        && dying.contains(&replaced)
        && may_take(&replaced)
    {
        return Placement::Over(replaced);
    }
    // Any other buffer needs the rest of the grid carried over, which a small update is not worth.
    let is_small = 2.0 * output.region.volume() < largest || !output.layers.is_whole();
    let is_small = stage.nests.len() == 1 && is_small;
    match output.base() {
        Some(base) if is_small && dying.contains(&base) => Placement::Aside { base },
        Some(_) if is_small => Placement::Apart,
        _ => {
            let other = dying.iter().copied().find(may_take);
            other.map_or(Placement::Apart, Placement::Over)
        }
    }
}

/// Whether `output` can be written over `content` while the stage still reads that.
fn may_overwrite(
    assigner: &Assigner,
    stage: &NestStage,
    output: &StageOutput,
    content: Content,
) -> bool {
    let segment = assigner.staged.segment;
    // A table never changes its buffer.
    if table_of(segment, content) != table_of(segment, output.content)
        || assigner.class_of(content) != assigner.class_of(output.content)
        || stage.looks_up(content)
        || stage.projection.is_some()
    {
        return false;
    }
    let is_base = output.base() == Some(content);
    if !is_base {
        // Filling in the points outside the region must not destroy what a rim or another output needs.
        let mut outputs = stage.outputs.iter();
        let is_base_of_another = outputs.any(|other| other.base() == Some(content));
        let fills_in_a_rim = stage.nests.len() > 1 && output.outside != Outside::Nothing;
        if is_base_of_another || fills_in_a_rim || !output.layers.is_whole() {
            return false;
        }
    }
    let slot = assigner.slot_of[&content];
    for nest in &stage.nests {
        if stage.spreads(nest, content) {
            return false;
        }
        for (loaded, offsets) in stage.loads(nest) {
            if loaded != content {
                continue;
            }
            let is_same_point = offsets == Offsets::NONE && !reads_mirrors(assigner, nest, content);
            let is_harmless = is_same_point
                || is_base && !assigner.loads_meet(nest, slot, offsets, &output.region);
            // On the rim the statements run one after the other, so a later one would see the new values.
            let comes_later = nest.body.stores().all(|stored| stored > output.content);
            if !is_harmless || comes_later {
                return false;
            }
        }
    }
    true
}

/// The field of a content, if that is a table.
fn table_of(segment: &Segment, content: Content) -> Option<FieldId> {
    let Content::Version(version) = content else {
        return None;
    };
    let field = segment.field_of(version);
    segment.fields[field].is_table.then_some(field)
}

/// Whether a nest is larger than a content, and so reads ghost cells that mirror its points even with no offset.
fn reads_mirrors(assigner: &Assigner, nest: &LoopNest, content: Content) -> bool {
    let ghosts = assigner.ghosts_of(assigner.slot_of[&content]);
    let mut regions = nest.regions.iter();
    ghosts.has_images() && regions.any(|region| !ghosts.span.contains(region))
}

/// Gives an output its slot, and the points outside its region their values.
pub fn prepare(assigner: &mut Assigner, output: &StageOutput, placement: Placement) {
    let class = assigner.class_of(output.content);
    let to = match placement {
        Placement::Over(content) => assigner.slot_of[&content],
        Placement::Aside { .. } => assigner.take_free(assigner.classes.without_ghosts(class)),
        Placement::Apart => assigner.take_free(class),
    };
    assigner.slot_of.insert(output.content, to);
    match output.outside {
        Outside::Nothing => {}
        Outside::Zero => assigner.clear_beside(to, &output.hole()),
        Outside::Kept(base) => {
            let from = assigner.slot_of[&base];
            // Otherwise the output ends up in its base's buffer, which has those points.
            if from != to && !matches!(placement, Placement::Aside { .. }) {
                assigner.keep_beside(from, to, output.hole());
            }
        }
    }
}
