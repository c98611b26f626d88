//! Where the parts of a step stand in its text. Only reports use this, so any of it may be missing.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::graph::NodeId;

/// A label lists no more names than this.
const MOST_NAMES: usize = 6;

/// A name in the program's words, and its line.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub name: Arc<str>,
    pub line: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// Of each statement.
    pub lines: Vec<usize>,
    /// The `let` or the call that gave a node.
    pub nodes: FxHashMap<NodeId, Origin>,
}

impl Origins {
    /// Follows the nodes into another graph. Of several that become one, the first keeps its name.
    pub fn move_nodes(&mut self, moved: impl Fn(NodeId) -> Option<NodeId>) {
        let mut old: Vec<_> = self.nodes.drain().collect();
        // The first is inserted last.
        old.sort_unstable_by_key(|&(id, _)| std::cmp::Reverse(id));
        for (id, origin) in old {
            if let Some(new_id) = moved(id) {
                self.nodes.insert(new_id, origin);
            }
        }
    }
}

/// `f` for `f[3]`.
fn without_subscript(name: &str) -> &str {
    name.split_once('[').map_or(name, |(list, _)| list)
}

impl Origin {
    /// As in `u, r (lines 5, 6)`. The items of a list go by its name.
    pub fn label<'a>(origins: impl IntoIterator<Item = &'a Origin>) -> String {
        let mut names: Vec<&str> = Vec::new();
        let mut lines: Vec<usize> = Vec::new();
        for Origin { name, line } in origins {
            let list = without_subscript(name);
            match names
                .iter_mut()
                .find(|known| without_subscript(known) == list)
            {
                // A second item of the list.
                Some(known) if **known != **name => *known = list,
                Some(_) => {}
                None => names.push(name),
            }
            lines.extend(line);
        }
        lines.sort_unstable();
        lines.dedup();
        let more = names.split_off(names.len().min(MOST_NAMES)).len();
        let mut names = names.join(", ");
        if more > 0 {
            names += &format!(" and {more} more");
        }
        match lines[..] {
            [] => names,
            [line] => format!("{names} (line {line})"),
            [first, last] => format!("{names} (lines {first}, {last})"),
            [first, .., last] => format!("{names} (lines {first} to {last})"),
        }
    }
}
