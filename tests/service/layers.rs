//! Which module may import which, as docs/architecture.md sets out.

use std::fs;
use std::path::{Path, PathBuf};

/// Each module, the modules that it may import, and the libraries that it must not know.
const LAYERS: [(&str, &str, &str); 13] = [
    ("error", "", "sled tonic tokio prost fearless_simd"),
    ("kernel", "", "sled tonic tokio prost"),
    ("data", "error kernel", "sled tonic tokio prost fearless_simd"),
    ("features", "error kernel data", "sled tonic tokio prost fearless_simd"),
    ("learn", "error kernel data features", "sled tonic tokio prost fearless_simd"),
    ("store", "error data features learn", "tonic tokio prost fearless_simd"),
    ("service", "error data features learn store", "sled tonic prost fearless_simd"),
    ("proto", "error data features learn service", "sled fearless_simd"),
    ("grpc", "error data service proto", "sled fearless_simd"),
    ("server", "error data service grpc", "sled fearless_simd"),
    ("client", "data proto", "sled fearless_simd"),
    ("cli", "error data proto server client", "sled fearless_simd"),
    ("fuzzing", "error data features learn store proto cli", "sled fearless_simd"),
];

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
