//! The shape of the crate, read from its source: no file names an item of a higher layer, and no
//! files name each other's in a cycle.
//!
//! An item belongs to the file that defines it, through however many `use` lines it is reached. So
//! this covers imports and paths. It does not cover calls of methods, whose files only a type
//! checker can tell, nor tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// The crate's modules, from the bottom up.
const LAYERS: &[&str] = &[
    "error",
    "mutex",
    "library",
    "descriptor",
    "signals",
    "copy",
    "pool",
    "wide",
    "group",
    "algorithms",
    "datatype",
    "op",
    "payload",
    "buffer",
    "contents",
    "transport",
    "context",
    "engine",
    "observer",
    "runtime",
    "comm",
    "collective",
    "construct",
];

/// Names from the crate's root, or as they are written.
type Names = Vec<String>;
/// For each file, the files that it uses, each with one item that it names there.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Default)]
struct Module {
    file: String,
    defined: BTreeSet<String>,
    imports: BTreeMap<String, Names>,
    globs: Vec<Names>,
    /// The paths in its code.
    named: Vec<Names>,
    /// Its private imports, which a trait needs no other mention than.
    private: Vec<Names>,
}

struct Crate {
    modules: BTreeMap<Names, Module>,
    /// The module that defines each macro. An exported one is named at the crate's root.
    macros: BTreeMap<String, Names>,
}

fn is_test(attributes: &[syn::Attribute]) -> bool {
    let is_cfg_test = |list: &syn::MetaList| list.path.is_ident("cfg") && list.tokens.to_string() == "test";
    attributes.iter().any(|attribute| attribute.meta.require_list().is_ok_and(is_cfg_test))
}

/// Each path of a `use`, with the name that it binds: `*` for a glob.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Names)> {
    let with = |name: &syn::Ident| match name == "self" && !prefix.is_empty() {
        true => prefix.to_vec(),
        false => [prefix, &[name.to_string()]].concat(),
    };
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(name) => vec![(with(&name.ident).pop().unwrap(), with(&name.ident))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), with(&it.ident))],
        UseTree::Glob(_) => vec![("*".into(), prefix.to_vec())],
        UseTree::Group(group) => group.items.iter().flat_map(|tree| flatten(tree, prefix)).collect(),
    }
}

impl Module {
    /// A macro's tokens have no grammar, so whatever looks like a path counts as one.
    fn scan(&mut self, tokens: TokenStream) {
        let mut before = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    before.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) if before == "::" && !self.named.is_empty() => {
                    self.named.last_mut().unwrap().push(name.to_string());
                }
                TokenTree::Ident(name) if before != "." => self.named.push(vec![name.to_string()]),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
            before.clear();
        }
    }
}

impl Visit<'_> for Module {
    fn visit_path(&mut self, path: &syn::Path) {
        self.named.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.named.extend(flatten(&item.tree, &[]).into_iter().map(|(_, path)| path));
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

impl Crate {
    /// `source` gives the text of a file under `src`, if there is one.
    fn read(source: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut this = Self { modules: BTreeMap::new(), macros: BTreeMap::new() };
        this.add(&[], "lib.rs", &syn::parse_file(&source("lib.rs").unwrap()).unwrap().items, source);
        this
    }

    fn add(&mut self, path: &[String], file: &str, items: &[Item], source: &dyn Fn(&str) -> Option<String>) {
        let mut module = Module { file: file.into(), ..Module::default() };
        for item in items {
            match item {
                Item::Mod(child) if is_test(&child.attrs) => {}
                Item::Use(import) if is_test(&import.attrs) => {}
                Item::Mod(child) => {
                    let path = [path, &[child.ident.to_string()]].concat();
                    if let Some((_, items)) = &child.content {
                        self.add(&path, file, items, source);
                        continue;
                    }
                    let files = [".rs", "/mod.rs"].map(|ending| path.join("/") + ending);
                    let (file, text) = files.iter().find_map(|file| Some((file, source(file)?))).unwrap();
                    self.add(&path, file, &syn::parse_file(&text).unwrap().items, source);
                }
                Item::Use(import) => {
                    for (name, path) in flatten(&import.tree, &[]) {
                        if matches!(import.vis, syn::Visibility::Inherited) {
                            module.private.push(path.clone());
                        }
                        match name.as_str() {
                            "*" => module.globs.push(path),
                            _ => drop(module.imports.insert(name, path)),
                        }
                    }
                }
                item => {
                    if let Item::Macro(syn::ItemMacro { ident: Some(name), .. }) = item {
                        self.macros.insert(name.to_string(), path.to_vec());
                    }
                    module.defined.extend(name_of(item).map(ToString::to_string));
                    module.visit_item(item);
                }
            }
        }
        // A file with no code only declares and re-exports.
        if module.named.is_empty() {
            module.private.clear();
        }
        self.modules.insert(path.to_vec(), module);
    }

    /// The module that `path` leads to from `here`, and the item there that it goes on to, if any.
    /// `None` for a path that leaves the crate, or names something local.
    fn resolve(&self, here: &[String], path: &[String], is_start: bool) -> Option<(Names, Option<String>)> {
        let Some((name, rest)) = path.split_first() else { return Some((here.to_vec(), None)) };
        let (module, child) = (&self.modules[here], [here, std::slice::from_ref(name)].concat());
        let through = |prefix: &Names, rest: &[String]| match self.resolve(here, prefix, true)? {
            (module, None) => self.resolve(&module, rest, false),
            item => Some(item),
        };
        match name.as_str() {
            "crate" => self.resolve(&[], rest, false),
            "self" => self.resolve(here, rest, false),
            "super" => self.resolve(&here[..here.len() - 1], rest, false),
            // A function may have a module's name.
            _ if module.defined.contains(name) && rest.is_empty() => {
                Some((here.to_vec(), Some(name.clone())))
            }
            _ if self.modules.contains_key(&child) => self.resolve(&child, rest, false),
            _ if module.imports.get(name).is_some_and(|import| import[0] != *name) => {
                through(&module.imports[name], rest)
            }
            _ if here.is_empty() && self.macros.contains_key(name) => {
                Some((self.macros[name].clone(), Some(name.clone())))
            }
            // An item that a module is asked for, and neither defines nor imports, is made by a macro there.
            _ if module.defined.contains(name) || !is_start => Some((here.to_vec(), Some(name.clone()))),
            _ => None,
        }
    }

    fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (here, module) in &self.modules {
            let arrows = graph.entry(module.file.clone()).or_default();
            for glob in &module.globs {
                let is_of_module = matches!(self.resolve(here, glob, true), Some((_, None)));
                assert!(!is_of_module, "{} imports all of {glob:?}; name what it uses", module.file);
            }
            for path in module.named.iter().chain(&module.private) {
                if let Some((owner, Some(item))) = self.resolve(here, path, true)
                    && self.modules[&owner].file != module.file
                {
                    arrows.entry(self.modules[&owner].file.clone()).or_insert(item);
                }
            }
        }
        graph
    }
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(it) => Some(&it.ident),
        Item::Enum(it) => Some(&it.ident),
        Item::Fn(it) => Some(&it.sig.ident),
        Item::Static(it) => Some(&it.ident),
        Item::Struct(it) => Some(&it.ident),
        Item::Trait(it) => Some(&it.ident),
        Item::Type(it) => Some(&it.ident),
        Item::Union(it) => Some(&it.ident),
        _ => None,
    }
}

