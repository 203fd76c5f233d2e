//! Which module may import which, as docs/architecture.md sets out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each module, the modules that it may import, and the libraries that it must not know.
const LAYERS: [(&str, &str, &str); 20] = [
    ("error", "", "sled tonic tokio prost fearless_simd"),
    ("kernel", "", "sled tonic tokio prost"),
    ("data", "error kernel", PURE),
    ("features", "error kernel data", PURE),
    ("model", "error kernel data features", PURE),
    ("metrics", "error data model", PURE),
    ("train", "error kernel data features model metrics", PURE),
    ("search", "error kernel data features model metrics train", PURE),
    ("live", "error kernel data features model train", PURE),
    (
        "store",
        "error data features model metrics train search live",
        "tonic tokio prost fearless_simd",
    ),
    (
        "service",
        "error data features model metrics train search live store",
        "sled tonic prost fearless_simd",
    ),
    ("proto", "error data features model metrics train search live service", "sled fearless_simd"),
    ("grpc", "error data service proto", "sled fearless_simd"),
    ("server", "error data service grpc", "sled fearless_simd"),
    ("client", "data proto", "sled fearless_simd"),
    ("terminal", "error proto", "sled fearless_simd"),
    ("files", "error data proto client terminal", "sled fearless_simd"),
    ("report", "error data proto client terminal files", "sled fearless_simd"),
    ("cli", "error data proto server client terminal files report", "sled fearless_simd"),
    (
        "fuzzing",
        "error kernel data features model metrics live store proto files",
        "sled fearless_simd",
    ),
];

/// What arithmetic has no use for, or reaches only through `kernel`.
const PURE: &str = "sled tonic tokio prost fearless_simd";

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn each_module_imports_only_what_its_layer_allows() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files(source.clone()) {
        let relative = file.strip_prefix(&source).unwrap();
        let module = Path::new(relative.iter().next().unwrap()).file_stem().unwrap();
        if module == "lib" || module == "main" {
            continue;
        }
        let (name, allowed, unknown) =
            LAYERS.into_iter().find(|layer| module == layer.0).expect("a module has no layer");
        let text = fs::read_to_string(&file).unwrap();
        for path in text.split("crate::").skip(1) {
            let imported = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(
                imported == name
                    || allowed.split(' ').any(|module| module == imported && !module.is_empty()),
                "{relative:?} imports {imported:?}"
            );
        }
        assert!(
            !text.contains("super::super"),
            "{relative:?} should name what it imports from the crate's root"
        );
        for library in unknown.split(' ') {
            assert!(!text.contains(&format!("{library}::")), "{relative:?} uses {library}");
        }
    }
}

/// The words of some code, without its comments.
fn words(code: &str) -> impl Iterator<Item = &str> {
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| !word.is_empty())
}

/// The name that follows `prefix` in each path, or each of those in the braces that follow it.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for path in code.split(prefix).skip(1) {
        match path.strip_prefix('{') {
            Some(list) => names.extend(words(list.split(';').next().unwrap())),
            None => names.extend(words(path).next()),
        }
    }
    names
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

/// Which of a folder's files and folders each of them imports.
fn imports(folder: &Path, module_path: &str) -> BTreeMap<String, BTreeSet<String>> {
    let parts: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let mut owners: BTreeMap<_, _> = parts.iter().map(|part| (stem(part), stem(part))).collect();
    let root = fs::read_to_string(folder.join("mod.rs")).unwrap();
    let mut root_code = String::new();
    for statement in root.split_inclusive(";\n") {
        match words(statement).filter(|&word| word != "crate").collect::<Vec<_>>()[..] {
            ["pub", "use", part, ref names @ ..] if owners.contains_key(part) => {
                assert!(!statement.contains('*'), "{folder:?} should name what it exports");
                owners.extend(names.iter().map(|&name| (name.into(), part.into())));
            }
            ["mod", _] | ["pub", "mod", _] => {}
            _ => root_code += statement,
        }
    }

    let mut imports = BTreeMap::new();
    for part in &parts {
        let mut imported = BTreeSet::new();
        for file in files(part.clone()) {
            let code = fs::read_to_string(&file).unwrap();
            let mut names = names_after(&code, module_path);
            if file == folder.join("mod.rs") {
                let is_type = |word: &&str| word.starts_with(char::is_uppercase);
                let is_path = |word: &&str| root_code.contains(&format!("{word}::"));
                names = words(&root_code).filter(|word| is_type(word) || is_path(word)).collect();
            } else if file == *part || file == part.join("mod.rs") {
                names.extend(names_after(&code, "super::"));
            }
            for name in names {
                let is_in_root = || words(&root_code).any(|word| word == name);
                imported.extend(owners.get(name).cloned().or(is_in_root().then(|| "mod".into())));
            }
        }
        imported.remove(&stem(part));
        imports.insert(stem(part), imported);
    }
    imports
}

#[test]
fn no_files_of_a_module_import_each_other_in_a_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut circles = Vec::new();
    for root in files(source.clone()).iter().filter(|file| file.ends_with("mod.rs")) {
        let folder = root.parent().unwrap();
        let module = folder.strip_prefix(&source).unwrap().to_str().unwrap().replace('/', "::");
        let mut left = imports(folder, &format!("crate::{module}::"));
        // Only a circle has no file that imports none of the rest, or that none of them imports.
        loop {
            let before = left.clone();
            left.retain(|name, imported| {
                imported.retain(|other| before.contains_key(other));
                !imported.is_empty() && before.values().any(|others| others.contains(name))
            });
            if left == before {
                break;
            }
        }
        if !left.is_empty() {
            circles.push(format!("{module}: {left:?}"));
        }
    }
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}
