//! Attributes. The functions with no kind of object in their names are those of MPI 1.

use super::key::{Callback, Key};
use super::predefined;
use crate::comm::CommObject;
use crate::datatype::TypeObject;
use crate::prelude::*;
use crate::window::WinObject;

/// Decides what a communicator's duplicate gets of an attribute.
pub type MPI_Comm_copy_attr_function = Callback;
/// Hears that a communicator is to lose an attribute.
pub type MPI_Comm_delete_attr_function = Callback;
/// Decides what a datatype's duplicate gets of an attribute.
pub type MPI_Type_copy_attr_function = Callback;
/// Hears that a datatype is to lose an attribute.
pub type MPI_Type_delete_attr_function = Callback;
/// Is never called, as a window has no duplicates.
pub type MPI_Win_copy_attr_function = Callback;
/// Hears that a window is to lose an attribute.
pub type MPI_Win_delete_attr_function = Callback;

/// Stores what was found.
pub fn answer(found: Option<*mut c_void>, value: OutPointer, flag: Out<c_int>) -> Result<()> {
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |found| value.set(found))
}

/// Makes a key for attributes of communicators.
pub fn MPI_Comm_create_keyval(
    comm_copy_attr_fn: MPI_Comm_copy_attr_function,
    comm_delete_attr_fn: MPI_Comm_delete_attr_function,
    comm_keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    Key::create::<CommObject>(comm_copy_attr_fn, comm_delete_attr_fn, extra_state, comm_keyval)
}

/// Frees such a key. Attributes that have it are not affected.
pub fn MPI_Comm_free_keyval<A: Abi>(comm_keyval: Out<c_int>) -> Result<()> {
    Key::free::<A, CommObject>(comm_keyval)
}

/// Sets an attribute of a communicator, after deleting any old value.
pub fn MPI_Comm_set_attr<A: Abi>(
    comm: MPI_Comm<A>,
    comm_keyval: c_int,
    attribute_val: *mut c_void,
) -> Result<()> {
    super::set(comm, comm_keyval, attribute_val, false)
}

/// An attribute of a communicator.
pub fn MPI_Comm_get_attr<A: Abi>(
    comm: MPI_Comm<A>,
    comm_keyval: c_int,
    attribute_val: OutPointer,
    flag: Out<c_int>,
) -> Result<()> {
    comm.get()?;
    answer(
        predefined::get::<A>(comm_keyval).map_or_else(|| super::get(comm, comm_keyval, false), Ok)?,
        attribute_val,
        flag,
    )
}

/// Deletes an attribute of a communicator, if it has it.
pub fn MPI_Comm_delete_attr<A: Abi>(comm: MPI_Comm<A>, comm_keyval: c_int) -> Result<()> {
    super::delete(comm, comm_keyval)
}

/// Makes a key for attributes of datatypes.
pub fn MPI_Type_create_keyval(
    type_copy_attr_fn: MPI_Type_copy_attr_function,
    type_delete_attr_fn: MPI_Type_delete_attr_function,
    type_keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    Key::create::<TypeObject>(type_copy_attr_fn, type_delete_attr_fn, extra_state, type_keyval)
}

/// Frees such a key. Attributes that have it are not affected.
pub fn MPI_Type_free_keyval<A: Abi>(type_keyval: Out<c_int>) -> Result<()> {
    Key::free::<A, TypeObject>(type_keyval)
}

/// Sets an attribute of a datatype, after deleting any old value.
pub fn MPI_Type_set_attr<A: Abi>(
    datatype: MPI_Datatype<A>,
    type_keyval: c_int,
    attribute_val: *mut c_void,
) -> Result<()> {
    super::set(datatype, type_keyval, attribute_val, false)
}

/// An attribute of a datatype.
pub fn MPI_Type_get_attr<A: Abi>(
    datatype: MPI_Datatype<A>,
    type_keyval: c_int,
    attribute_val: OutPointer,
    flag: Out<c_int>,
) -> Result<()> {
    answer(super::get(datatype, type_keyval, false)?, attribute_val, flag)
}

/// Deletes an attribute of a datatype, if it has it.
pub fn MPI_Type_delete_attr<A: Abi>(datatype: MPI_Datatype<A>, type_keyval: c_int) -> Result<()> {
    super::delete(datatype, type_keyval)
}

/// Makes a key for attributes of windows.
pub fn MPI_Win_create_keyval(
    win_copy_attr_fn: MPI_Win_copy_attr_function,
    win_delete_attr_fn: MPI_Win_delete_attr_function,
    win_keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    Key::create::<WinObject>(win_copy_attr_fn, win_delete_attr_fn, extra_state, win_keyval)
}

/// Frees such a key. Attributes that have it are not affected.
pub fn MPI_Win_free_keyval<A: Abi>(win_keyval: Out<c_int>) -> Result<()> {
    Key::free::<A, WinObject>(win_keyval)
}

/// Sets an attribute of a window, after deleting any old value.
pub fn MPI_Win_set_attr<A: Abi>(
    win: MPI_Win<A>,
    win_keyval: c_int,
    attribute_val: *mut c_void,
) -> Result<()> {
    super::set(win, win_keyval, attribute_val, false)
}

/// An attribute of a window.
pub fn MPI_Win_get_attr<A: Abi>(
    win: MPI_Win<A>,
    win_keyval: c_int,
    attribute_val: OutPointer,
    flag: Out<c_int>,
) -> Result<()> {
    let predefined = win.get()?.predefined::<A>(win_keyval);
    answer(
        predefined.map_or_else(|| super::get(win, win_keyval, false), |it| Ok(Some(it)))?,
        attribute_val,
        flag,
    )
}

/// Deletes an attribute of a window, if it has it.
pub fn MPI_Win_delete_attr<A: Abi>(win: MPI_Win<A>, win_keyval: c_int) -> Result<()> {
    super::delete(win, win_keyval)
}

/// `MPI_Comm_create_keyval`.
pub fn MPI_Keyval_create(
    copy_fn: MPI_Comm_copy_attr_function,
    delete_fn: MPI_Comm_delete_attr_function,
    keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    MPI_Comm_create_keyval(copy_fn, delete_fn, keyval, extra_state)
}

/// `MPI_Comm_free_keyval`.
pub fn MPI_Keyval_free<A: Abi>(keyval: Out<c_int>) -> Result<()> {
    MPI_Comm_free_keyval::<A>(keyval)
}

/// `MPI_Comm_set_attr`.
pub fn MPI_Attr_put<A: Abi>(comm: MPI_Comm<A>, keyval: c_int, attribute_val: *mut c_void) -> Result<()> {
    MPI_Comm_set_attr(comm, keyval, attribute_val)
}

/// `MPI_Comm_get_attr`.
pub fn MPI_Attr_get<A: Abi>(
    comm: MPI_Comm<A>,
    keyval: c_int,
    attribute_val: OutPointer,
    flag: Out<c_int>,
) -> Result<()> {
    MPI_Comm_get_attr(comm, keyval, attribute_val, flag)
}

/// `MPI_Comm_delete_attr`.
pub fn MPI_Attr_delete<A: Abi>(comm: MPI_Comm<A>, keyval: c_int) -> Result<()> {
    MPI_Comm_delete_attr(comm, keyval)
}
