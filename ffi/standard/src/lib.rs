//! `libmpi_abi.so.1`: the C functions of `shrimpi-ffi` behind the standard ABI of MPI 5.0.

#[allow(unused, clippy::all, clippy::undocumented_unsafe_blocks)]
mod exports {
    type A = shrimpi_ffi::Standard;
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
