//! What Intel's `libmpifort` expects of `libmpi`, beyond what MPICH's does.

use std::ffi::CStr;

use crate::prelude::*;

/// Each variable that holds the address of a special object of Fortran's, and where its object lies in which common block.
const SPECIAL: [(&CStr, &CStr, usize); 9] = [
    (c"MPIR_F_MPI_BOTTOM", c"mpipriv1_", 0),
    (c"MPIR_F_MPI_IN_PLACE", c"mpipriv1_", 4),
    (c"MPI_F_STATUS_IGNORE", c"mpipriv1_", 8),
    (c"MPI_F_STATUSES_IGNORE", c"mpipriv2_", 0),
    (c"MPI_F_ERRCODES_IGNORE", c"mpipriv2_", 20),
    (c"MPI_F_ARGVS_NULL", c"mpiprivc_", 0),
    (c"MPIR_F_MPI_UNWEIGHTED", c"mpifcmb5_", 0),
    (c"MPIR_F_MPI_WEIGHTS_EMPTY", c"mpifcmb9_", 0),
    (c"MPIR_F_MPI_BUFFER_AUTOMATIC", c"mpifcmba_", 0),
];

/// Fills those in. MPICH's `libmpifort` has a function of this name itself, which this one would hide.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {
    // SAFETY: nothing is loaded, and each symbol that is found has the type that its name stands for.
    unsafe {
        let loaded = [c"libmpifort.so.12", c"libmpichfort.so.12"]
            .map(|name| libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD));
        let find = |first, name: &CStr| {
            let places = [first].into_iter().chain(loaded.into_iter().filter(|it| !it.is_null()));
            places
                .map(|place| libc::dlsym(place, name.as_ptr()))
                .find(|&it| !it.is_null() && it != mpirinitf_ as *mut c_void)
        };
        if let Some(theirs) = find(libc::RTLD_NEXT, c"mpirinitf_") {
            return std::mem::transmute::<*mut c_void, extern "C" fn()>(theirs)();
        }
        for (variable, block, offset) in SPECIAL {
            let found = find(libc::RTLD_DEFAULT, variable).zip(find(libc::RTLD_DEFAULT, block));
            found.into_iter().for_each(|(variable, block)| *variable.cast() = block.addr() + offset);
        }
    }
}

/// A reduction of `mpi_f08` is called as one in C is.
#[unsafe(no_mangle)]
extern "C" fn MPII_Op_set_f08() {}

/// The binding reports its own errors with these two.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Err_create_code(_: c_int, _: c_int, _: usize, _: c_int, class: c_int) -> c_int {
    class
}

#[unsafe(no_mangle)]
extern "C" fn MPIR_Err_return_comm(_: usize, _: usize, code: c_int) -> c_int {
    crate::errors::call(&Call("Intel's Fortran library"), || None, || Error::from_callback(code))
}

#[unsafe(no_mangle)]
extern "C" fn impi_malloc(size: usize) -> *mut c_void {
    impi_realloc(std::ptr::null_mut(), size)
}

#[unsafe(no_mangle)]
extern "C" fn impi_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the binding passes null, or a block from here.
    unsafe { libc::realloc(block, size) }
}

#[unsafe(no_mangle)]
extern "C" fn impi_free(block: *mut c_void) {
    // SAFETY: likewise.
    unsafe { libc::free(block) }
}
