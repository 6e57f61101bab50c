//! Reduction operations.

use std::sync::{Arc, OnceLock};

use shrimpi_core::op::{Builtin, Op, Reducer};

use crate::datatype::Kept;
use crate::prelude::*;

/// A reduction of the program's: `(invec, inoutvec, len, datatype)`.
pub type MPI_User_function = Option<Function<c_int>>;
/// The same with a large count.
pub type MPI_User_function_c = Option<Function<MPI_Count>>;
type Function<C> = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut C, *mut c_void);
/// A reduction of a language binding's: `(invec, inoutvec, len, datatype)`.
type Closure = dyn Fn(*const u8, *mut u8, usize, u32) + Send + Sync;
/// How the C++ bindings of older MPICHs have their functions called.
pub type Wrapper = unsafe extern "C" fn(*mut c_void, *mut c_void, c_int, u32, *const ());

/// What an `MPI_Op` names. To use one, [`bind`](Handle::bind) it to a datatype.
pub struct OpObject(Source);

enum Source {
    Predefined(Builtin),
    User { function: Function<c_int>, commutative: bool, wrapper: OnceLock<Wrapper> },
    LargeUser { function: Function<MPI_Count>, commutative: bool },
    Binding { function: Arc<Closure>, commutative: bool },
}

impl OpObject {
    /// One that calls `function` with the two vectors, their length and the bits of their datatype's handle.
    pub fn of_closure(
        commutative: bool,
        function: impl Fn(*const u8, *mut u8, usize, u32) + Send + Sync + 'static,
    ) -> Self {
        Self(Source::Binding { function: Arc::new(function), commutative })
    }

    /// Has the program's function called through `wrapper`.
    pub fn wrap(&self, wrapper: Wrapper) {
        if let Source::User { wrapper: place, .. } = &self.0 {
            place.get_or_init(|| wrapper);
        }
    }
}

crate::handle::object!(OpObject, "reduction", MPI_OP_NULL, MPI_ERR_OP);

fn constant(builtin: Builtin) -> Constant {
    match builtin {
        Builtin::Max => MPI_MAX,
        Builtin::Min => MPI_MIN,
        Builtin::Sum => MPI_SUM,
        Builtin::Prod => MPI_PROD,
        Builtin::Land => MPI_LAND,
        Builtin::Lor => MPI_LOR,
        Builtin::Lxor => MPI_LXOR,
        Builtin::Band => MPI_BAND,
        Builtin::Bor => MPI_BOR,
        Builtin::Bxor => MPI_BXOR,
        Builtin::MaxLoc => MPI_MAXLOC,
        Builtin::MinLoc => MPI_MINLOC,
        Builtin::Replace => MPI_REPLACE,
        Builtin::NoOp => MPI_NO_OP,
    }
}

/// Makes the predefined handles valid.
pub(crate) fn define<A: Abi>() {
    for builtin in Builtin::ALL {
        MPI_Op::<A>::define(constant(builtin), OpObject(Source::Predefined(builtin)));
    }
}

impl OpObject {
    /// Which predefined operation it is, if it is one.
    #[inline(always)]
    pub(crate) fn builtin(&self) -> Option<Builtin> {
        if let Source::Predefined(builtin) = self.0 { Some(builtin) } else { None }
    }
}

impl<A: Abi> MPI_Op<A> {
    /// The operation on `datatype`. The result outlives both handles.
    #[inline(always)]
    pub fn bind(self, datatype: MPI_Datatype<A>) -> Result<Reducer> {
        let core = datatype.committed()?;
        match self.get()?.0 {
            Source::Predefined(builtin) => Ok(Op::builtin(builtin).bind(core)?),
            Source::User { function, commutative, ref wrapper } => {
                bind_user(function, wrapper.get().copied(), commutative, datatype)
            }
            Source::LargeUser { function, commutative } => bind_user(function, None, commutative, datatype),
            Source::Binding { ref function, commutative } => {
                bind_closure(function.clone(), commutative, datatype)
            }
        }
    }
}

