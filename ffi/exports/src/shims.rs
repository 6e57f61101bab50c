//! The exported symbols of one library. For `MPI_Recv` they come to:
//!
//! ```text
//! extern "C" fn shim(buf: …, comm: …) -> c_int {
//!     call(&Call("MPI_Recv"), || Some(Origin::of(comm)), || MPI_Recv(Items(buf, …), …, comm))
//! }
//! #[export_name = "MPI_Recv"]  extern "C" fn mpi(buf: …, comm: …) -> c_int { shim(buf, …, comm) }
//! #[export_name = "PMPI_Recv"] extern "C" fn pmpi(buf: …, comm: …) -> c_int { shim(buf, …, comm) }
//! ```
//!
//! Neither name calls the other, so a profiler that replaces `MPI_Recv` sees only the program's calls.

use std::path::Path;
use std::{env, fs};

use crate::{Function, Module};

/// For a build script: writes `exports.rs` into `OUT_DIR`, for the crate in `folder` to include.
pub fn build(folder: &Path) {
    let text: String = crate::modules(folder).iter().map(module).collect();
    let out = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("exports.rs"), text).expect("OUT_DIR is writable");
    println!("cargo::rustc-check-cfg=cfg(standard_abi)");
    println!("cargo::rerun-if-changed={}", folder.display());
}

/// For that of a shared library.
pub fn link_as(soname: &str) {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // A transport may start a thread that runs until the process ends, so `dlclose` must not unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

fn module(Module { path, functions, .. }: &Module) -> String {
    let (only, all) = (only_mpich(path.contains("mpich")), String::from_iter(functions.iter().map(function)));
    format!("{only}const _: () = {{\nuse {path}::*;\n{all}}};\n")
}

fn only_mpich(is_so: bool) -> &'static str {
    if is_so { "#[cfg(not(standard_abi))] " } else { "" }
}

fn function(function: &Function) -> String {
    let Function { name, call, parameters, .. } = function;
    let types: Vec<_> = parameters.iter().map(|parameter| parameter.rust_type.as_str()).collect();
    let clear = |(n, rust_type): (usize, &&str)| match rust_type.split_once('<')?.0 {
        "New" => Some(format!("a{n}.clear();")),
        "NewOrKept" => Some(format!("a{n}.clear_unless_valid();")),
        _ => None,
    };
    let clear: String = types.iter().enumerate().filter_map(clear).collect();
    let (origin, watch) = (origin(name, &types), watch(function, &types));
    // A Fortran program knows these by their names in the standard.
    let shown = name.replace("MPII_", "MPI_");
    let body = match function.output {
        Some(_) => call.clone(),
        None if name.starts_with("MPI_T_") => format!("crate::tools::call({name:?}, || {call})"),
        None => format!("crate::errors::call(&Call({shown:?}), || {{ {clear} {origin} }}, || {call})"),
    };
    let count = if function.large { "MPI_Count" } else { "c_int" };
    let symbols = symbols(name, &types, function.output.as_deref().unwrap_or("c_int"), &body, watch);
    let object = if function.kind.is_empty() { "()".into() } else { format!("{}Object", function.kind) };
    let (only, types) =
        (only_mpich(!name.starts_with("MPI_")), format!("type C = {count}; type T = {object};"));
    format!("{only}const _: () = {{\n{types}\nconst NAME: &str = {name:?};\n{symbols}}};\n")
}

