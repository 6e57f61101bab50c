//! Exports every C function of `shrimpi-ffi`.

fn main() {
    shrimpi_exports::build("libmpi_abi.so.1");
}
