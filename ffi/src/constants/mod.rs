//! Every constant of the C interface, with its value in each ABI. The headers are written from
//! these tables.

/// A constant of the C interface. The values of the two ABIs collide, so there is no default one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Constant {
    /// Its name in C.
    pub name: &'static str,
    /// Its type in C.
    pub c_type: &'static str,
    /// Its value in the MPICH ABI.
    pub mpich: i64,
    /// Its value in the standard ABI.
    pub standard: i64,
}

/// Declares each row as a [`Constant`], and `ALL` as the list of them.
macro_rules! constants {
    ($($c_type:literal { $($name:ident = $mpich:literal, $standard:literal;)* })*) => {
        $($(
            #[doc = concat!("The `", $c_type, "` of this name in C.")]
            pub const $name: super::Constant = super::Constant {
                name: stringify!($name),
                c_type: $c_type,
                mpich: $mpich,
                standard: $standard,
            };
        )*)*

        /// Every constant of this table.
        pub(super) const ALL: &[super::Constant] = &[$($($name,)*)*];
    };
}

mod classes;
mod handles;
mod tools;
mod values;

pub use {classes::*, handles::*, tools::*, values::*};

/// Every constant.
pub fn all_constants() -> impl Iterator<Item = &'static Constant> {
    [handles::ALL, values::ALL, classes::ALL, tools::ALL].into_iter().flatten()
}

/// The predefined error classes.
pub const ERROR_CLASSES: &[Constant] = classes::ALL;
/// The codes of the tool interface, which come first in their table.
pub const TOOL_ERRORS: &[Constant] = tools::ALL.split_at(18).0;
