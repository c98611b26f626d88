//! The items of lists. A list never changes, so any number of values can share it.

use super::terms::TermGraph;
use super::value::Value;

struct List {
    items: Box<[Value]>,
    /// Whether all its items are, at any depth.
    is_constant: bool,
}

/// By the index in `Value::List`.
#[derive(Default)]
pub struct Lists(Vec<List>);

impl Lists {
    pub fn add(&mut self, items: Vec<Value>) -> Value {
        let index = self.0.len() as u32;
        let is_constant = items.iter().all(|&item| self.is_constant(item));
        self.0.push(List {
            items: items.into(),
            is_constant,
        });
        Value::List {
            index,
            is_held: false,
        }
    }

    pub fn is_constant(&self, value: Value) -> bool {
        match value {
            Value::Number(_) | Value::Truth(_) => true,
            Value::Varying(_) | Value::Callee(_) => false,
            Value::Complex { is_constant, .. } => is_constant,
            Value::List { index, .. } => self.0[index as usize].is_constant,
        }
    }

    /// `None` if `value` is no list. They are for looking at: an item to compute with comes from `item`.
    pub fn items(&self, value: Value) -> Option<&[Value]> {
        match value {
            Value::List { index, .. } => Some(&self.0[index as usize].items),
            _ => None,
        }
    }

    pub fn length(&self, value: Value) -> Option<usize> {
        self.items(value).map(<[Value]>::len)
    }

    /// An item of a list. A value that is no list stands for every item.
    pub fn item(&self, terms: &mut TermGraph, value: Value, position: usize) -> Value {
        let Value::List { index, is_held } = value else {
            return value;
        };
        let item = self.0[index as usize].items[position];
        if is_held { terms.hold(item) } else { item }
    }

    /// The first item at the greatest depth, or `value` itself if it has no items.
    pub fn first_item(&self, mut value: Value) -> Value {
        while let Some([first, ..]) = self.items(value) {
            value = *first;
        }
        value
    }
}