#[inline(never)]
fn bind_closure<A: Abi>(
    function: Arc<Closure>,
    commutative: bool,
    datatype: MPI_Datatype<A>,
) -> Result<Reducer> {
    let kept = Kept::new(datatype)?;
    let call = move |input, inout, count| function(input, inout, count, kept.handle().bits() as u32);
    Ok(Op::user(commutative, call).bind(datatype.committed()?)?)
}

#[inline(never)]
fn bind_user<A: Abi, C: Count>(
    function: Function<C>,
    wrapper: Option<Wrapper>,
    commutative: bool,
    datatype: MPI_Datatype<A>,
) -> Result<Reducer> {
    let (core, kept) = (datatype.committed()?, Kept::new(datatype)?);
    let (extent, most) =
        (core.extent(), if C::LARGE { MPI_Count::MAX as usize } else { c_int::MAX as usize });
    let op = Op::user(commutative, move |input, inout, count| {
        for done in (0..count).step_by(most) {
            let offset = extent.wrapping_mul(done.cast_signed());
            let (input, inout) = (input.wrapping_offset(offset).cast_mut(), inout.wrapping_offset(offset));
            let (mut len, mut handle) = (C::or_undefined(most.min(count - done)), kept.handle());
            // SAFETY: the program gave this function for such calls, and both vectors hold `len` items.
            unsafe {
                match wrapper {
                    Some(wrapper) => wrapper(
                        input.cast(),
                        inout.cast(),
                        len.wide() as c_int,
                        handle.bits() as u32,
                        function as _,
                    ),
                    None => function(input.cast(), inout.cast(), &raw mut len, (&raw mut handle).cast()),
                }
            }
        }
    });
    Ok(op.bind(core)?)
}

fn no_function() -> Error {
    fail!(MPI_ERR_ARG, "the reduction's function is null")
}

/// An operation that calls `user_fn`.
pub fn MPI_Op_create<A: Abi>(
    user_fn: MPI_User_function,
    commute: c_int,
    op: NewOrKept<MPI_Op<A>>,
) -> Result<()> {
    let function = user_fn.ok_or_else(no_function)?;
    op.create(OpObject(Source::User { function, commutative: commute != 0, wrapper: OnceLock::new() }))
}

/// An operation that calls `user_fn` with a large count.
pub fn MPI_Op_create_c<A: Abi>(
    user_fn: MPI_User_function_c,
    commute: c_int,
    op: NewOrKept<MPI_Op<A>>,
) -> Result<()> {
    op.create(OpObject(Source::LargeUser {
        function: user_fn.ok_or_else(no_function)?,
        commutative: commute != 0,
    }))
}

/// Frees an operation. Reductions that use it are not affected.
pub fn MPI_Op_free<A: Abi>(op: Out<MPI_Op<A>>) -> Result<()> {
    op.free().map(drop)
}

/// Whether the operands may be taken in any order.
pub fn MPI_Op_commutative<A: Abi>(op: MPI_Op<A>, commute: Out<c_int>) -> Result<()> {
    commute.set(c_int::from(match op.get()?.0 {
        Source::Predefined(builtin) => Op::builtin(builtin).is_commutative(),
        Source::User { commutative, .. }
        | Source::LargeUser { commutative, .. }
        | Source::Binding { commutative, .. } => commutative,
    }))
}

/// Computes `inoutbuf = inbuf op inoutbuf`.
pub unsafe fn MPI_Reduce_local<A: Abi, C: Count>(
    inbuf: *const c_void,
    inoutbuf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
) -> Result<()> {
    let reducer = op.bind(datatype)?;
    // SAFETY: the caller vouches for `count` items in each buffer.
    unsafe {
        buffer(inbuf, count, datatype)?;
        if !buffer(inoutbuf, count, datatype)?.is_empty() && inbuf == inoutbuf {
            return Err(fail!(MPI_ERR_BUFFER, "the two buffers are the same; they must not overlap"));
        }
        reducer.apply(inbuf.cast(), inoutbuf.cast(), count.count()?);
    }
    Ok(())
}

#[test]
fn each_predefined_operation_has_the_handle_of_its_name() {
    for builtin in Builtin::ALL {
        assert_eq!(constant(builtin).name, builtin.name());
    }
}
