//! Checks that each module of this crate uses only those below it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. Modules in one layer do not use each other either.
const LAYERS: &[&[&str]] = &[
    &["error"],
    &["datatype", "group", "neighbours", "settings", "threads"],
    &["roster"],
    &["buffer", "process"],
    &["operation", "progress", "survey"],
    &["arguments", "request"],
    &["communicator"],
    &["collective", "message"],
    &["composite", "counter", "create", "observer"],
    &["diagnosis", "dynamic", "inspect", "recovery", "tools", "window"],
    &["engine"],
    &["raw"],
    &["typed"],
];

/// Deleting these takes a change to just one file.
const OBSERVERS: [&str; 2] = ["diagnosis", "inspect"];

#[test]
fn modules_use_only_lower_layers_and_one_file_names_the_observers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut users_of_observers = BTreeSet::new();
    for path in files(&root) {
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        let user = file.split(['/', '.']).next().unwrap();
        if ["lib", "layering"].contains(&user) {
            continue;
        }
        let own = layer(user).unwrap_or_else(|| panic!("{user} is in no layer"));
        for used in modules_named(&fs::read_to_string(&path).unwrap()) {
            assert!(used == user || layer(used) < Some(own), "{file} uses {used}");
            if OBSERVERS.contains(&used) && used != user {
                users_of_observers.insert(file.clone());
            }
        }
    }
    assert_eq!(Vec::from_iter(users_of_observers), ["engine/observers.rs"]);
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// The modules that follow `crate::` or are listed in `crate::{...}`, outside comments.
fn modules_named(source: &str) -> Vec<&'static str> {
    let code: String = source.lines().filter_map(|line| line.split("//").next()).collect();
    let heads = code.split("crate::").skip(1).flat_map(|path| {
        let list = path.strip_prefix('{').and_then(|list| list.split(';').next());
        list.map_or(vec![path], |list| list.split(',').map(str::trim).collect())
    });
    let names = heads.filter_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    let known = || LAYERS.iter().copied().flatten().copied();
    names.filter_map(|name| known().find(|module| *module == name)).collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}