/// How a watched process wraps the shim, if the function has buffers, requests or a new object.
fn watch(function: &Function, types: &[&str]) -> Option<String> {
    let name = function.name.as_str();
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name[4..].starts_with(start));
    let find = |wanted: &[&str]| types.iter().position(|it| wanted.iter().any(|part| it.contains(part)));
    let has_data = types.iter().any(|it| it.ends_with("c_void") || it.starts_with("Buf"));
    let objects = ["Comm", "Datatype", "Group", "Op", "Info", "Win"].map(|kind| format!("<MPI_{kind}>"));
    let new =
        types.iter().position(|it| it.starts_with("New") && objects.iter().any(|kind| it.contains(kind)));
    let mut before = format!("new({name:?})");
    let after = match (find(&["MPI_Request"]), find(&["MPI_Win"]), new) {
        _ if function.output.is_some()
            || !name.starts_with("MPI_")
            || starts_with(&["T_", "Request_free", "Cancel", "Grequest", "Pready", "Parrived"]) =>
        {
            return None;
        }
        (Some(at), ..) if starts_with(&["Wait", "Test", "Request_get_status", "Start"]) => {
            let requests = match at {
                0 if types[0] == "MPI_Request" => "&[a0]",
                0 => "a0.slice(1).as_deref().map_or(&[], |all| all)",
                _ => "a1.slice(a0.max(0) as usize).as_deref().map_or(&[], |all| all)",
            };
            if starts_with(&["Start"]) {
                format!("restarted(is_ok, {requests})")
            } else {
                before = format!("completing({name:?}, {requests})");
                format!("completed({requests})")
            }
        }
        (Some(at), ..) => format!("started(is_ok, a{at})"),
        (_, _, Some(at)) => format!("made(is_ok, a{at})"),
        (_, Some(at), _) if starts_with(&["Win_fence", "Win_complete", "Win_unlock", "Win_flush"]) => {
            format!("synchronised(a{at})")
        }
        (_, Some(at), _) if has_data && !starts_with(&["Win_"]) => format!("accessed(is_ok, a{at})"),
        _ if has_data || starts_with(&["Barrier", "Probe"]) || name.ends_with("_Finalize") => {
            "ended(is_ok)".into()
        }
        _ => return None,
    };
    let call =
        format!("let code = watch.around(|| shim({})); let is_ok = code == 0;", arguments(0..types.len()));
    let start = format!("crate::check::Watch::is_due()?; let watch = crate::check::Watch::{before};");
    Some(format!("{start} {call} watch.{after}; Some(code)"))
}

/// The object whose handler gets the errors of the function `name`, as an expression.
fn origin(name: &str, types: &[&str]) -> String {
    let is_on_files =
        ["_File_", "_datarep"].iter().any(|word| name.contains(word)) && !name.contains("_create_");
    let kinds: &[_] = if is_on_files { &["MPI_File"] } else { &["MPI_Comm", "MPI_Win", "MPI_Session"] };
    let handle = match types.iter().position(|rust_type| kinds.contains(rust_type)) {
        Some(position) => format!("Some(a{position})"),
        // `MPI_Comm_free` and its like take their object by pointer, as the only argument.
        None if kinds.iter().any(|kind| types == [format!("Out<{kind}>")]) => "a0.get().ok()".to_owned(),
        None => format!("None::<{}>", kinds[0]),
    };
    let otherwise = if is_on_files { ".or(Some(Handle::NULL))" } else { "" };
    format!("{handle}{otherwise}.map(Origin::of)")
}

fn symbols(name: &str, types: &[&str], output: &str, body: &str, watch: Option<String>) -> String {
    let parameters: Vec<_> = types.iter().enumerate().map(|(n, name)| format!("a{n}: {name}")).collect();
    let (signature, all) = (format!("({}) -> {output}", parameters.join(", ")), arguments(0..types.len()));
    let forward = format!("{signature} {{ shim({all}) }}");
    let detour = watch.map(|body| {
        let parameters = parameters.join(", ");
        format!(
            "#[cold] #[inline(never)] fn watched({parameters}) -> Option<c_int> {{ {body} }}\n\
             if crate::check::is_watched() && let Some(code) = watched({all}) {{ return code }}"
        )
    });
    let detour = detour.unwrap_or_default();
    format!(
        "#[inline(never)] extern \"C\" fn shim{signature} {{ {detour} {body} }}\n\
         #[unsafe(export_name = \"{name}\")] extern \"C\" fn mpi{forward}\n\
         #[unsafe(export_name = \"P{name}\")] extern \"C\" fn pmpi{forward}\n"
    )
}

fn arguments(positions: std::ops::Range<usize>) -> String {
    positions.map(|n| format!("a{n}")).collect::<Vec<_>>().join(", ")
}
