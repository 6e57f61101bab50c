//! Describes this installation.

fn main() {
    println!("shrimpi {}", env!("CARGO_PKG_VERSION"));
}
