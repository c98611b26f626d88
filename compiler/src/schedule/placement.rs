//! Decides where a stage writes each of its outputs.

use super::handles::Content;
use super::stages::{Nest, Output, Rest, Stage};
use crate::program::Offsets;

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

/// What the decision needs to know of the buffers.
pub trait Buffers {
    /// Whether the buffer of `held` may be written, and has the ghost cells that `wanted` needs.
    fn suits(&self, held: Content, wanted: Content) -> bool;

    /// Whether a nest's loads touch a point that `output` writes.
    fn meet(&self, loaded: Content, offsets: Offsets, nest: &Nest, output: &Output) -> bool;

    /// Whether a nest, being larger than a content, finds images of its points with no offset.
    fn reaches_images(&self, loaded: Content, nest: &Nest) -> bool;
}

/// `dying` has the inputs from earlier stages that no later stage needs and that no other output has taken. `largest` is
/// the volume of the largest region that the segment assigns on a grid of the same size.
pub fn choose(
    stage: &Stage,
    output: &Output,
    dying: &[Content],
    largest: f64,
    buffers: &impl Buffers,
) -> Placement {
    let is_small = stage.nests.len() == 1 && 2.0 * output.region.volume() < largest;
    // Any other buffer would need the rest of the grid carried over.
    let others = if is_small && output.base().is_some() {
        &[]
    } else {
        dying
    };
    let mut candidates = output
        .replaces
        .iter()
        .filter(|own| dying.contains(own))
        .chain(others);
    match (
        candidates.find(|&&content| may_overwrite(stage, output, content, buffers)),
        output.base(),
    ) {
        (Some(&content), _) => Placement::Over(content),
        (None, Some(base)) if is_small && dying.contains(&base) => Placement::Aside { base },
        (None, _) => Placement::Apart,
    }
}

fn may_overwrite(stage: &Stage, output: &Output, content: Content, buffers: &impl Buffers) -> bool {
    let is_base = output.base() == Some(content);
    // Filling in the points outside the region must not destroy what the rim or another output needs.
    let is_kept = stage
        .outputs
        .iter()
        .any(|other| other.base() == Some(content));
    let fills_in_a_rim = stage.nests.len() > 1 && output.rest != Rest::Nothing;
    if !buffers.suits(content, output.content) || !is_base && (is_kept || fills_in_a_rim) {
        return false;
    }
    let harmless = |nest: &Nest, offsets| {
        let is_own_point = offsets == Offsets::NONE && !buffers.reaches_images(content, nest);
        is_own_point || is_base && !buffers.meet(content, offsets, nest, output)
    };
    // On the rim the operations run one after the other, so a later one would see the new values.
    let comes_later = |nest: &Nest| nest.body.stores().all(|stored| stored > output.content);
    stage.nests.iter().all(|nest| {
        let mut loads = stage
            .loads(nest)
            .into_iter()
            .filter(|&(loaded, _)| loaded == content);
        !stage.spreads(nest, content)
            && loads.all(|(_, offsets)| harmless(nest, offsets) && !comes_later(nest))
    })
}
