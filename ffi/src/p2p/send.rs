//! Sending.
//!
//! The functions differ only in their mode and in when they return. A ready send is a standard one,
//! as the standard allows.

use shrimpi_core::{Comm, Request, SendMode};

use super::buffered::Attachment;
use super::{Outgoing, post};
use crate::prelude::*;
use crate::status::report;

#[derive(Clone, Copy)]
enum Mode {
    Direct(SendMode),
    Buffered,
}

const BLOCKING: Mode = Mode::Direct(SendMode::Blocking);
const STANDARD: Mode = Mode::Direct(SendMode::Standard);
const SYNCHRONOUS: Mode = Mode::Direct(SendMode::Synchronous);
const BUFFERED: Mode = Mode::Buffered;

/// The arguments that every send has, as the program gave them. Whoever makes one promises that the
/// buffer stays readable for as long as the standard says.
struct Arguments<A: Abi>(*const c_void, MPI_Count, MPI_Datatype<A>, c_int, c_int, MPI_Comm<A>);

impl<A: Abi> Arguments<A> {
    #[inline(always)]
    fn outgoing(&self) -> Result<Outgoing> {
        let Self(buf, count, datatype, dest, tag, _) = *self;
        // SAFETY: the promise of whoever made these arguments.
        Ok(Outgoing::new::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag))
    }

    #[inline(always)]
    fn send_inline(self, mode: Mode) -> Result<()> {
        let comm = self.5.get()?;
        let operation = mode.start(&self.outgoing()?, &comm.core, &comm.attachment)?;
        report::<A>(comm.core.runtime().wait(operation), None)
    }

    #[inline(always)]
    fn post_inline(self, mode: Mode, request: Out<MPI_Request<A>>) -> Result<()> {
        post(self.5, request, |comm| mode.start(&self.outgoing()?, &comm.core, &comm.attachment))
    }

    // Only `MPI_Send` and `MPI_Isend` are worth a copy of the engine's fast path; the rest share these.
    #[inline(never)]
    fn send(self, mode: Mode) -> Result<()> {
        self.send_inline(mode)
    }

    #[inline(never)]
    fn post(self, mode: Mode, request: Out<MPI_Request<A>>) -> Result<()> {
        self.post_inline(mode, request)
    }

    fn init(self, mode: Mode, request: Out<MPI_Request<A>>) -> Result<()> {
        let object = self.5.get()?;
        let (outgoing, comm, attachment) = (self.outgoing()?, object.core.clone(), object.attachment.clone());
        outgoing.check(&comm)?;
        let start = move || mode.start(&outgoing, &comm, &attachment);
        request.checked()?.set(crate::request::persistent(self.5, start)?)
    }
}

impl Mode {
    #[inline(always)]
    fn start(self, outgoing: &Outgoing, comm: &Comm, attachment: &Attachment) -> Result<Request> {
        match self {
            Self::Direct(mode) => outgoing.start(comm, mode),
            Self::Buffered => attachment.send(outgoing, comm).map(|()| Request::DONE),
        }
    }
}

/// Sends in standard mode.
#[inline]
pub unsafe fn MPI_Send<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).send_inline(BLOCKING)
}

/// Sends in synchronous mode.
pub unsafe fn MPI_Ssend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).send(SYNCHRONOUS)
}

/// Sends in ready mode.
pub unsafe fn MPI_Rsend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).send(BLOCKING)
}

/// Sends in buffered mode.
pub unsafe fn MPI_Bsend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).send(BUFFERED)
}

/// Starts a send in standard mode.
#[inline]
pub unsafe fn MPI_Isend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).post_inline(STANDARD, request)
}

/// Starts a send in synchronous mode.
pub unsafe fn MPI_Issend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).post(SYNCHRONOUS, request)
}

/// Starts a send in ready mode.
pub unsafe fn MPI_Irsend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).post(STANDARD, request)
}

/// Starts a send in buffered mode.
pub unsafe fn MPI_Ibsend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).post(BUFFERED, request)
}

/// A persistent send in standard mode.
pub unsafe fn MPI_Send_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).init(STANDARD, request)
}

/// A persistent send in synchronous mode.
pub unsafe fn MPI_Ssend_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).init(SYNCHRONOUS, request)
}

/// A persistent send in ready mode.
pub unsafe fn MPI_Rsend_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).init(STANDARD, request)
}

/// A persistent send in buffered mode.
pub unsafe fn MPI_Bsend_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    Arguments(buf, count.wide(), datatype, dest, tag, comm).init(BUFFERED, request)
}
