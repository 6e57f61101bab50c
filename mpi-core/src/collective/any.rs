//! A call of any kind, for code that looks at every collective's arguments.

use super::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Gather, Kind, Neighbours, Reduce, ReduceScatter, Root,
    Scan, Scatter,
};
use crate::op::Reducer;

/// The arguments of one of the collectives.
pub trait Arguments {
    /// Which it is.
    const KIND: Kind;
    /// The same, as one of any kind.
    fn as_call(&self) -> AnyCall<'_>;
}

macro_rules! calls {
    ($($name:ident)*) => {
        /// The arguments of any collective.
        #[derive(Clone, Copy)]
        pub enum AnyCall<'a> {
            $(#[doc = concat!("[`", stringify!($name), "`]")] $name(&'a $name),)*
        }

        $(impl Arguments for $name {
            const KIND: Kind = Kind::$name;

            #[inline(always)]
            fn as_call(&self) -> AnyCall<'_> {
                AnyCall::$name(self)
            }
        })*
    };
}

calls!(Barrier Bcast Reduce Allreduce ReduceScatter Scan Gather Scatter Allgather Alltoall Neighbours);

impl<'a> AnyCall<'a> {
    /// How its items combine, if it is a reduction.
    #[inline(always)]
    pub fn reducer(self) -> Option<&'a Reducer> {
        match self {
            Self::Reduce(Reduce { reducer, .. }) | Self::Allreduce(Allreduce { reducer, .. }) => {
                Some(reducer)
            }
            Self::ReduceScatter(ReduceScatter { reducer, .. }) | Self::Scan(Scan { reducer, .. }) => {
                Some(reducer)
            }
            _ => None,
        }
    }

    /// Its root, if it has one.
    pub fn root(self) -> Option<Root> {
        match self {
            Self::Bcast(Bcast { root, .. }) | Self::Reduce(Reduce { root, .. }) => Some(*root),
            Self::Gather(Gather { root, .. }) | Self::Scatter(Scatter { root, .. }) => Some(*root),
            _ => None,
        }
    }
}
