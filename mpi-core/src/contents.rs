//! What a message holds, in a form that another rank can compare with what it expects.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::Buffer;
use crate::datatype::{Basic, Datatype};

/// The length and the type signature of a buffer's data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Contents {
    len: u64,
    signature: u64,
    /// The place in `Basic::ALL` of the one type that it is made of, if there is one.
    element: u64,
}

/// Bytes and packed data may stand for anything.
fn is_untyped(element: Option<Basic>) -> bool {
    matches!(element, Some(Basic::Byte | Basic::Packed))
}

impl Contents {
    pub fn of(buffer: &Buffer) -> Self {
        let datatype = buffer.datatype();
        Self {
            len: buffer.len() as u64,
            signature: datatype.signature(buffer.len()).unwrap_or(0),
            element: datatype.element().map_or(u64::MAX, |basic| basic as u64),
        }
    }

    fn element(&self) -> Option<Basic> {
        Basic::ALL.get(self.element as usize).copied()
    }

    /// Whether it may be received as items of `datatype`, given enough of them.
    pub fn fits(&self, datatype: &Datatype) -> bool {
        self.len == 0
            || is_untyped(self.element())
            || is_untyped(datatype.element())
            || datatype.signature(self.len as usize) == Some(self.signature)
    }

    pub fn has_size_of(&self, other: &Self) -> bool {
        self.len == other.len
    }

    /// Whether data of the same size has the same types too.
    pub fn has_types_of(&self, other: &Self) -> bool {
        self.signature == other.signature || is_untyped(self.element()) || is_untyped(other.element())
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element().map(|basic| (basic.name(), Datatype::basic(basic).size() as u64)) {
            _ if self.len == 0 => f.write_str("no data"),
            Some((name, size @ 1..)) => write!(f, "{} x {name} ({} bytes)", self.len / size, self.len),
            _ => write!(f, "{} bytes of mixed types", self.len),
        }
    }
}
