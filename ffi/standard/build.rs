//! `libmpi_abi.so.1`: exports every C function in the standard ABI of MPI 5.0.

fn main() {
    println!("cargo::rustc-cfg=standard_abi");
    shrimpi_exports::build("../src".as_ref());
    shrimpi_exports::link_as("libmpi_abi.so.1");
}
