//! The declarations of `solver.c`, as a `-sys` crate would have them, and a function for `main.c`.

use std::ffi::c_int;

unsafe extern "C" {
    pub safe fn solver_start();
    pub safe fn solver_end();
    pub safe fn solver_total(comm: c_int, value: c_int) -> c_int;
}

#[unsafe(no_mangle)]
extern "C" fn largest_rank(comm: c_int) -> c_int {
    let largest =
        || shrimpi_c::from_c(comm)?.allreduce_value(shrimpi::init()?.rank() as c_int, shrimpi::op::Max);
    largest().expect("the call fails")
}