fn upward_arrows(graph: &Graph, layers: &[&str]) -> Vec<String> {
    let height = |file: &str| {
        let top = file.split(['/', '.']).next().unwrap();
        let place = layers.iter().chain(&["lib"]).position(|&layer| layer == top);
        place.unwrap_or_else(|| panic!("give the module `{top}` its place in LAYERS"))
    };
    let mut found = Vec::new();
    for (from, arrows) in graph {
        let own = height(from);
        let upward = arrows.iter().filter(|(to, _)| height(to) > own);
        found.extend(upward.map(|(to, item)| format!("{from} names `{item}` of {to}")));
    }
    found
}

/// One cycle for each arrow that closes one in a depth-first search.
fn cycles(graph: &Graph) -> Vec<String> {
    fn search<'a>(graph: &'a Graph, trail: &mut Vec<&'a str>, seen: &mut BTreeSet<&'a str>) -> Vec<String> {
        let mut found = Vec::new();
        for next in graph[*trail.last().unwrap()].keys() {
            let start = trail.iter().position(|file| file == next);
            trail.push(next);
            if let Some(start) = start {
                let step = |pair: &[&str]| format!(" → {} (`{}`)", pair[1], graph[pair[0]][pair[1]]);
                found.push(next.clone() + &trail[start..].windows(2).map(step).collect::<String>());
            } else if seen.insert(next) {
                found.extend(search(graph, trail, seen));
            }
            trail.pop();
        }
        found
    }
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    for file in graph.keys() {
        if seen.insert(file.as_str()) {
            found.extend(search(graph, &mut vec![file], &mut seen));
        }
    }
    found
}

fn of_this_crate() -> Graph {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let graph = Crate::read(&|file| std::fs::read_to_string(folder.join(file)).ok()).graph();
    assert!(graph["collective/bcast/tree.rs"].contains_key("buffer.rs"), "the source was not understood");
    graph
}

#[test]
fn no_file_names_a_higher_layer() {
    let found = upward_arrows(&of_this_crate(), LAYERS);
    assert!(found.is_empty(), "arrows run up:\n{}", found.join("\n"));
}

#[test]
fn no_files_form_a_cycle() {
    let found = cycles(&of_this_crate());
    assert!(found.is_empty(), "files form cycles:\n{}", found.join("\n"));
}

#[test]
fn arrows_and_cycles_are_found_through_re_exports_and_macros() {
    let files = BTreeMap::from([
        ("lib.rs", "mod low; mod high; pub use high::Top as Peak;"),
        ("low.rs", "pub fn f() { assert!(crate::Peak::ok()); } #[cfg(test)] mod t { use crate::high::*; }"),
        ("high/mod.rs", "mod child; mod other; pub use other::Free; pub struct Top; fn g() { child::run() }"),
        ("high/child.rs", "use super::{Free, Top}; pub fn run(_: Top, _: Free) {}"),
        ("high/other.rs", "pub struct Free;"),
    ]);
    let graph = Crate::read(&|file| files.get(file).map(ToString::to_string)).graph();
    assert_eq!(upward_arrows(&graph, &["low", "high"]), ["low.rs names `Top` of high/mod.rs"]);
    assert_eq!(cycles(&graph), ["high/child.rs → high/mod.rs (`Top`) → high/child.rs (`run`)"]);
}
