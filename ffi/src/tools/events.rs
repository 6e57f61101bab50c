//! Events of the tool interface. The standard leaves it to a library which there are. Here there are
//! none, so no index and no handle is valid; `mpiexec --trace` gives a timeline instead.

pub use super::Told;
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

pub fn MPI_T_source_get_info(
    _source_index: c_int,
    _name: Told,
    _desc: Told,
    _ordering: Out<MPI_T_source_order>,
    _ticks_per_second: Out<MPI_Count>,
    _max_ticks: Out<MPI_Count>,
    _info: Out<MPI_Info>,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_INDEX))
}

pub fn MPI_T_source_get_timestamp(_source_index: c_int, _timestamp: Out<MPI_Count>) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_INDEX))
}

pub fn MPI_T_event_get_info(
    _event_index: c_int,
    _name: Told,
    _verbosity: Out<c_int>,
    _array_of_datatypes: Out<MPI_Datatype>,
    _array_of_displacements: Out<MPI_Aint>,
    _num_elements: Out<c_int>,
    _enumtype: Out<MPI_T_enum>,
    _info: Out<MPI_Info>,
    _desc: Told,
    _bind: Out<c_int>,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_INDEX))
}

pub fn MPI_T_event_handle_alloc(
    _event_index: c_int,
    _obj_handle: *mut c_void,
    _info: MPI_Info,
    _registration: Out<MPI_T_event_registration>,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_INDEX))
}

pub fn MPI_T_event_handle_free(
    _registration: MPI_T_event_registration,
    _user_data: *mut c_void,
    _free: MPI_T_event_free_cb_function,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_handle_set_info(_registration: MPI_T_event_registration, _info: MPI_Info) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_handle_get_info(
    _registration: MPI_T_event_registration,
    _info_used: Out<MPI_Info>,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_register_callback(
    _registration: MPI_T_event_registration,
    _cb_safety: MPI_T_cb_safety,
    _info: MPI_Info,
    _user_data: *mut c_void,
    _callback: MPI_T_event_cb_function,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_callback_set_info(
    _registration: MPI_T_event_registration,
    _cb_safety: MPI_T_cb_safety,
    _info: MPI_Info,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_callback_get_info(
    _registration: MPI_T_event_registration,
    _cb_safety: MPI_T_cb_safety,
    _info_used: Out<MPI_Info>,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_set_dropped_handler(
    _registration: MPI_T_event_registration,
    _dropped: MPI_T_event_dropped_cb_function,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_read(
    _instance: MPI_T_event_instance,
    _element_index: c_int,
    _buffer: *mut c_void,
) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_copy(_instance: MPI_T_event_instance, _buffer: *mut c_void) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_get_timestamp(_instance: MPI_T_event_instance, _timestamp: Out<MPI_Count>) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_event_get_source(_instance: MPI_T_event_instance, _source_index: Out<c_int>) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}
