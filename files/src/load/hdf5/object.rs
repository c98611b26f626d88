//! Finds groups and datasets, through soft and external links.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::Arc;

use hdf5_reader::Dataset;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::link::{LinkMessage, LinkTarget};

use super::container::{Container, unreadable};
use super::links::links;
use crate::refusal::invalid;

/// A path leads through at most so many soft and external links, as in the HDF5 library.
const MOST_LINKS: usize = 16;

#[derive(Clone)]
pub struct Object {
    pub container: Arc<Container>,
    /// Within the container, through hard links only.
    pub path: String,
    /// Of its header.
    pub address: u64,
}

#[derive(PartialEq)]
pub enum ObjectKind {
    Group,
    Dataset,
    NamedType,
}

/// A dataset, or something that may be one and cannot be opened.
pub struct Entry {
    /// As a user names it, such as `model/speed`.
    pub path: String,
    pub object: io::Result<Object>,
}

impl Object {
    pub fn root(container: &Arc<Container>) -> io::Result<Object> {
        let address = container.hdf5.root_group().map_err(unreadable)?.address();
        Ok(Object {
            container: container.clone(),
            path: String::new(),
            address,
        })
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn kind(&self) -> io::Result<ObjectKind> {
        for message in &self
            .container
            .hdf5
            .get_or_parse_header(self.address)
            .map_err(unreadable)?
            .messages
        {
            match message {
                HdfMessage::SymbolTable(_) | HdfMessage::LinkInfo(_) | HdfMessage::Link(_) => {
                    return Ok(ObjectKind::Group);
                }
                HdfMessage::Dataspace(_) | HdfMessage::DataLayout(_) => {
                    return Ok(ObjectKind::Dataset);
                }
                _ => {}
            }
        }
        Ok(ObjectKind::NamedType)
    }

    pub fn dataset(&self) -> io::Result<Dataset> {
        self.container.hdf5.dataset(&self.path).map_err(unreadable)
    }

    /// What `path` leads to from this group. It is `None` if a name is missing, and an error if a link is broken.
    pub fn find(&self, path: &str) -> io::Result<Option<Object>> {
        self.walk(path, &mut 0)
    }

    fn walk(&self, path: &str, links_followed: &mut usize) -> io::Result<Option<Object>> {
        let mut object = if path.starts_with('/') {
            Object::root(&self.container)?
        } else {
            self.clone()
        };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let links = links(&object.container, object.address).map_err(unreadable)?;
            let Some(link) = links.iter().find(|link| link.name == name) else {
                return Ok(None);
            };
            object = object.follow(link, links_followed)?;
        }
        Ok(Some(object))
    }

    fn follow(&self, link: &LinkMessage, links_followed: &mut usize) -> io::Result<Object> {
        let (start, path, destination) = match &link.target {
            LinkTarget::Hard { address } => {
                let path = format!("{}/{}", self.path, link.name);
                return Ok(Object {
                    container: self.container.clone(),
                    path,
                    address: *address,
                });
            }
            LinkTarget::Soft { path } => (Ok(self.clone()), path, path.clone()),
            LinkTarget::External { filename, path } => {
                let root = self
                    .container
                    .open_linked(filename)
                    .and_then(|other| Object::root(&other));
                (root, path, format!("{filename}:{path}"))
            }
        };
        *links_followed += 1;
        if *links_followed > MOST_LINKS {
            return Err(invalid("its links lead in a circle"));
        }
        let broken = |cause: &str| {
            invalid(format!(
                "`{}` is a link to `{}`, but {cause}",
                link.name.escape_debug(),
                destination.escape_debug()
            ))
        };
        let start = start.map_err(|cause| broken(&cause.to_string()))?;
        start
            .walk(path, links_followed)?
            .ok_or_else(|| broken("nothing has that name"))
    }

    /// All datasets in and below this group, in the order of their paths. A group with several names counts once.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut seen = HashSet::new();
        let mut groups = VecDeque::from([(String::new(), self.clone())]);
        while let Some((prefix, group)) = groups.pop_front() {
            let file = &group.container.path;
            if !seen.insert((file.canonicalize().unwrap_or(file.clone()), group.address)) {
                continue;
            }
            for link in links(&group.container, group.address).map_err(unreadable)? {
                let path = format!("{prefix}{}", link.name);
                match group
                    .follow(&link, &mut 0)
                    .and_then(|object| Ok((object.kind()?, object)))
                {
                    // A group is listed under its own name rather than that of a soft link to it.
                    Ok((ObjectKind::Group, inner))
                        if matches!(link.target, LinkTarget::Hard { .. }) =>
                    {
                        groups.push_front((path + "/", inner));
                    }
                    Ok((ObjectKind::Group, inner)) => groups.push_back((path + "/", inner)),
                    Ok((ObjectKind::Dataset, object)) => entries.push(Entry {
                        path,
                        object: Ok(object),
                    }),
                    Ok((ObjectKind::NamedType, _)) => {}
                    Err(cause) => entries.push(Entry {
                        path,
                        object: Err(cause),
                    }),
                }
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }
}
