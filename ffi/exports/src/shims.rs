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

/// The whole build script of a library: writes `exports.rs` into `OUT_DIR` and sets the SONAME.
/// The crate includes that file where `A` names its ABI.
pub fn build(soname: &str) {
    let modules: String = crate::modules().iter().map(module).collect();
    let out = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    let text = format!("use shrimpi_ffi::prelude::*;\n{modules}");
    fs::write(Path::new(&out).join("exports.rs"), text).expect("OUT_DIR is writable");

    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // A transport may start a thread that runs until the process ends, so `dlclose` must not unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed={}", crate::ffi_folder().join("src").display());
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
    let origin = origin(name, &types);
    let body = match function.output {
        Some(_) => call,
        None if name.starts_with("MPI_T_") => format!("shrimpi_ffi::tools::call::<A>({name:?}, || {call})"),
        None => format!(
            "shrimpi_ffi::call::<A>(&shrimpi_ffi::Call({name:?}), || {{ {clear} {origin} }}, || {call})"
        ),
    };
    let count = if function.large { "MPI_Count" } else { "c_int" };
    let symbols = symbols(name, &types, function.output.as_deref().unwrap_or("c_int"), &body);
    format!("const _: () = {{\ntype C = {count};\n{symbols}}};\n")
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

fn symbols(name: &str, types: &[&str], output: &str, body: &str) -> String {
    let parameters: Vec<_> = types.iter().enumerate().map(|(n, name)| format!("a{n}: {name}")).collect();
    let signature = format!("({}) -> {output}", parameters.join(", "));
    let forward = format!("{signature} {{ shim({}) }}", arguments(0..types.len()));
    format!(
        "#[inline(never)] extern \"C\" fn shim{signature} {{ unsafe {{ {body} }} }}\n\
         #[unsafe(export_name = \"{name}\")] extern \"C\" fn mpi{forward}\n\
         #[unsafe(export_name = \"P{name}\")] extern \"C\" fn pmpi{forward}\n"
    )
}

fn arguments(positions: std::ops::Range<usize>) -> String {
    positions.map(|n| format!("a{n}")).collect::<Vec<_>>().join(", ")
}
