//! Matches the axes of an array that is given with those that are wanted.

use std::io;

use ndarray::{ArrayViewD, ArrayViewMutD, Axis, Slice};
use stencilc_compiler::program::Real;

use crate::target::{Target, for_each_box, through_copy};

/// The name of an array's axis, and its size unless any will do.
pub type Extent<'a> = (&'a str, Option<usize>);

/// Where an array goes.
#[derive(Clone, Default)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub axes: Vec<Extent<'a>>,
    /// Whether the first axis counts the items of a list.
    pub is_list: bool,
    /// For the positions of points, the axis of the grid that each column is for.
    pub coordinates: &'a [String],
    /// Whether the array has its axes in the opposite order.
    pub transposed: bool,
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
            place => place,
        }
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
    let shape = tuple(
        axes.iter()
            .map(|(_, size)| size.map_or("any".to_owned(), |n| n.to_string())),
    );
    format!(
        "`{name}` has the shape {shape}, over {}",
        axes.iter()
            .map(|(axis, _)| *axis)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// Why an array of the shape `found`, whose axes may have `names`, is of no use.
pub fn mismatch(name: &str, found: &[usize], names: &[String], axes: &[Extent]) -> String {
    let names: Vec<&str> = names
        .iter()
        .map(|name| if name.is_empty() { "?" } else { name })
        .collect();
    let over = if names.is_empty() {
        String::new()
    } else {
        format!(", over {}", names.join(", "))
    };
    format!(
        "its shape is {}{over}, but {}",
        tuple(found.iter().map(usize::to_string)),
        describe(name, axes)
    )
}

fn tuple(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.collect();
    format!(
        "({}{})",
        items.join(", "),
        if items.len() == 1 { "," } else { "" }
    )
}

/// How an array becomes the one that is wanted.
pub struct Fit {
    /// The wanted shape, with every size known.
    pub shape: Vec<usize>,
    pub(crate) found: Vec<usize>,
    /// For each axis of the array, the wanted one. An axis of size 1 may have none, and so may a wanted axis.
    places: Vec<Option<usize>>,
}

impl Fit {
    /// Axes that `names` calls after wanted ones go there. The others keep their order.
    ///
    /// A transposed array has all its axes in the opposite order, even if they are named in the wanted one.
    pub fn find(found: &[usize], names: &[String], wanted: &Wanted) -> Option<Fit> {
        let mut named: Vec<_> = names.iter().map(|name| wanted.axis_named(name)).collect();
        if (0..named.len()).any(|at| named[at].is_some() && named[..at].contains(&named[at])) {
            named.clear();
        }
        named.resize(found.len(), None);
        if wanted.transposed {
            let mut places = Vec::new();
            for (&place, &size) in named.iter().zip(found) {
                if size != 1 {
                    places.extend(place);
                }
            }
            // Names in a third order contradict both readings.
            let is_in_order = places.is_sorted() || places.iter().rev().is_sorted();
            return Fit::around(vec![None; found.len()], found, wanted).filter(|_| is_in_order);
        }
        // A file over (z, y) may be meant for a field over (y, x).
        let some_are_strange = named
            .iter()
            .zip(found)
            .any(|(place, &size)| place.is_none() && size != 1);
        Fit::around(named, found, wanted).or_else(|| {
            Fit::around(vec![None; found.len()], found, wanted).filter(|_| some_are_strange)
        })
    }

    /// Finds places for the axes that have none yet.
    fn around(mut places: Vec<Option<usize>>, found: &[usize], wanted: &Wanted) -> Option<Fit> {
        let takes = |axis: usize, size: usize| wanted.axes[axis].1.is_none_or(|n| n == size);
        if !places
            .iter()
            .zip(found)
            .all(|(place, &size)| place.is_none_or(|axis| takes(axis, size)))
        {
            return None;
        }
        let mut loose: Vec<_> = (0..found.len())
            .filter(|&at| places[at].is_none())
            .map(|at| (at, found[at]))
            .collect();
        if wanted.transposed {
            loose.reverse();
        }
        let free: Vec<_> = (0..wanted.axes.len())
            .filter(|&axis| !places.contains(&Some(axis)))
            .collect();
        pair(&loose, &free, &takes)?
            .into_iter()
            .for_each(|(at, axis)| places[at] = Some(axis));
        let size = |axis| {
            places
                .iter()
                .position(|&place| place == Some(axis))
                .map_or(1, |at| found[at])
        };
        Some(Fit {
            shape: (0..wanted.axes.len()).map(size).collect(),
            found: found.to_vec(),
            places,
        })
    }

    /// Fills `target`, which has the wanted axes, from an array in memory.
    pub fn copy<From: Real, T: Real>(
        &self,
        values: ArrayViewD<From>,
        target: &mut dyn Target<T>,
    ) -> io::Result<()> {
        self.fill(target, &mut |target| {
            for_each_box(target, &self.found, |origin, mut out| {
                let own =
                    |axis: usize| Slice::from(origin[axis]..origin[axis] + out.len_of(Axis(axis)));
                let values = values.slice_each_axis(|axis| own(axis.axis.0));
                out.zip_mut_with(&values, |out, value| *out = T::round_from(value.widen()));
                Ok(())
            })
        })
    }

    /// Lets `read` see `target` with the array's own axes.
    pub(crate) fn fill<T: Real>(
        &self,
        target: &mut dyn Target<T>,
        read: &mut dyn FnMut(&mut dyn Target<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        let origin = target.origin();
        if target.item(0).is_empty() {
            return Ok(());
        }
        if origin.len() == self.shape.len() {
            return read(&mut Arranged {
                inner: target,
                origin,
                places: self.places.clone(),
            });
        }
        if let [Some(0), others @ ..] = &self.places[..] {
            let places = others
                .iter()
                .map(|place| place.map(|axis| axis - 1))
                .collect();
            return read(&mut Arranged {
                inner: target,
                origin,
                places,
            });
        }
        through_copy(target, self.shape[0], |origin, mut all| {
            read(&mut Arranged {
                inner: &mut all,
                origin: origin.to_vec(),
                places: self.places.clone(),
            })
        })
    }
}

/// Pairs axes, each with its size, with `free` ones in order. Either side may leave out an axis of size 1.
fn pair(
    loose: &[(usize, usize)],
    free: &[usize],
    takes: &dyn Fn(usize, usize) -> bool,
) -> Option<Vec<(usize, usize)>> {
    if loose.is_empty() && free.is_empty() {
        return Some(Vec::new());
    }
    let both = loose
        .first()
        .zip(free.first())
        .filter(|&(&(_, size), &axis)| takes(axis, size));
    both.and_then(|(&(at, _), &axis)| {
        Some([vec![(at, axis)], pair(&loose[1..], &free[1..], takes)?].concat())
    })
    .or_else(|| {
        loose
            .first()
            .filter(|(_, size)| *size == 1)
            .and_then(|_| pair(&loose[1..], free, takes))
    })
    .or_else(|| {
        free.first()
            .filter(|&&axis| takes(axis, 1))
            .and_then(|_| pair(loose, &free[1..], takes))
    })
}

/// A target with its axes in other `places`.
struct Arranged<'a, T> {
    inner: &'a mut dyn Target<T>,
    origin: Vec<usize>,
    places: Vec<Option<usize>>,
}

impl<T> Target<T> for Arranged<'_, T> {
    fn origin(&self) -> Vec<usize> {
        self.places
            .iter()
            .map(|place| place.map_or(0, |axis| self.origin[axis]))
            .collect()
    }

    fn item(&mut self, at: usize) -> ArrayViewMutD<'_, T> {
        let missing = (0..self.origin.len()).filter(|&axis| !self.places.contains(&Some(axis)));
        let order: Vec<usize> = missing
            .clone()
            .chain(self.places.iter().flatten().copied())
            .collect();
        let mut view = self.inner.item(at).permuted_axes(order);
        missing.for_each(|_| view.index_axis_inplace(Axis(0), 0));
        (0..self.places.len())
            .filter(|&at| self.places[at].is_none())
            .for_each(|at| view.insert_axis_inplace(Axis(at)));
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
