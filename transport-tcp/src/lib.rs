//! The TCP transport of shrimpi.
