//! `libmpi.so.12`: the symbols of `shrimpi-c`, as a shared library.

use shrimpi_c as _;
