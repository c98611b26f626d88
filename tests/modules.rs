//! No two modules of a crate import each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, ItemMod, ItemUse, UseTree, Visibility};

const CRATES: [&str; 7] = [".", "grammar", "compiler", "files", "runtime", "bindings/c", "bindings/python"];

/// From the crate's root.
type Name = Vec<String>;

/// What one file says outside its tests. Paths are as written.
#[derive(Default)]
struct File {
    paths: Vec<Name>,
    /// For each name that a `use` brings in, its path.
    imports: BTreeMap<String, Name>,
}

impl File {
    fn add(&mut self, mut path: Name, tree: &UseTree, is_used_here: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                return self.add([path, vec![step.ident.to_string()]].concat(), &step.tree, is_used_here);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add(path.clone(), tree, is_used_here));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(name) => (&name.ident, &name.rename),
        };
        path.push(last.to_string());
        self.paths.extend(is_used_here.then(|| path.clone()));
        self.imports.insert(alias.to_string(), path);
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add(Vec::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    // An inline module is tests, or too small to matter.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
    fn visit_visibility(&mut self, _: &Visibility) {}
    fn visit_attribute(&mut self, _: &Attribute) {}
}

fn read(folder: &Path, module: &[String], files: &mut BTreeMap<Name, File>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let name = if stem == "mod" || stem == "lib" {
            module.to_vec()
        } else {
            [module, std::slice::from_ref(&stem)].concat()
        };
        if path.is_dir() {
            read(&path, &name, files);
        } else if path.extension() == Some("rs".as_ref()) && stem != "tests" {
            files.entry(name).or_default().visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
        }
    }
}

/// The module that defines what `path` names in `module`, past any re-exports. It is `module` for another crate's.
fn definer(files: &BTreeMap<Name, File>, module: &[String], path: &[String]) -> Name {
    let Some((first, rest)) = path.split_first() else { return module.to_vec() };
    let child = [module, std::slice::from_ref(first)].concat();
    match (first.as_str(), files[module].imports.get(first)) {
        ("crate", _) => definer(files, &[], rest),
        // The command line names the library as any other user does.
        ("stencilc", _) if module.first().is_some_and(|top| top == "cli") => definer(files, &[], rest),
        ("super", _) => definer(files, &module[..module.len() - 1], rest),
        ("self", _) => definer(files, module, rest),
        _ if files.contains_key(&child) && !rest.is_empty() => definer(files, &child, rest),
        (_, Some(import)) if import[0] != *first => definer(files, module, &[import, rest].concat()),
        _ if files.contains_key(&child) => child,
        _ => module.to_vec(),
    }
}

fn cycles(root: &Path) -> BTreeSet<Vec<String>> {
    let mut files = BTreeMap::new();
    read(&root.join("src"), &[], &mut files);
    let mut uses: BTreeMap<&[String], BTreeSet<Name>> = files.keys().map(|name| (&name[..], BTreeSet::new())).collect();
    for (name, file) in &files {
        for used in file.paths.iter().filter(|path| path.len() > 1).map(|path| definer(&files, name, path)) {
            // A folder uses what any file in it does.
            let depth = 1 + name.iter().zip(&used).take_while(|(a, b)| a == b).count();
            uses.get_mut(&name[..depth.min(name.len())]).unwrap().insert(used[..depth.min(used.len())].to_vec());
        }
    }
    let reach = |from: &Name| {
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(&uses[&from[..]]));
        while let Some(next) = open.pop() {
            if seen.insert(next) {
                open.extend(&uses[&next[..]]);
            }
        }
        seen
    };
    let reached: BTreeMap<_, _> = files.keys().map(|name| (name, reach(name))).collect();
    let cycle = |name: &Name| -> Vec<String> {
        reached[name].iter().filter(|other| reached[*other].contains(name)).map(|other| other.join("::")).collect()
    };
    files.keys().map(cycle).filter(|cycle| cycle.len() > 1).collect()
}

#[test]
#[ignore = "some cycles are left"]
fn imports_point_one_way() {
    let found = CRATES.map(|folder| (folder, cycles(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))));
    let found: Vec<_> = found.iter().filter(|(_, cycles)| !cycles.is_empty()).collect();
    assert!(found.is_empty(), "{found:?}");
}
