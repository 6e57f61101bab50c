//! Finds the C functions in the source of `shrimpi-c`, so that each is written once and listed
//! nowhere. The build scripts of the two libraries export what is found, and this package's binary
//! writes the prototypes and the manual's list from it.

mod forms;
mod shims;
mod source;

pub use forms::{Function, Parameter};
pub use shims::{build, link_as};
pub use source::{Module, modules};
