//! Communicators between Rust and C.

use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;

use shrimpi::__private::{core_of, from_core};
use shrimpi::start::place::file_at;
use shrimpi::{Comm, Error, ErrorClass, Result};

use crate::comm::{free, lend};
use crate::prelude::MPI_Comm;

/// A communicator as C code knows it. Dropping it frees the handle, so keep it while a library may use that.
#[derive(Debug)]
pub struct Handle(c_int);

impl Handle {
    /// The `MPI_Comm`, which is also Fortran's.
    pub fn raw(&self) -> c_int {
        self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // That is refused if it is the world's, or if MPI has ended.
        let _ = free(MPI_Comm::from_bits(self.0 as u32));
    }
}

fn failed(error: crate::errors::Error) -> Error {
    Error::new(ErrorClass::Comm, error.message())
}

/// Fails if C code would call another copy of the library.
fn require_one_runtime() -> Result<()> {
    static IS_ONE: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the name is a C string.
        let find = |name: &CStr| file_at(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.addr());
        let own = file_at(require_one_runtime as *const c_void as usize);
        // A linker may export only the functions that it has seen in use, so one of these is a rare one.
        [c"PMPI_Init", c"PMPI_Graph_map"].into_iter().filter_map(find).all(|object| Some(object) == own)
    });
    let advice = "C code in this process would use another MPI library than its Rust code. Link a Rust program with \
                  `cargo::rustc-link-arg=-rdynamic`; link a Rust library before -lmpi, or name it in LD_PRELOAD";
    IS_ONE.then_some(()).ok_or_else(|| Error::new(ErrorClass::Other, advice))
}

/// [`shrimpi::init`], after which MPI is running for C code too. A library may still call `MPI_Init` and
/// `MPI_Finalize`, once each; the job then goes on for Rust.
pub fn init() -> Result<Comm> {
    require_one_runtime()?;
    let world = shrimpi::init()?;
    crate::environment::lend().map(|()| world).map_err(failed)
}

/// The same communicator for C, and not a duplicate: messages and collectives of both languages match. It
/// calls [`init`].
pub fn to_c(comm: &Comm) -> Result<Handle> {
    init()?;
    lend(core_of(comm)).map(|handle| Handle(handle.bits() as c_int)).map_err(failed)
}

/// The communicator that C code calls `handle`. It lasts even if that is freed.
pub fn from_c(handle: c_int) -> Result<Comm> {
    require_one_runtime()?;
    crate::environment::running().map_err(failed)?;
    Ok(from_core(MPI_Comm::from_bits(handle as u32).get().map_err(failed)?.core.clone()))
}

/// Has every program that runs on this library start with the parts of a [`shrimpi::Builder`], as in
/// `shrimpi_c::extend!(shrimpi::Builder::new().algorithm(Mine));`.
#[macro_export]
macro_rules! extend {
    ($builder:expr) => {
        const _: () = {
            // The loader calls what is in this section.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static REGISTER: extern "C" fn() = {
                extern "C" fn register() {
                    $crate::EXTENDED.get_or_init(|| || $builder);
                }
                register
            };
        };
    };
}
