//! One test suite for every transport.
