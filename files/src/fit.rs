//! Matches the axes of an array that is given with those that are wanted.

use std::io;

use ndarray::{ArrayViewD, ArrayViewMutD, Axis, Slice};
use stencilc_compiler::program::Part;

use crate::destination::{Destination, for_each_box, through_copy};
use crate::element::Stored;

/// The name of an array's axis, and its size unless any will do.
pub type Extent<'a> = (&'a str, Option<usize>);

/// The array that a field, a list, a scalar or a point set wants.
#[derive(Clone, Default)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub axes: Vec<Extent<'a>>,
    /// Whether the first axis counts the items of a list.
    pub is_list: bool,
    /// For a point set, the axis of the grid that each column is for. Empty for anything else.
    pub coordinates: &'a [String],
    /// Whether the given array has its axes in the opposite order.
    pub transposed: bool,
    /// For what is complex, the part that is to be read. What is real takes no complex array.
    pub part: Option<Part>,
}

impl Wanted<'_> {
    /// The sizes, in the order in which the array has them.
    pub(crate) fn sizes(&self) -> Vec<Option<usize>> {
        let sizes = self.axes.iter().map(|(_, size)| *size);
        if self.transposed {
            sizes.rev().collect()
        } else {
            sizes.collect()
        }
    }

    /// The axis that a dimension of this name is meant for.
    fn axis_named(&self, name: &str) -> Option<usize> {
        let position = |name: &str| {
            self.axes
                .iter()
                .position(|(axis, _)| axis.eq_ignore_ascii_case(name))
        };
        match position(name) {
            None if name.eq_ignore_ascii_case("time") => position("t"),
            axis => axis,
        }
    }

    /// Whether `axis` may have this size.
    fn takes(&self, axis: usize, size: usize) -> bool {
        let (_, wanted_size) = self.axes[axis];
        wanted_size.is_none_or(|wanted_size| wanted_size == size)
    }

    /// Whether at most one axis can be longer than 1.
    pub(crate) fn is_a_line(&self) -> bool {
        self.axes
            .iter()
            .filter(|(_, size)| *size != Some(1))
            .count()
            <= 1
    }

    /// The same, with the other choice of [`Wanted::transposed`].
    pub fn turned(&self) -> Self {
        Wanted {
            transposed: !self.transposed,
            ..self.clone()
        }
    }
}

/// As in "`u` has the shape (3, any), over y, t".
pub(crate) fn describe(name: &str, axes: &[Extent]) -> String {
    if axes.is_empty() {
        return format!("`{name}` is one number, with the shape ()");
    }
    let mut names = Vec::new();
    let mut sizes = Vec::new();
    for &(axis, size) in axes {
        names.push(axis);
        sizes.push(size.map_or("any".to_owned(), |size| size.to_string()));
    }
    format!(
        "`{name}` has the shape {}, over {}",
        python_tuple(&sizes),
        names.join(", ")
    )
}

/// Why an array of the shape `found`, whose axes may have `names`, is of no use.
pub fn mismatch(name: &str, found: &[usize], names: &[String], axes: &[Extent]) -> String {
    let sizes: Vec<String> = found.iter().map(usize::to_string).collect();
    let mut shape = python_tuple(&sizes);
    for (at, axis) in names.iter().enumerate() {
        shape += if at == 0 { ", over " } else { ", " };
        shape += if axis.is_empty() { "?" } else { axis };
    }
    format!("its shape is {shape}, but {}", describe(name, axes))
}

fn python_tuple(items: &[String]) -> String {
    match items {
        [item] => format!("({item},)"),
        _ => format!("({})", items.join(", ")),
    }
}

/// How an array becomes the one that is wanted.
///
/// An array of the shape (4, 1, 3) over (x, time, y) fits a field over (y, x) with the `places` `[1, none, 0]`.
pub struct Fit {
    /// The wanted shape, with every size known.
    pub shape: Vec<usize>,
    /// The shape of the given array.
    pub(crate) found: Vec<usize>,
    /// For each axis of the given array, the wanted axis that it becomes. Only an axis of size 1 may have none, and
    /// only a wanted axis of size 1 may be missing here.
    places: Vec<Option<usize>>,
}

