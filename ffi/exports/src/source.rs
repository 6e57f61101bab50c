//! Reads the definitions out of the source.

use std::fs;
use std::path::Path;

use quote::ToTokens;
use syn::{Attribute, Expr, FnArg, Item, ItemFn, Lit, ReturnType};

use crate::forms::{Definition, Function};

/// A module that defines C functions.
pub struct Module {
    /// Its path in the crate.
    pub path: String,
    /// The first sentence of its documentation.
    pub summary: String,
    /// Those functions.
    pub functions: Vec<Function>,
}

/// Every such module of the crate in `folder`, each before its children.
pub fn modules(folder: &Path) -> Vec<Module> {
    visit(&folder.join("lib.rs"), "crate".into())
}

fn visit(file: &Path, path: String) -> Vec<Module> {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let source = syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let (mut functions, mut modules) = (Vec::new(), Vec::new());
    for item in &source.items {
        match item {
            Item::Fn(item) if item.sig.ident.to_string().starts_with("MPI") && item.sig.abi.is_none() => {
                functions.extend(definition(item).forms());
            }
            Item::Mod(child) if child.content.is_none() => {
                let stem = file.with_file_name(child.ident.to_string());
                let file = if stem.is_dir() { stem.join("mod.rs") } else { stem.with_extension("rs") };
                modules.extend(visit(&file, format!("{path}::{}", child.ident)));
            }
            _ => {}
        }
    }
    if !functions.is_empty() {
        modules.insert(0, Module { path, summary: first_sentence(&source.attrs), functions });
    }
    modules
}

fn first_sentence(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    };
    let text = attributes.iter().filter_map(line).collect::<String>() + " ";
    text.split(". ").next().unwrap_or_default().trim().to_owned()
}

fn definition(ItemFn { attrs, sig, .. }: &ItemFn) -> Definition {
    let ReturnType::Type(_, output) = &sig.output else { panic!("{} must return something", sig.ident) };
    let aliases =
        attrs.iter().map(compact).filter(|text| text.starts_with("#[doc(alias")).collect::<String>();
    let parameter = |input: &FnArg| compact(input).trim_start_matches('_').replacen(':', ": ", 1);
    Definition {
        name: sig.ident.to_string(),
        path: sig.ident.to_string(),
        aliases: aliases.split('"').skip(1).step_by(2).map(String::from).collect(),
        generics: sig.generics.type_params().map(compact).collect(),
        parameters: sig.inputs.iter().map(parameter).collect(),
        output: compact(output),
    }
}

/// The tokens, with a space only after a keyword.
fn compact(tokens: &impl ToTokens) -> String {
    let spaced = tokens.to_token_stream().to_string();
    let gap = |word| if ["const", "mut", "impl"].contains(&word) { " " } else { "" };
    spaced.split(' ').flat_map(|word| [word, gap(word)]).collect()
}
