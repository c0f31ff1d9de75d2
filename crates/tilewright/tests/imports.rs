//! Imports point one way, through the layers that `docs/architecture.md` lists.

use std::path::{Path, PathBuf};

/// A file may name only its own layer and those before it.
const LAYERS: [&str; 16] = [
    "core",
    "engine/primitives",
    "engine/complex_product",
    "engine/cpu",
    "engine/cuda/runtime",
    "engine/cuda/kernels",
    "engine/cuda",
    "engine/transfer",
    "engine/out_of_core",
    "exec",
    "linalg",
    "window",
    "grid",
    "interop",
    "instances",
    "internal",
];

fn rank(path: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| path.starts_with(layer))
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The paths that a `use` tree or a plain path at the start of `text` names, and the text after it.
fn paths<'t>(prefix: &str, text: &'t str) -> (Vec<String>, &'t str) {
    let (name, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').unwrap_or(text.len()));
    let path = format!("{prefix}{}", name.replace("::", "/"));
    let Some(mut rest) = rest.strip_prefix('{').filter(|_| name.is_empty() || name.ends_with("::")) else {
        return (vec![path], rest);
    };
    let mut all = Vec::new();
    loop {
        let (more, after) = paths(&path, rest.trim_start());
        all.extend(more.into_iter().filter(|each| *each != path));
        let end = after.find([',', '}']).unwrap();
        rest = &after[end + 1..];
        if after[end..].starts_with('}') {
            return (all, rest);
        }
    }
}

fn named_after(start: &str, text: &str) -> Vec<String> {
    text.match_indices(start).flat_map(|(place, _)| paths("", &text[place + start.len()..]).0).collect()
}

/// A file's code, without its comments and its tests.
fn code(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[test]
fn imports_point_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let exports = named_after("pub use self::", &code(&root.join("lib.rs")));
    let (mut checked, mut faults) = (0, Vec::new());
    for file in sources(&root).into_iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
        let Some(own) = rank(&name) else {
            assert!(["lib.rs", "engine/mod.rs"].contains(&&*name), "{name} is in no layer");
            continue;
        };
        let module: Vec<_> = name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
        let relative = named_after("super::", &code(&file)).into_iter().map(|path| {
            let levels = 1 + path.matches("super/").count();
            [&module[..module.len().saturating_sub(levels)], &[&*path.replace("super/", "")]].concat().join("/")
        });
        for path in named_after("crate::", &code(&file).replace("$crate::internal", "")).into_iter().chain(relative) {
            let first = path.split('/').next().unwrap();
            let path = exports.iter().find(|export| export.ends_with(&format!("/{first}"))).unwrap_or(&path);
            checked += 1;
            // Algorithms know no engine but by its primitives.
            let names_an_engine = ["linalg", "window", "grid"].contains(&module[0])
                && path.starts_with("engine")
                && rank(path) != Some(1);
            if rank(path) > Some(own) || names_an_engine {
                faults.push(format!("{name} names {path}"));
            }
        }
    }
    assert!(checked > 500 && faults.is_empty(), "{checked} paths: {faults:#?}");
}
