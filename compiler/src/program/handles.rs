//! The names of fields, scalars and point sets.
//!
//! Each indexes a vector or a slice directly, so a list with an entry for each field needs no type of its own.

use std::fmt;
use std::ops::{Index, IndexMut, Range};

use cranelift_entity::{EntityRef, entity_impl};

/// An index into `Program::fields`, and past those into `Program::locals`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldId(u32);

/// An index into `Program::scalars`. Larger numbers are locals.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScalarId(u32);

/// An index into `Program::point_sets`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PointSetId(u32);

macro_rules! handle_impl {
    ($handle:ident) => {
        entity_impl!($handle);
        handle_impl!($handle indexes Vec<T>);
        handle_impl!($handle indexes [T]);

        impl $handle {
            /// The first `count` handles.
            pub fn first(count: usize) -> IdRange<$handle> {
                IdRange::new($handle::new(0), count)
            }

            /// Each entry of a list with its handle.
            pub fn enumerate<T>(list: &[T]) -> impl DoubleEndedIterator<Item = ($handle, &T)> {
                $handle::first(list.len()).zip(list)
            }
        }

        impl fmt::Debug for $handle {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
    ($handle:ident indexes $list:ty) => {
        impl<T> Index<$handle> for $list {
            type Output = T;

            #[inline]
            fn index(&self, handle: $handle) -> &T {
                &self[handle.index()]
            }
        }

        impl<T> IndexMut<$handle> for $list {
            #[inline]
            fn index_mut(&mut self, handle: $handle) -> &mut T {
                &mut self[handle.index()]
            }
        }
    };
}

handle_impl!(FieldId);
handle_impl!(ScalarId);
handle_impl!(PointSetId);

impl FieldId {
    /// The item at a position of the list that starts with this field.
    pub fn item(self, position: usize) -> FieldId {
        FieldId::new(self.index() + position)
    }
}

/// Consecutive handles. A `Range` of them could not be iterated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdRange<Id> {
    pub start: Id,
    /// One past the last.
    pub end: Id,
}

impl<Id: EntityRef> IdRange<Id> {
    pub fn new(start: Id, count: usize) -> Self {
        let end = Id::new(start.index() + count);
        IdRange { start, end }
    }

    pub fn single(id: Id) -> Self {
        IdRange::new(id, 1)
    }

    pub fn indices(&self) -> Range<usize> {
        self.start.index()..self.end.index()
    }

    pub fn contains(&self, id: &Id) -> bool {
        self.indices().contains(&id.index())
    }
}

impl<Id: EntityRef> Iterator for IdRange<Id> {
    type Item = Id;

    fn next(&mut self) -> Option<Id> {
        let first = self.indices().next()?;
        self.start = Id::new(first + 1);
        Some(Id::new(first))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices().size_hint()
    }
}

impl<Id: EntityRef> DoubleEndedIterator for IdRange<Id> {
    fn next_back(&mut self) -> Option<Id> {
        self.end = Id::new(self.indices().next_back()?);
        Some(self.end)
    }
}

impl<Id: EntityRef> ExactSizeIterator for IdRange<Id> {}
