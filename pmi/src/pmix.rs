//! A rank's end of PMIx, whose wire is private to its library. That is loaded at run time.
//!
//! The layouts and numbers are those of the PMIx Standard's ABI, which every libpmix.so.2 has.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};

use rustix::net::SendFlags;

use crate::client::{Protocol, checked};
use crate::{Client, Result};

/// The variable that names the library, if the loader would not find it.
const LIBRARY: &str = "SHRIMPI_PMIX_LIBRARY";

const BOOL: u16 = 1;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;
/// The scope of a value that all ranks may read.
const GLOBAL: u8 = 3;
const WHOLE_JOB: u32 = u32::MAX - 1;
/// The status of a non-blocking call that has finished already, and makes no callback.
const DONE: c_int = -157;

#[derive(Clone, Copy)]
#[repr(C)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    bytes: Bytes,
    _widest: [usize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Bytes(*const u8, usize);

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

// SAFETY: the only ones that are made hold a flag, and no pointer.
unsafe impl Sync for Info {}

impl Info {
    const fn flag(name: &str) -> Self {
        let mut key = [0; 512];
        key.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self { key, flags: 0, value: Value { kind: BOOL, data: Data { flag: true } } }
    }
}

/// Has a fence bring every rank's values here, so that no get has to ask another host.
static COLLECT: Info = Info::flag("pmix.collect");
/// Has a get fail at once if the value is not on this host, and not wait for it.
static IMMEDIATE: Info = Info::flag("pmix.immediate");

type Callback = extern "C" fn(c_int, *mut c_void);

fn file() -> String {
    std::env::var(LIBRARY)
        .ok()
        .filter(|file| !file.is_empty() && file != "auto")
        .unwrap_or("libpmix.so.2".into())
}

shrimpi_core::library!(Calls from file(), {
    PMIx_Init(*mut Process, *const Info, usize) -> c_int;
    PMIx_Put(u8, *const c_char, *const Value) -> c_int;
    PMIx_Commit() -> c_int;
    PMIx_Fence_nb(*const Process, usize, *const Info, usize, Callback, *mut c_void) -> c_int;
    PMIx_Get(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int;
    PMIx_Finalize(*const Info, usize) -> c_int;
    PMIx_Abort(c_int, *const c_char, *const Process, usize) -> c_int;
    PMIx_Error_string(c_int) -> *const c_char;
});

impl Calls {
    fn check(&self, what: &str, status: c_int) -> Result<()> {
        // SAFETY: it gives a static string for any number.
        let cause = || unsafe { CStr::from_ptr((self.PMIx_Error_string)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(format!("PMIx cannot {what}: {}", cause())) }
    }
}

pub(crate) struct Pmix {
    calls: &'static Calls,
    me: Process,
    /// The library's thread writes the status of each fence to the second, which is never closed.
    fences: (UnixStream, &'static UnixStream),
}

impl Pmix {
    pub fn connect() -> Result<Client> {
        let calls =
            Calls::get().map_err(|cause| format!("{cause}; name the launcher's libpmix in {LIBRARY}"))?;
        let (ours, theirs) = UnixStream::pair().map_err(|error| format!("cannot make a socket: {error}"))?;
        let mut me = Process { namespace: [0; 256], rank: 0 };
        // SAFETY: it fills in `me`.
        calls.check("reach the launcher", unsafe { (calls.PMIx_Init)(&mut me, null(), 0) })?;
        let pmix = Self { calls, me, fences: (ours, Box::leak(Box::new(theirs))) };
        let number = |rank, key| {
            // SAFETY: the kind says which member is set.
            pmix.look_up(rank, key, UINT32, |data| unsafe { data.number } as usize)
        };
        let (size, appnum) =
            (number(WHOLE_JOB, "pmix.job.size")?, number(me.rank, "pmix.appnum").unwrap_or(0));
        let universe_size = number(WHOLE_JOB, "pmix.univ.size").unwrap_or(0);
        Ok(Client::new(pmix, [me.rank as usize, size, appnum, universe_size]))
    }

    /// What `read` makes of the value, which must be of this `kind`.
    fn look_up<T>(&self, rank: u32, key: &str, kind: u16, read: impl FnOnce(&Data) -> T) -> Result<T> {
        let (name, mut value) = (CString::new(key).unwrap_or_default(), null_mut());
        // SAFETY: on success the value is ours, and it and its bytes are from `malloc`.
        unsafe {
            let status =
                (self.calls.PMIx_Get)(&Process { rank, ..self.me }, name.as_ptr(), &IMMEDIATE, 1, &mut value);
            self.calls.check(&format!("find {key}"), status)?;
            let found = value.as_ref().filter(|value| value.kind == kind).map(|value| read(&value.data));
            if found.is_some() && kind == BYTE_OBJECT {
                libc::free((*value).data.bytes.0.cast_mut().cast());
            }
            libc::free(value.cast());
            found.ok_or_else(|| format!("PMIx has a value of another type under {key}"))
        }
    }
}

extern "C" fn fenced(status: c_int, socket: *mut c_void) {
    // SAFETY: it is the descriptor that is never closed.
    let socket = unsafe { BorrowedFd::borrow_raw(socket.addr() as c_int) };
    // It fails only if nobody is left to wait.
    let _ =
        rustix::io::retry_on_intr(|| rustix::net::send(socket, &status.to_ne_bytes(), SendFlags::NOSIGNAL));
}

impl Protocol for Pmix {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let name = CString::new(checked(key)?).unwrap_or_default();
        let value = Value { kind: BYTE_OBJECT, data: Data { bytes: Bytes(value.as_ptr(), value.len()) } };
        // SAFETY: the key and the bytes are copied during the call.
        let status = unsafe { (self.calls.PMIx_Put)(GLOBAL, name.as_ptr(), &value) };
        self.calls.check(&format!("store {key}"), status)?;
        // SAFETY: the library has been initialised.
        self.calls.check(&format!("publish {key}"), unsafe { (self.calls.PMIx_Commit)() })
    }

    fn get_from(&self, author: usize, key: &str) -> Result<Vec<u8>> {
        // SAFETY: the kind says which member is set, and its pointer is null only if there are no bytes.
        self.look_up(author as u32, checked(key)?, BYTE_OBJECT, |data| unsafe {
            let Bytes(start, len) = data.bytes;
            if len == 0 { Vec::new() } else { std::slice::from_raw_parts(start, len).to_vec() }
        })
    }

    fn barrier_enter(&self) -> Result<()> {
        let socket = std::ptr::without_provenance_mut(self.fences.1.as_raw_fd() as usize);
        // SAFETY: no processes mean the whole job, and the directive outlives the fence.
        let status = unsafe { (self.calls.PMIx_Fence_nb)(null(), 0, &COLLECT, 1, fenced, socket) };
        if status != DONE {
            return self.calls.check("start a barrier", status);
        }
        fenced(0, socket);
        Ok(())
    }

    fn barrier_leave(&self) -> Result<()> {
        let mut status = [0; size_of::<c_int>()];
        (&self.fences.0).read_exact(&mut status).map_err(|error| format!("lost PMIx: {error}"))?;
        self.calls.check("wait for the other ranks", c_int::from_ne_bytes(status))
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.fences.0.as_fd()
    }

    fn finalize(&self) -> Result<()> {
        // SAFETY: it takes no directives. Later calls only fail.
        self.calls.check("take leave", unsafe { (self.calls.PMIx_Finalize)(null(), 0) })
    }

    fn abort(&self, code: i32) {
        // SAFETY: no processes mean the whole job.
        unsafe { (self.calls.PMIx_Abort)(code, c"a rank has aborted the job".as_ptr(), null(), 0) };
    }
}
