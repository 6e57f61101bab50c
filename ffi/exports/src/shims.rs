//! The exported symbols of one library. For `MPI_Recv` they come to:
//!
//! ```text
//! extern "C" fn shim(buf: …, comm: …) -> c_int {
//!     call::<A>(&Call("MPI_Recv"), || Some(Origin::of(comm)), || MPI_Recv::<A, C>(buf, …, comm))
//! }
//! #[export_name = "MPI_Recv"]  extern "C" fn mpi(buf: …, comm: …) -> c_int { shim(buf, …, comm) }
//! #[export_name = "PMPI_Recv"] extern "C" fn pmpi(buf: …, comm: …) -> c_int { shim(buf, …, comm) }
//! ```
//!
//! Neither name calls the other, so a profiler that replaces `MPI_Recv` sees only the program's calls.

use std::path::Path;
use std::{env, fs};

use crate::{Function, Module};

/// For a build script: writes `exports.rs` into `OUT_DIR`. The crate includes that file where `A` names its ABI.
pub fn build() {
    let modules: String = crate::modules().iter().map(module).collect();
    let out = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    let text = format!("use shrimpi_ffi::prelude::*;\n{modules}");
    fs::write(Path::new(&out).join("exports.rs"), text).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed={}", crate::ffi_folder().join("src").display());
}

/// For that of a shared library.
pub fn link_as(soname: &str) {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // A transport may start a thread that runs until the process ends, so `dlclose` must not unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

fn module(module: &Module) -> String {
    if module.functions.is_empty() {
        return String::new();
    }
    let functions: String = module.functions.iter().map(function).collect();
    format!("const _: () = {{\nuse shrimpi_ffi::{}::*;\n{functions}}};\n", module.path.join("::"))
}

fn function(function: &Function) -> String {
    let Function { name, definition, parameters, .. } = function;
    let types: Vec<_> = parameters.iter().map(|parameter| parameter.rust_type.as_str()).collect();
    let define = |count| format!("{definition}::<{}>({})", function.generics.join(", "), arguments(0..count));
    let find = |wanted| types.iter().position(|&rust_type| rust_type == wanted);
    // Where there is a driver, the definition takes the arguments up to the communicator, and the
    // driver those from there on. That of a file takes the file, any error, and what follows the datatype.
    let call = match (&function.driver, find("MPI_Comm<A>"), find("MPI_Datatype<A>")) {
        (Some(driver), Some(comm), _) => {
            format!("shrimpi_ffi::{driver}({}?, {})", define(comm + 1), arguments(comm..types.len()))
        }
        (Some(driver), None, Some(last)) => {
            format!("shrimpi_ffi::{driver}(a0, {}, {})", define(last + 1), arguments(last + 1..types.len()))
        }
        _ => define(types.len()),
    };
    let clear = |(n, rust_type): (usize, &&str)| match rust_type.split_once('<')?.0 {
        "New" => Some(format!("a{n}.clear();")),
        "NewOrKept" => Some(format!("a{n}.clear_unless_valid();")),
        _ => None,
    };
    let clear: String = types.iter().enumerate().filter_map(clear).collect();
    let (origin, watch) = (origin(name, &types), watch(function, &types));
    let body = match function.output {
        Some(_) => call,
        None if name.starts_with("MPI_T_") => format!("shrimpi_ffi::tools::call::<A>({name:?}, || {call})"),
        None => format!(
            "shrimpi_ffi::call::<A>(&shrimpi_ffi::Call({name:?}), || {{ {clear} {origin} }}, || {call})"
        ),
    };
    let count = if function.large { "MPI_Count" } else { "c_int" };
    let symbols = symbols(name, &types, function.output.as_deref().unwrap_or("c_int"), &body, watch);
    format!("const _: () = {{\ntype C = {count};\n{symbols}}};\n")
}

/// How a watched process wraps the shim, if the function has buffers, requests or a new object.
fn watch(function: &Function, types: &[&str]) -> Option<String> {
    let name = function.name.as_str();
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name[4..].starts_with(start));
    let find = |wanted: &[&str]| types.iter().position(|it| wanted.iter().any(|part| it.contains(part)));
    let has_data = function.parameters.iter().any(|it| it.rust_type.ends_with("c_void") || it.name == "buf");
    let objects = ["Comm", "Datatype", "Group", "Op", "Info", "Win"].map(|kind| format!("<MPI_{kind}<"));
    let new =
        types.iter().position(|it| it.starts_with("New") && objects.iter().any(|kind| it.contains(kind)));
    let mut before = format!("new({name:?})");
    let after = match (find(&["MPI_Request<"]), find(&["MPI_Win<"]), new) {
        _ if function.output.is_some()
            || !name.starts_with("MPI_")
            || starts_with(&["T_", "Request_free", "Cancel", "Grequest", "Pready", "Parrived"]) =>
        {
            return None;
        }
        (Some(at), ..) if starts_with(&["Wait", "Test", "Request_get_status", "Start"]) => {
            let first = if types[at].starts_with("MPI_") {
                "(&raw const a0).cast()".into()
            } else {
                format!("a{at}.address()")
            };
            let requests = format!("{first}, {}", if at == 0 { "1" } else { "a0" });
            if starts_with(&["Start"]) {
                format!("restarted::<A>(is_ok, {requests})")
            } else {
                before = format!("completing::<A>({name:?}, {requests})");
                format!("completed::<A>({requests})")
            }
        }
        (Some(at), ..) => format!("started::<A>(is_ok, a{at})"),
        (_, _, Some(at)) => format!("made(is_ok, a{at})"),
        (_, Some(at), _) if starts_with(&["Win_fence", "Win_complete", "Win_unlock", "Win_flush"]) => {
            format!("synchronised::<A>(a{at})")
        }
        (_, Some(at), _) if has_data && !starts_with(&["Win_"]) => format!("accessed::<A>(is_ok, a{at})"),
        _ if has_data || starts_with(&["Barrier", "Probe"]) || name.ends_with("_Finalize") => {
            "ended(is_ok)".into()
        }
        _ => return None,
    };
    let call =
        format!("let code = watch.around(|| shim({})); let is_ok = code == 0;", arguments(0..types.len()));
    let start =
        format!("shrimpi_ffi::check::Watch::is_due()?; let watch = shrimpi_ffi::check::Watch::{before};");
    Some(format!("{start} {call} watch.{after}; Some(code)"))
}

