//! A small, fast MPI runtime.
