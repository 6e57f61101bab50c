//! Reads the functions out of the source.

use std::fs;
use std::path::{Path, PathBuf};

use quote::ToTokens;
use syn::{Attribute, Expr, FnArg, Item, ItemFn, Lit, ReturnType, Visibility};

/// A public module of `shrimpi-ffi`.
pub struct Module {
    /// Its path below the crate's root.
    pub path: Vec<String>,
    /// The first sentence of its documentation.
    pub summary: String,
    /// The C functions that it defines.
    pub functions: Vec<Function>,
}

/// One form of a `pub fn MPI_*`.
#[derive(Clone)]
pub struct Function {
    /// Its name in C.
    pub name: String,
    /// Its name in Rust, which its forms share.
    pub definition: String,
    /// Whether it is the `_c` form of a definition that has two.
    pub large: bool,
    /// Its type arguments.
    pub generics: Vec<String>,
    /// Its parameters.
    pub parameters: Vec<Parameter>,
    /// The Rust type of its result, or `None` for `Result<()>`, which C sees as an error code.
    pub output: Option<String>,
    /// For a collective, a send or an access to a file, the path of the function that takes what the definition returns.
    pub driver: Option<String>,
}

/// A parameter of a [`Function`].
#[derive(Clone)]
pub struct Parameter {
    /// Its name, without any leading underscore.
    pub name: String,
    /// Its Rust type, such as `Out<MPI_Comm<A>>`.
    pub rust_type: String,
}

/// The folder of `shrimpi-ffi`.
pub fn ffi_folder() -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    std::env::var_os("DEP_SHRIMPI_FFI_FOLDER").map_or_else(beside, PathBuf::from)
}

/// Every public module, each before its children.
pub fn modules() -> Vec<Module> {
    let mut modules = Vec::new();
    visit(&ffi_folder().join("src/lib.rs"), &[], &mut modules);
    modules
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()))
}

fn visit(file: &Path, path: &[String], modules: &mut Vec<Module>) {
    let source = syn::parse_file(&read(file)).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let functions = source.items.iter().flat_map(|item| match item {
        Item::Fn(item) if is_public(&item.vis) && item.sig.ident.to_string().starts_with("MPI_") => {
            forms(item)
        }
        _ => Vec::new(),
    });
    let summary = first_sentence(&source.attrs);
    modules.push(Module { path: path.to_vec(), summary, functions: functions.collect() });

    for item in &source.items {
        if let Item::Mod(child) = item
            && child.content.is_none()
            && is_public(&child.vis)
        {
            let path = [path, &[child.ident.to_string()]].concat();
            let stem = ffi_folder().join("src").join(path.join("/"));
            let file = Some(stem.with_extension("rs")).filter(|file| file.exists());
            visit(&file.unwrap_or(stem.join("mod.rs")), &path, modules);
        }
    }
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn first_sentence(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    };
    let text = attributes.iter().filter_map(line).collect::<String>() + " ";
    text.split(". ").next().unwrap_or_default().trim().to_owned()
}

/// The C functions that a definition stands for: itself, with a `_c` form if any of its types
/// depends on the form, or one for each kind of handle or way of access, or the three of a collective or a send.
fn forms(item: &ItemFn) -> Vec<Function> {
    let definition = item.sig.ident.to_string();
    let generics: Vec<_> = item.sig.generics.type_params().map(|param| param.ident.to_string()).collect();
    let parameter = |input: &FnArg| match input {
        FnArg::Typed(typed) => Parameter {
            name: compact(&typed.pat).trim_start_matches("mut ").trim_start_matches('_').to_owned(),
            rust_type: compact(&typed.ty),
        },
        FnArg::Receiver(_) => unreachable!("a free function has no receiver"),
    };
    let parameters: Vec<_> = item.sig.inputs.iter().map(parameter).collect();
    let output = match &item.sig.output {
        ReturnType::Type(_, output) => Some(compact(output)).filter(|output| output != "Result<()>"),
        ReturnType::Default => panic!("{definition} must return something"),
    };
    let has_large_form = generics.iter().any(|name| name == "C")
        || parameters.iter().any(|parameter| parameter.rust_type.contains("AintOrCount"));
    let form = |large| Function {
        name: format!("{definition}{}", if large { "_c" } else { "" }),
        definition: definition.clone(),
        large,
        generics: generics.clone(),
        parameters: parameters.clone(),
        output: output.clone(),
        driver: None,
    };
    let widths = if has_large_form { vec![form(false), form(true)] } else { vec![form(false)] };
    if generics == ["H"] {
        HANDLES.iter().map(|&kind| instance(form(false), ("Handle", "H"), kind)).collect()
    } else if generics.iter().any(|name| name == "W") {
        let accesses = if output.is_some() { accesses(&widths) } else { widths };
        let forms = |way| accesses.iter().map(move |form| instance(form.clone(), ("access", "W"), way));
        WAYS.into_iter().flat_map(forms).collect()
    } else if let Some(family) = FAMILIES.iter().find(|family| output.as_deref() == Some(family.output)) {
        let forms = |driver| widths.iter().map(move |form| driven(form.clone(), family, driver));
        DRIVERS.into_iter().flat_map(forms).collect()
    } else {
        widths
    }
}

