//! Control variables. Each setting is one, as text, which can be changed until the rank starts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use shrimpi::settings::{ALL, CHOSEN, Setting, Settings};

pub use super::Told;
use super::{find, item, refusal, tell, tell_text};
use crate::prelude::*;

/// The room for a value, with its terminator.
const ROOM: usize = 4096;

fn setting(handle: MPI_T_cvar_handle) -> Result<&'static Setting> {
    ALL.get(handle.wrapping_sub(1)).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
}

/// The number of control variables.
pub fn MPI_T_cvar_get_num(num_cvar: Out<c_int>) -> Result {
    num_cvar.set(ALL.len() as c_int)
}

/// Describes one.
pub fn MPI_T_cvar_get_info(
    cvar_index: c_int,
    name: Told,
    verbosity: Out<c_int>,
    datatype: Out<MPI_Datatype>,
    enumtype: Out<MPI_T_enum>,
    desc: Told,
    bind: Out<c_int>,
    scope: Out<c_int>,
) -> Result {
    let setting = item(ALL, cvar_index)?;
    tell_text(setting.name, name);
    tell_text(setting.help, desc);
    let numbers = [MPI_T_VERBOSITY_USER_BASIC, MPI_T_BIND_NO_OBJECT, MPI_T_SCOPE_ALL_EQ];
    tell([verbosity, bind, scope].into_iter().zip(numbers));
    tell([(datatype, MPI_CHAR)]);
    tell([(enumtype, 0)]);
    Ok(())
}

/// The one of a name.
pub fn MPI_T_cvar_get_index(name: In<c_char>, cvar_index: Out<c_int>) -> Result {
    find(ALL.iter().map(|setting| setting.name), name, cvar_index)
}

/// A handle for one, and the room that its value needs.
pub fn MPI_T_cvar_handle_alloc(
    cvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: Out<MPI_T_cvar_handle>,
    count: Out<c_int>,
) -> Result {
    item(ALL, cvar_index)?;
    handle.set(cvar_index as usize + 1).and(count.set(ROOM as c_int))
}

/// Frees such a handle.
pub fn MPI_T_cvar_handle_free(handle: Out<MPI_T_cvar_handle>) -> Result {
    setting(handle.get()?).and_then(|_| handle.set(0))
}

/// Its value.
pub fn MPI_T_cvar_read(handle: MPI_T_cvar_handle, buf: BufMut) -> Result {
    let Setting { name, default, .. } = setting(handle)?;
    let value =
        lock(&CHOSEN).get(name).cloned().or_else(|| std::env::var_os(name)).filter(|it| !it.is_empty());
    Out::from(buf).set_text(value.unwrap_or(default.into()).as_bytes(), ROOM as c_int).map(drop)
}

/// Changes its value.
pub fn MPI_T_cvar_write(handle: MPI_T_cvar_handle, buf: Buf) -> Result {
    let (name, value) = (setting(handle)?.name, OsStr::from_bytes(Out::from(buf).as_input().bytes()?));
    ensure!(!crate::environment::has_begun(), MPI_T_ERR_CVAR_SET_NEVER, "");
    Settings::from_variables([(name, value)])?;
    lock(&CHOSEN).insert(name, value.into());
    Ok(())
}

/// Would describe an enumeration. No variable has one.
pub fn MPI_T_enum_get_info(_enumtype: MPI_T_enum, _num: Out<c_int>, _name: Told) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}

/// Likewise for one of its items.
pub fn MPI_T_enum_get_item(_enumtype: MPI_T_enum, _index: c_int, _value: Out<c_int>, _name: Told) -> Result {
    Err(refusal(MPI_T_ERR_INVALID_HANDLE))
}
