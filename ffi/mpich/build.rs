//! Exports every C function of `shrimpi-ffi`.

fn main() {
    shrimpi_exports::build();
}