/// Definitions that only describe an operation, and leave it to a driver to carry out.
struct Family {
    /// What they return.
    output: &'static str,
    /// The module that has their drivers.
    module: &'static str,
    /// Whether their persistent form takes hints.
    hints: bool,
}

const FAMILIES: [Family; 2] = [
    Family { output: "Result<implCollective>", module: "collective", hints: true },
    Family { output: "Result<Sending>", module: "p2p::send", hints: false },
];

/// The ways to carry an operation out.
#[derive(Clone, Copy)]
enum Driver {
    Blocking,
    Immediate,
    Persistent,
}

const DRIVERS: [Driver; 3] = [Driver::Blocking, Driver::Immediate, Driver::Persistent];

/// One form of a definition in a family.
fn driven(mut function: Function, family: &Family, driver: Driver) -> Function {
    let (stem, width) = (&function.definition["MPI_".len()..], if function.large { "_c" } else { "" });
    let (info, request) = (("info", "MPI_Info<A>"), ("request", "New<MPI_Request<A>>"));
    let (driver, name, more) = match driver {
        Driver::Immediate => ("start", format!("MPI_I{}{width}", stem.to_lowercase()), vec![request]),
        Driver::Persistent => (
            "prepare",
            format!("MPI_{stem}_init{width}"),
            if family.hints { vec![info, request] } else { vec![request] },
        ),
        Driver::Blocking => ("run", function.name.clone(), Vec::new()),
    };
    function.parameters.extend(more.into_iter().map(parameter));
    Function { name, output: None, driver: Some(format!("{}::{driver}", family.module)), ..function }
}

/// The forms of an access to a file, from each of its `widths`.
fn accesses(widths: &[Function]) -> Vec<Function> {
    let (status, request) =
        (Some(("status", "Out<MPI_Status<A>>")), Some(("request", "New<MPI_Request<A>>")));
    let alone = &widths[0].definition["MPI_File_".len()..];
    let all = format!("{alone}_all").replace("_shared_all", "_ordered");
    let mut drivers = vec![
        ("run", alone.to_owned(), status),
        ("start", format!("i{alone}"), request),
        ("run_all", all.clone(), status),
        ("begin", format!("{all}_begin"), None),
    ];
    drivers.extend(all.ends_with("_all").then(|| ("start_all", format!("i{all}"), request)));
    let forms = drivers.iter().flat_map(|(driver, name, more)| {
        widths.iter().cloned().map(move |mut form| {
            form.parameters.extend(more.map(parameter));
            let name = format!("MPI_File_{name}{}", if form.large { "_c" } else { "" });
            Function { name, output: None, driver: Some(format!("file::access::{driver}")), ..form }
        })
    });
    forms.collect()
}

fn parameter((name, rust_type): (&str, &str)) -> Parameter {
    Parameter { name: name.into(), rust_type: rust_type.into() }
}

/// Each kind of handle: how functions name it, and its type.
const HANDLES: [(&str, &str); 11] = [
    ("Comm", "MPI_Comm<A>"),
    ("Errhandler", "MPI_Errhandler<A>"),
    ("File", "MPI_File<A>"),
    ("Group", "MPI_Group<A>"),
    ("Info", "MPI_Info<A>"),
    ("Message", "MPI_Message<A>"),
    ("Op", "MPI_Op<A>"),
    ("Request", "MPI_Request<A>"),
    ("Session", "MPI_Session<A>"),
    ("Type", "MPI_Datatype<A>"),
    ("Win", "MPI_Win<A>"),
];

/// The same for each way of access to a file, with the type of its buffer.
const WAYS: [(&str, &str); 2] = [("read", "*mut c_void"), ("write", "*const c_void")];

/// One form of a definition in whose name a `word` stands for the `kind`, as a type `parameter` does for its type.
fn instance(
    mut function: Function,
    (word, parameter): (&str, &str),
    (kind, actual): (&str, &str),
) -> Function {
    function.name = function.name.replace(word, kind);
    let parameters = function.parameters.iter_mut().map(|parameter| &mut parameter.rust_type);
    for rust_type in parameters.chain(&mut function.generics).chain(&mut function.output) {
        if rust_type == parameter {
            actual.clone_into(rust_type);
        }
    }
    function
}

/// The tokens, with a space only after a keyword.
fn compact(tokens: &impl ToTokens) -> String {
    let spaced = tokens.to_token_stream().to_string();
    spaced
        .split(' ')
        .flat_map(|word| [word, if ["const", "mut"].contains(&word) { " " } else { "" }])
        .collect()
}
