//! Reduction operations.

use std::sync::OnceLock;

use shrimpi_core::op::{Builtin, Op, Reducer};

use crate::prelude::*;

/// A reduction of the program's: `(invec, inoutvec, len, datatype)`.
pub type MPI_User_function<C> = Option<unsafe extern "C" fn(*const u8, *mut u8, *mut C, *mut MPI_Datatype)>;
/// The same, with any count and whatever else it needs.
type Closure = dyn Fn(*const u8, *mut u8, usize, MPI_Datatype, Option<Wrapper>) + Send + Sync;
/// How the C++ bindings of older MPICHs have their functions called.
pub type Wrapper = unsafe extern "C" fn(*const u8, *mut u8, c_int, MPI_Datatype, *const ());

/// What an `MPI_Op` names. To use one, [`bind`](Handle::bind) it to a datatype.
pub enum OpObject {
    Predefined(Builtin),
    User { function: Arc<Closure>, commutative: bool, wrapper: OnceLock<Wrapper> },
}

impl OpObject {
    pub fn new(function: Arc<Closure>, commute: c_int) -> Self {
        Self::User { function, commutative: commute != 0, wrapper: OnceLock::new() }
    }

    /// One that gives a C function as many items at a time as it can count.
    fn of_c<C: Count>(function: MPI_User_function<C>, commute: c_int) -> Result<Self> {
        let function = function.ok_or_else(|| fail!(MPI_ERR_ARG, "the reduction's function is null"))?;
        let most = if C::LARGE { MPI_Count::MAX as usize } else { c_int::MAX as usize };
        let call = move |input: *const u8,
                         inout: *mut u8,
                         count,
                         datatype: MPI_Datatype,
                         wrapper: Option<Wrapper>| {
            let extent = datatype.find().map_or(0, |it| it.core.extent());
            for done in (0..count).step_by(most) {
                let offset = extent.wrapping_mul(done as isize);
                let (input, inout) = (input.wrapping_offset(offset), inout.wrapping_offset(offset));
                let (mut len, mut datatype) = (C::or_undefined(most.min(count - done)), datatype);
                // SAFETY: the program gave this function for such calls, and both vectors hold `len` items.
                unsafe {
                    match wrapper {
                        Some(wrapper) => wrapper(input, inout, len.wide() as c_int, datatype, function as _),
                        None => function(input, inout, &raw mut len, &raw mut datatype),
                    }
                }
            }
        };
        Ok(Self::new(Arc::new(call), commute))
    }

    /// Which predefined operation it is, if it is one.
    #[inline(always)]
    pub fn builtin(&self) -> Option<Builtin> {
        if let Self::Predefined(builtin) = *self { Some(builtin) } else { None }
    }
}

/// Makes the predefined handles valid.
pub fn define() {
    for builtin in Builtin::ALL {
        handle_named(builtin.name()).expect("it is a constant").define(OpObject::Predefined(builtin));
    }
}

impl MPI_Op {
    /// The operation on `datatype`. The result outlives both handles.
    #[inline(always)]
    pub fn bind(self, datatype: MPI_Datatype) -> Result<Reducer> {
        let core = datatype.committed()?;
        match self.get()? {
            OpObject::Predefined(builtin) => Ok(Op::builtin(*builtin).bind(core)?),
            OpObject::User { function, commutative, wrapper } => {
                bind_user(function.clone(), *commutative, wrapper.get().copied(), datatype)
            }
        }
    }
}

#[inline(never)]
fn bind_user(
    function: Arc<Closure>,
    commutative: bool,
    wrapper: Option<Wrapper>,
    datatype: MPI_Datatype,
) -> Result<Reducer> {
    let kept = Kept::new(datatype);
    let call = move |input, inout, count| function(input, inout, count, *kept, wrapper);
    Ok(Op::user(commutative, call).bind(datatype.committed()?)?)
}

/// An operation that calls `user_fn`.
pub fn MPI_Op_create<C: Count>(
    user_fn: MPI_User_function<C>,
    commute: c_int,
    op: NewOrKept<MPI_Op>,
) -> Result {
    op.create(OpObject::of_c(user_fn, commute)?)
}

/// Frees an operation. Reductions that use it are not affected.
pub fn MPI_Op_free(op: Out<MPI_Op>) -> Result {
    op.free().map(drop)
}

/// Whether the operands may be taken in any order.
pub fn MPI_Op_commutative(op: MPI_Op, commute: Out<c_int>) -> Result {
    commute.set(c_int::from(match *op.get()? {
        OpObject::Predefined(builtin) => Op::builtin(builtin).is_commutative(),
        OpObject::User { commutative, .. } => commutative,
    }))
}

/// Computes `inoutbuf = inbuf op inoutbuf`.
pub fn MPI_Reduce_local<C: Count>(
    inbuf: Buf,
    inoutbuf: BufMut,
    count: C,
    datatype: MPI_Datatype,
    op: MPI_Op,
) -> Result {
    let reducer = op.bind(datatype)?;
    Items(inbuf, count.into(), datatype).buffer()?;
    let is_empty = Items(inoutbuf, count.into(), datatype).buffer()?.is_empty();
    ensure!(
        is_empty || inbuf != inoutbuf,
        MPI_ERR_BUFFER,
        "the two buffers are the same; they must not overlap"
    );
    // SAFETY: the program vouches for `count` items in each buffer.
    unsafe { reducer.apply(inbuf.address(), inoutbuf.address(), count.count()?) };
    Ok(())
}