impl Fit {
    /// Axes whose `names` are those of wanted axes go there. The others keep their order.
    ///
    /// A transposed array has all its axes in the opposite order, even if they are named in the wanted one.
    pub fn find(found: &[usize], names: &[String], wanted: &Wanted) -> Option<Fit> {
        let mut named = places_by_name(names, wanted);
        named.resize(found.len(), None);
        // What the names say of the axes that are longer than 1.
        let mut known = Vec::new();
        let mut has_unknown_name = false;
        for (&place, &size) in named.iter().zip(found) {
            match place {
                _ if size == 1 => {}
                Some(axis) => known.push(axis),
                None => has_unknown_name = true,
            }
        }
        let by_order = || Fit::complete(vec![None; found.len()], found, wanted);
        if wanted.transposed {
            // Names in a third order contradict both readings.
            let is_in_order = known.is_sorted() || known.iter().rev().is_sorted();
            return if is_in_order { by_order() } else { None };
        }
        match Fit::complete(named, found, wanted) {
            // A file over (z, y) may be meant for a field over (y, x).
            None if has_unknown_name => by_order(),
            fit => fit,
        }
    }

    /// Finds places for the axes that have none yet.
    fn complete(mut places: Vec<Option<usize>>, found: &[usize], wanted: &Wanted) -> Option<Fit> {
        let mut loose = Vec::new();
        for (at, &place) in places.iter().enumerate() {
            match place {
                Some(axis) if wanted.takes(axis, found[at]) => {}
                Some(_) => return None,
                None => loose.push(at),
            }
        }
        if wanted.transposed {
            loose.reverse();
        }
        let free = missing_axes(&places, wanted.axes.len());
        if !pair_in_order(&loose, &free, found, wanted, &mut places) {
            return None;
        }
        let mut shape = vec![1; wanted.axes.len()];
        for (&place, &size) in places.iter().zip(found) {
            if let Some(axis) = place {
                shape[axis] = size;
            }
        }
        Some(Fit {
            shape,
            found: found.to_vec(),
            places,
        })
    }

    /// Fills `destination`, which has the wanted axes, from an array in memory.
    pub fn copy<Given: Stored, T: Stored>(
        &self,
        values: ArrayViewD<Given>,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        self.fill(destination, &mut |destination| {
            for_each_box(destination, &self.found, &mut |origin, mut out| {
                let mut part = values.view();
                for (axis, (&start, &size)) in origin.iter().zip(out.shape()).enumerate() {
                    part.slice_axis_inplace(Axis(axis), Slice::from(start..start + size));
                }
                out.zip_mut_with(&part, |out, value| *out = T::rounded(value.widened()));
                Ok(())
            })
        })
    }

    /// Lets `read` see `destination` with the axes of the given array.
    pub(crate) fn fill<T: Stored>(
        &self,
        destination: &mut dyn Destination<T>,
        read: &mut dyn FnMut(&mut dyn Destination<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        if destination.item(0).is_empty() {
            return Ok(());
        }
        let origin = destination.origin();
        let is_list = origin.len() != self.shape.len();
        if !is_list {
            return read(&mut Rearranged {
                inner: destination,
                origin,
                places: &self.places,
            });
        }
        if let Some(places) = self.places_within_an_item() {
            return read(&mut Rearranged {
                inner: destination,
                origin,
                places: &places,
            });
        }
        through_copy(destination, self.shape[0], &mut |origin, mut all| {
            read(&mut Rearranged {
                inner: &mut all,
                origin: origin.to_vec(),
                places: &self.places,
            })
        })
    }

    /// For a list, the places without its first axis. `None` unless that is first in the given array too.
    fn places_within_an_item(&self) -> Option<Vec<Option<usize>>> {
        let [Some(0), others @ ..] = &self.places[..] else {
            return None;
        };
        Some(
            others
                .iter()
                .map(|place| place.map(|axis| axis - 1))
                .collect(),
        )
    }
}

/// For each name, the wanted axis that has it. If two name the same axis, the names are not to be trusted, and the
/// result is empty.
fn places_by_name(names: &[String], wanted: &Wanted) -> Vec<Option<usize>> {
    let mut places = Vec::new();
    for name in names {
        let place = wanted.axis_named(name);
        if place.is_some() && places.contains(&place) {
            return Vec::new();
        }
        places.push(place);
    }
    places
}

/// The axes among `0..count` that are not in `places`.
fn missing_axes(places: &[Option<usize>], count: usize) -> Vec<usize> {
    (0..count)
        .filter(|&axis| !places.contains(&Some(axis)))
        .collect()
}

/// Pairs the `loose` axes of the given array with the `free` wanted ones, in order and by backtracking. Either side
/// may leave out an axis of size 1. Tells whether that worked, and only then changes `places`.
fn pair_in_order(
    loose: &[usize],
    free: &[usize],
    found: &[usize],
    wanted: &Wanted,
    places: &mut [Option<usize>],
) -> bool {
    if let [at, other_loose @ ..] = loose {
        if let [axis, other_free @ ..] = free
            && wanted.takes(*axis, found[*at])
            && pair_in_order(other_loose, other_free, found, wanted, places)
        {
            places[*at] = Some(*axis);
            return true;
        }
        if found[*at] == 1 && pair_in_order(other_loose, free, found, wanted, places) {
            return true;
        }
    }
    match free {
        [axis, other_free @ ..] => {
            wanted.takes(*axis, 1) && pair_in_order(loose, other_free, found, wanted, places)
        }
        [] => loose.is_empty(),
    }
}

/// A destination as a reader sees it: with the axes of the given array.
struct Rearranged<'a, T> {
    inner: &'a mut dyn Destination<T>,
    /// That of `inner`.
    origin: Vec<usize>,
    /// For each axis that the reader sees, that of `inner`, or none for an extra axis of size 1.
    places: &'a [Option<usize>],
}

