//! The modules of this crate form layers, so that none imports another in a circle.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. A module may use only those before it.
const LAYERS: [&str; 11] = [
    "errors",
    "convert",
    "report",
    "admission",
    "replica",
    "backup",
    "auth",
    "leader",
    "services",
    "monitoring",
    "server",
];

fn files_in(path: &Path) -> Vec<PathBuf> {
    match path.is_dir() {
        true => {
            fs::read_dir(path).unwrap().flat_map(|entry| files_in(&entry.unwrap().path())).collect()
        }
        false => vec![path.into()],
    }
}

/// The first name of each path after `crate::`, in the forms `crate::a::b` and `crate::{a, b}`.
fn used_by(source: &str) -> Vec<String> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n");
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let name =
        |path: &str| path.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    paths.map(name).filter(|name: &String| !name.is_empty()).collect()
}

#[test]
fn each_module_uses_only_those_below_it() {
    assert_eq!(used_by("use crate::{a, b::C};\n// crate::d\ncrate::e::f()"), ["a", "b", "e"]);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files_in(&source).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        let own =
            LAYERS.iter().position(|layer| *layer == module).expect("each module has a layer");
        for used in used_by(&fs::read_to_string(&file).unwrap()) {
            assert!(LAYERS[..=own].contains(&&*used), "{} uses {used}", file.display());
        }
    }
}
