//! Exports every C function.

fn main() {
    shrimpi_exports::build("src".as_ref());
}
