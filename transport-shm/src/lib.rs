//! The shared-memory transport of shrimpi.
