//! Names the library.

fn main() {
    shrimpi_exports::link_as("libmpi.so.12");
}