/// The object whose handler gets the errors of the function `name`, as an expression.
fn origin(name: &str, types: &[&str]) -> String {
    let is_on_files =
        ["_File_", "_datarep"].iter().any(|word| name.contains(word)) && !name.contains("_create_");
    let kinds: &[_] =
        if is_on_files { &["MPI_File<A>"] } else { &["MPI_Comm<A>", "MPI_Win<A>", "MPI_Session<A>"] };
    let handle = match types.iter().position(|rust_type| kinds.contains(rust_type)) {
        Some(position) => format!("Some(a{position})"),
        // `MPI_Comm_free` and its like take their object by pointer, as the only argument.
        None if kinds.iter().any(|kind| types == [format!("Out<{kind}>")]) => "a0.get().ok()".to_owned(),
        None => format!("None::<{}>", kinds[0]),
    };
    let otherwise = if is_on_files { ".or(Some(Handle::null()))" } else { "" };
    format!("{handle}{otherwise}.map(shrimpi_ffi::Origin::of)")
}

fn symbols(name: &str, types: &[&str], output: &str, body: &str, watch: Option<String>) -> String {
    let parameters: Vec<_> = types.iter().enumerate().map(|(n, name)| format!("a{n}: {name}")).collect();
    let (signature, all) = (format!("({}) -> {output}", parameters.join(", ")), arguments(0..types.len()));
    let forward = format!("{signature} {{ shim({all}) }}");
    let detour = watch.map(|body| {
        let parameters = parameters.join(", ");
        format!(
            "#[cold] #[inline(never)] fn watched({parameters}) -> Option<c_int> {{ {body} }}\n\
             if shrimpi_ffi::check::is_watched() && let Some(code) = watched({all}) {{ return code }}"
        )
    });
    let detour = detour.unwrap_or_default();
    format!(
        "#[inline(never)] extern \"C\" fn shim{signature} {{ {detour} unsafe {{ {body} }} }}\n\
         #[unsafe(export_name = \"{name}\")] extern \"C\" fn mpi{forward}\n\
         #[unsafe(export_name = \"P{name}\")] extern \"C\" fn pmpi{forward}\n"
    )
}

fn arguments(positions: std::ops::Range<usize>) -> String {
    positions.map(|n| format!("a{n}")).collect::<Vec<_>>().join(", ")
}
