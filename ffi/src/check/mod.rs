//! What `--check` and AddressSanitizer need to know of a C program's buffers and objects. Rust's types rule these
//! mistakes out.
//!
//! A function says which buffers it `reads` and `writes`, and its exported symbol wraps it in a [`Watch`].
//! Unless the process is watched, each of these is one test of a flag.

mod ledger;
mod objects;
mod sanitizer;
mod shadow;
mod threads;
mod tripwire;

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicBool;

use shrimpi_core::Runtime;

use self::ledger::{Key, Use};
use self::shadow::Shadow;
use crate::prelude::*;
use crate::request;

static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static IS_CHECKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What this thread's call uses.
    static USES: RefCell<Vec<Use>> = const { RefCell::new(Vec::new()) };
    /// Whether the next shim is entered from its own watch.
    static IS_WRAPPED: Cell<bool> = const { Cell::new(false) };
}

pub fn start(runtime: &Runtime) {
    IS_CHECKED.store(runtime.is_checked(), Relaxed);
    IS_WATCHED.store(runtime.is_checked() || sanitizer::is_present(), Relaxed);
}

/// At `MPI_Finalize`.
pub fn finish() {
    if IS_CHECKED.load(Relaxed) {
        objects::warn_of_leaks();
        ledger::remark_on_leftovers();
    }
}

/// Whether the process is checked or sanitized.
#[inline(always)]
pub fn is_watched() -> bool {
    IS_WATCHED.load(Relaxed)
}

/// The call will read `buffer`.
#[inline(always)]
pub fn reads(buffer: Buffer) -> Buffer {
    if is_watched() { note(buffer, false) } else { buffer }
}

/// The call will write it.
#[inline(always)]
pub fn writes(buffer: Buffer) -> Buffer {
    if is_watched() { note(buffer, true) } else { buffer }
}

/// The same for a process that is known to be watched.
#[cold]
#[inline(never)]
pub fn note(buffer: Buffer, is_write: bool) -> Buffer {
    sanitizer::inspect(&buffer, is_write);
    if IS_CHECKED.load(Relaxed) && !buffer.is_empty() {
        USES.with_borrow_mut(|uses| uses.push(Use { buffer: buffer.clone(), is_write, shadow: None }));
    }
    buffer
}

/// Where a non-blocking receive is to put what the call has said that it [`writes`]. The program gets it at the wait.
#[inline(always)]
pub fn withhold(buffer: Buffer) -> Buffer {
    #[cold]
    #[inline(never)]
    fn shade(buffer: Buffer) -> Buffer {
        USES.with_borrow_mut(|uses| {
            let shadow = uses.last_mut().and_then(|last| Some(last.shadow.insert(Shadow::of(&buffer)?)));
            shadow.map_or(buffer, |shadow| shadow.buffer.clone())
        })
    }
    if is_watched() { shade(buffer) } else { buffer }
}

/// Ends the watch on a request that gets another handle. What is returned must run once its operation has ended.
pub fn release(request: MPI_Request) -> impl Fn() + Send + Sync + 'static {
    let left = is_watched().then(|| ledger::release(Key::Request(request.bits()))).flatten();
    let left = Mutex::new(left);
    move || drop(lock(&left).take())
}

/// Whether a receive that the program frees has to be followed to its end.
pub fn withholds(request: MPI_Request) -> bool {
    is_watched() && ledger::has_shadow(Key::Request(request.bits()))
}

/// One call of a watched process.
pub struct Watch {
    name: &'static str,
    /// Those of the call whose callback has made this one.
    outer: Vec<Use>,
    /// The operations that it may complete: each with its place among the arguments, and its number.
    awaited: Vec<(usize, Key, u64)>,
    _caller: Option<threads::Caller>,
}

impl Watch {
    /// Whether the shim that asks has yet to be wrapped in one.
    pub fn is_due() -> Option<()> {
        (!IS_WRAPPED.take()).then_some(())
    }

    /// Enters the `shim` again, which so needs no second copy.
    pub fn around(&self, shim: impl FnOnce() -> c_int) -> c_int {
        IS_WRAPPED.set(true);
        shim()
    }

    /// For the function `name`.
    pub fn new(name: &'static str) -> Self {
        let _caller = IS_CHECKED.load(Relaxed).then(|| threads::enter(name)).flatten();
        Self { name, outer: USES.take(), awaited: Vec::new(), _caller }
    }

    /// For one that may complete `requests`.
    pub fn completing(name: &'static str, requests: &[MPI_Request]) -> Self {
        let keys = requests.iter().map(|handle| Key::Request(handle.bits())).enumerate();
        let awaited = keys.filter_map(|(at, key)| Some((at, key, ledger::number(key)?))).collect();
        Self { awaited, ..Self::new(name) }
    }

    /// What the call has used.
    fn uses(&mut self) -> Vec<Use> {
        USES.replace(std::mem::take(&mut self.outer))
    }

    /// The call has finished with its buffers.
    pub fn ended(mut self, is_ok: bool) {
        let uses = self.uses();
        is_ok.then(|| ledger::compare(self.name, &uses));
    }

    /// The call has made a request.
    pub fn started(mut self, is_ok: bool, request: Out<MPI_Request>) {
        let Some(handle) = request.get().ok().filter(|handle| is_ok && !handle.is_predefined()) else {
            return self.ended(is_ok);
        };
        let (uses, key) = (self.uses(), Key::Request(handle.bits()));
        if self.name.contains("_init") {
            ledger::prepare(key, self.name, uses);
        } else {
            ledger::begin(key, self.name, uses);
        }
    }

    /// The call has started persistent requests.
    pub fn restarted(mut self, is_ok: bool, requests: &[MPI_Request]) {
        self.uses();
        requests.iter().filter(|_| is_ok).for_each(|handle| ledger::restart(Key::Request(handle.bits())));
    }

    /// The call has returned, and these are its requests now.
    pub fn completed(mut self, requests: &[MPI_Request]) {
        self.uses();
        let only_looks = self.name.starts_with("MPI_Request_get_status");
        for (at, key, number) in self.awaited {
            let is_over = requests[at].find().and_then(RequestObject::operation).is_none();
            if is_over || only_looks && request::is_complete(requests[at]) {
                ledger::end(key, Some(number), self.name);
            }
        }
    }

    /// The call has accessed a window.
    pub fn accessed(mut self, is_ok: bool, win: MPI_Win) {
        let uses = self.uses();
        is_ok.then(|| ledger::lend(Key::Window(win.bits()), self.name, uses));
    }

    /// The call has completed some accesses to it.
    pub fn synchronised(mut self, win: MPI_Win) {
        self.uses();
        ledger::end(Key::Window(win.bits()), None, self.name);
    }

    /// The call has made an object.
    pub fn made<T: Object>(mut self, is_ok: bool, new: Out<Handle<T>>) {
        self.uses();
        let handle = new.get().ok().filter(|it| is_ok && IS_CHECKED.load(Relaxed) && !it.is_predefined());
        handle.into_iter().for_each(|handle| objects::note::<T>(handle.bits(), self.name));
    }
}
