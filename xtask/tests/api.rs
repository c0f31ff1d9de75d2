//! Compares the public Rust API with its snapshot. It reads the source, since rustdoc's JSON needs a nightly compiler.

use std::collections::BTreeSet;
use std::path::Path;

use quote::ToTokens;
use syn::{Attribute, Fields, ImplItem, Item, TraitItem, Type, UseTree, Visibility};

fn items_under(folder: &Path) -> Vec<Item> {
    let items = |path: std::path::PathBuf| match path.extension() {
        Some(extension) if extension == "rs" => syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap().items,
        None if path.is_dir() => items_under(&path),
        _ => Vec::new(),
    };
    folder.read_dir().unwrap().flat_map(|entry| items(entry.unwrap().path())).collect()
}

fn names_in(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => names_in(&path.tree),
        UseTree::Name(name) => vec![name.ident.to_string()],
        UseTree::Group(group) => group.items.iter().flat_map(names_in).collect(),
        _ => panic!("export each item under its own name"),
    }
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn is_hidden(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.meta.to_token_stream().to_string() == "doc (hidden)")
}

/// Drops what a caller cannot depend on.
fn trim(attributes: &mut Vec<Attribute>) {
    attributes
        .retain(|attribute| ["derive", "non_exhaustive", "default"].iter().any(|name| attribute.path().is_ident(name)));
}

fn name_of(of: &Type) -> String {
    match of {
        Type::Path(path) => path.path.segments.last().unwrap().ident.to_string(),
        Type::Reference(reference) => name_of(&reference.elem),
        _ => String::new(),
    }
}

/// The public parts of an item. An `impl` gives one for each method, so that moving methods changes nothing.
fn public_parts(mut item: Item, exported: &BTreeSet<String>, private: &BTreeSet<String>) -> Vec<Item> {
    let is_exported =
        |visibility: &Visibility, name: &syn::Ident| is_public(visibility) && exported.contains(&name.to_string());
    match &mut item {
        Item::Struct(it) if is_exported(&it.vis, &it.ident) => {
            trim(&mut it.attrs);
            it.fields.iter_mut().for_each(|field| trim(&mut field.attrs));
            let public = it.fields.iter().filter(|field| is_public(&field.vis));
            it.fields = Fields::Named(syn::parse_quote!({ #(#public),* }));
        }
        Item::Enum(it) if is_exported(&it.vis, &it.ident) => {
            trim(&mut it.attrs);
            for variant in &mut it.variants {
                trim(&mut variant.attrs);
                variant.fields.iter_mut().for_each(|field| trim(&mut field.attrs));
            }
        }
        Item::Trait(it) if is_exported(&it.vis, &it.ident) => {
            trim(&mut it.attrs);
            it.items.retain_mut(|member| {
                let attributes = match member {
                    TraitItem::Const(member) => &mut member.attrs,
                    TraitItem::Type(member) => &mut member.attrs,
                    TraitItem::Fn(member) => {
                        member.default = None;
                        &mut member.attrs
                    }
                    _ => return true,
                };
                !is_hidden(&std::mem::take(attributes))
            });
        }
        Item::Type(it) if is_exported(&it.vis, &it.ident) => trim(&mut it.attrs),
        Item::Fn(it) if is_exported(&it.vis, &it.sig.ident) => (it.attrs, it.block.stmts) = Default::default(),
        Item::Macro(it) if it.mac.path.is_ident("named_values") => {}
        Item::Impl(it) => {
            let (members, target) = (std::mem::take(&mut it.items), name_of(&it.self_ty));
            it.attrs.clear();
            if let Some((_, path, _)) = &it.trait_ {
                let header = format!("{} {target}", path.to_token_stream());
                let words: BTreeSet<String> = header.split(' ').map(String::from).collect();
                return if !words.is_disjoint(exported) && words.is_disjoint(private) { vec![item] } else { vec![] };
            }
            let alone = |mut member| {
                match &mut member {
                    ImplItem::Fn(it) if is_public(&it.vis) && !is_hidden(&it.attrs) => {
                        (it.attrs, it.block.stmts) = Default::default()
                    }
                    ImplItem::Const(it) if is_public(&it.vis) => it.attrs.clear(),
                    _ => return None,
                }
                Some(Item::Impl(syn::ItemImpl { items: vec![member], ..it.clone() }))
            };
            return members.into_iter().filter(|_| exported.contains(&target)).filter_map(alone).collect();
        }
        _ => return vec![],
    }
    vec![item]
}

fn one_line(item: Item) -> String {
    let text = prettyplease::unparse(&syn::File { shebang: None, attrs: vec![], items: vec![item] });
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.replace("( ", "(")
        .replace("< ", "<")
        .replace(", )", ")")
        .replace(", >", ">")
        .replace(", }", " }")
        .replace(" {}", "")
        + "\n"
}

fn describe(name: &str) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../crates/{name}/src"));
    let root = syn::parse_file(&std::fs::read_to_string(source.join("lib.rs")).unwrap()).unwrap().items;
    let exports = |item: &Item| match item {
        Item::Use(it) if is_public(&it.vis) => names_in(&it.tree),
        Item::Mod(it) if is_public(&it.vis) && !is_hidden(&it.attrs) => panic!("the API has no modules"),
        _ => vec![],
    };
    let (exported, items): (BTreeSet<_>, _) = (root.iter().flat_map(exports).collect(), items_under(&source));
    let declared = |item: &Item| match item {
        Item::Struct(it) => Some(it.ident.to_string()),
        Item::Enum(it) => Some(it.ident.to_string()),
        Item::Trait(it) => Some(it.ident.to_string()),
        _ => None,
    };
    let private = items.iter().filter_map(declared).filter(|name| !exported.contains(name));
    let private = private.chain(["Sealed".into()]).collect();
    let lines = items.into_iter().flat_map(|item| public_parts(item, &exported, &private)).map(one_line);
    lines.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn the_rust_api_is_that_of_the_snapshot() {
    expect_test::expect_file!["../../api/tilewright.txt"].assert_eq(&describe("tilewright"));
    expect_test::expect_file!["../../api/tilewright-io.txt"].assert_eq(&describe("tilewright-io"));
}