impl<T> Destination<T> for Rearranged<'_, T> {
    fn origin(&self) -> Vec<usize> {
        self.places
            .iter()
            .map(|place| place.map_or(0, |axis| self.origin[axis]))
            .collect()
    }

    fn item(&mut self, at: usize) -> ArrayViewMutD<'_, T> {
        // The axes that the given array lacks go to the front, and are removed there.
        let mut order = missing_axes(self.places, self.origin.len());
        let missing = order.len();
        order.extend(self.places.iter().flatten());
        let mut view = self.inner.item(at).permuted_axes(order);
        for _ in 0..missing {
            view.index_axis_inplace(Axis(0), 0);
        }
        for (axis, place) in self.places.iter().enumerate() {
            if place.is_none() {
                view.insert_axis_inplace(Axis(axis));
            }
        }
        view
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(
        found: &[usize],
        names: &str,
        axes: &[Extent],
        transposed: bool,
    ) -> Option<Vec<Option<usize>>> {
        let names: Vec<_> = names.split_whitespace().map(str::to_owned).collect();
        Some(
            Fit::find(
                found,
                &names,
                &Wanted {
                    axes: axes.to_vec(),
                    transposed,
                    ..Wanted::default()
                },
            )?
            .places,
        )
    }

    #[test]
    fn axes_of_size_one_come_and_go() {
        let table = [("t", None), ("p", Some(1))];
        assert_eq!(places(&[5], "", &table, false), Some(vec![Some(0)]));
        assert_eq!(
            places(&[1, 5], "", &table, false),
            Some(vec![None, Some(0)])
        );
        assert_eq!(
            places(&[2], "", &[("points", None), ("axes", Some(2))], false),
            Some(vec![Some(1)])
        );
        assert_eq!(places(&[1, 1], "", &[], false), Some(vec![None, None]));
        assert_eq!(places(&[5, 2], "", &table, false), None);
    }

    #[test]
    fn names_go_before_order_and_size() {
        let square = [("y", Some(3)), ("x", Some(3))];
        for transposed in [false, true] {
            assert_eq!(
                places(&[3, 1, 3], "X time y", &square, transposed),
                Some(vec![Some(1), None, Some(0)])
            );
        }
        assert_eq!(
            places(&[3, 3], "x depth", &square, false),
            Some(vec![Some(1), Some(0)])
        );
        assert_eq!(
            places(&[3, 3], "", &square, true),
            Some(vec![Some(1), Some(0)])
        );
        let oblong = [("y", Some(3)), ("x", Some(4))];
        assert_eq!(places(&[3, 4], "x y", &oblong, false), None);
        assert_eq!(
            places(&[3, 4], "z y", &oblong, false),
            Some(vec![Some(0), Some(1)])
        );
        assert_eq!(
            places(
                &[3, 3],
                "station time",
                &[("t", None), ("p", Some(3))],
                false
            ),
            Some(vec![Some(1), Some(0)])
        );
    }

    #[test]
    fn a_transpose_overrules_names_in_the_wanted_order() {
        let square = [("y", Some(3)), ("x", Some(3))];
        assert_eq!(
            places(&[3, 3], "y x", &square, true),
            Some(vec![Some(1), Some(0)])
        );
        assert_eq!(
            places(&[3, 4], "y x", &[("y", Some(3)), ("x", Some(4))], true),
            None
        );
        assert_eq!(
            places(
                &[3, 3, 3],
                "x z y",
                &[("z", Some(3)), ("y", Some(3)), ("x", Some(3))],
                true
            ),
            None
        );
    }
}
