//! Every constant of the C interface, with its value in each ABI. The headers are written from
//! these tables.

#![allow(dead_code, ambiguous_glob_reexports, reason = "some are only for the headers")]

use crate::handle::{Handle, Object};

/// A row of a table, for what goes by names.
pub struct Named {
    pub name: &'static str,
    /// In this ABI.
    pub value: i64,
    /// Of an error class.
    pub meaning: &'static str,
}

/// Declares each row as a constant that `$make` makes of its value, and `ALL` as the list of them.
macro_rules! constants {
    ($make:path; $($_c_type:literal as $type:ty { $($name:ident = $mpich:literal, $standard:literal $(, $meaning:literal)?;)* })*) => {
        #[allow(unused_imports)]
        use crate::prelude::*;

        $($(pub const $name: $type = $make(either($mpich, $standard) as _);)*)*

        pub const ALL: &[Named] =
            &[$($(Named { name: stringify!($name), value: either($mpich, $standard), meaning: concat!($($meaning)?) },)*)*];
    };
}

pub mod classes;
pub mod handles;
pub mod tools;
pub mod values;

pub use {classes::*, handles::*, tools::*, values::*};

/// The codes of the tool interface, which come first in their table.
pub const TOOL_ERRORS: &[Named] = tools::ALL.split_at(18).0;

/// Pairs each constant with its name.
macro_rules! named {
    ($($name:ident),*) => { [$(($name, stringify!($name))),*] };
}
pub(crate) use named;

/// The predefined handle of this name, if both ABIs have one.
pub fn handle_named<T: Object>(name: &str) -> Option<Handle<T>> {
    handles::ALL.iter().find(|it| it.name == name).map(|it| Handle::from_bits(it.value as u32))
}
