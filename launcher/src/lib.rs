//! The mpiexec of shrimpi.
