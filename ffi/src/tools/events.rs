//! Events of the tool interface. The standard leaves it to a library which there are. Here there are
//! none, so no index and no handle is valid; `mpiexec --trace` gives a timeline instead.

use super::{find, refusal};
use crate::prelude::*;

pub fn MPI_T_source_get_num(num_sources: Out<c_int>) -> Result {
    num_sources.set(0)
}

pub fn MPI_T_event_get_num(num_events: Out<c_int>) -> Result {
    num_events.set(0)
}

pub fn MPI_T_event_get_index(name: In<c_char>, event_index: Out<c_int>) -> Result {
    find(std::iter::empty(), name, event_index)
}

/// Exports functions that fail with `$class` whatever their arguments, which only `events.h` knows of.
macro_rules! refused {
    ($class:ident: $($name:ident)*) => {$(const _: () = {

        crate::errors::export!($name() { super::call(stringify!($name), || Err(refusal($class))) });
    };)*};
}

refused! { MPI_T_ERR_INVALID_INDEX:
    MPI_T_source_get_info MPI_T_source_get_timestamp MPI_T_event_get_info MPI_T_event_handle_alloc
}

refused! { MPI_T_ERR_INVALID_HANDLE:
    MPI_T_event_handle_free MPI_T_event_handle_set_info MPI_T_event_handle_get_info
    MPI_T_event_register_callback MPI_T_event_callback_set_info MPI_T_event_callback_get_info
    MPI_T_event_set_dropped_handler MPI_T_event_read MPI_T_event_copy MPI_T_event_get_timestamp
    MPI_T_event_get_source
}
