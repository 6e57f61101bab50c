//! Exports every C function of `shrimpi-ffi`.

fn main() {
    shrimpi_exports::build();
    shrimpi_exports::link_as("libmpi_abi.so.1");
}
