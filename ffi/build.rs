//! Tells the build scripts of the libraries where this crate's source is, as they read its functions.

fn main() {
    println!("cargo::metadata=folder={}", std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
}
