//! Builds the C library. A shared one, such as PETSc's, would need the same last line.

fn main() {
    cc::Build::new().file("solver.c").include("../../ffi/include").compile("solver");
    println!("cargo::rerun-if-changed=solver.c");
    println!("cargo::rustc-link-arg-examples=-rdynamic");
}
