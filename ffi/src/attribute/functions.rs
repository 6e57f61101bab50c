//! Attributes and names.

pub use super::Holder;
use super::key::{Callback, Key};
use crate::prelude::*;

/// Decides what an object's duplicate gets of an attribute.
pub type MPI_Kind_copy_attr_function = Callback;
/// Hears that an object is to lose an attribute.
pub type MPI_Kind_delete_attr_function = Callback;

/// Stores what was found.
pub fn answer(found: Option<*mut c_void>, value: OutPointer, flag: Out<c_int>) -> Result {
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |found| value.set(found))
}

/// Makes a key for attributes of one kind of object.
#[doc(alias = "MPI_Keyval_create")]
pub fn MPI_Kind_create_keyval<T: Holder>(
    kind_copy_attr_fn: MPI_Kind_copy_attr_function,
    kind_delete_attr_fn: MPI_Kind_delete_attr_function,
    kind_keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result {
    let state = extra_state.expose_provenance();
    kind_keyval.checked()?.set(Key::create(T::NOUN, kind_copy_attr_fn, kind_delete_attr_fn, state)?)
}

/// Frees such a key. Attributes that have it are not affected.
#[doc(alias = "MPI_Keyval_free")]
pub fn MPI_Kind_free_keyval<T: Holder>(kind_keyval: Out<c_int>) -> Result {
    Key::find::<T>(kind_keyval.get()?)?.free();
    kind_keyval.set(MPI_KEYVAL_INVALID)
}

/// Sets an attribute, after deleting any old value.
#[doc(alias = "MPI_Attr_put")]
pub fn MPI_Kind_set_attr<T: Holder>(
    object: Handle<T>,
    kind_keyval: c_int,
    attribute_val: *mut c_void,
) -> Result {
    super::set(object, kind_keyval, attribute_val, false)
}

/// An attribute.
#[doc(alias = "MPI_Attr_get")]
pub fn MPI_Kind_get_attr<T: Holder>(
    object: Handle<T>,
    kind_keyval: c_int,
    attribute_val: OutPointer,
    flag: Out<c_int>,
) -> Result {
    let predefined = object.get()?.predefined(kind_keyval);
    answer(predefined.map_or_else(|| super::get(object, kind_keyval, false), Ok)?, attribute_val, flag)
}

/// Deletes an attribute, if the object has it.
#[doc(alias = "MPI_Attr_delete")]
pub fn MPI_Kind_delete_attr<T: Holder>(object: Handle<T>, kind_keyval: c_int) -> Result {
    object.get().and(Key::find::<T>(kind_keyval))?;
    super::delete_where(object, |key| key.id == kind_keyval)
}

/// Names an object.
pub fn MPI_Kind_set_name<T: Holder>(object: Handle<T>, kind_name: In<c_char>) -> Result {
    let (object, name) = (object.get()?, kind_name.bytes()?);
    *lock(&object.as_ref().name) = name.to_vec();
    object.announce(&String::from_utf8_lossy(&name[..name.len().min(MPI_MAX_OBJECT_NAME as usize)]));
    Ok(())
}

/// The name of an object, cut to `MPI_MAX_OBJECT_NAME`.
pub fn MPI_Kind_get_name<T: Holder>(
    object: Handle<T>,
    kind_name: Out<c_char>,
    resultlen: Out<c_int>,
) -> Result {
    let name = object.optional()?.map_or(T::NULL.1.into(), |object| lock(&object.as_ref().name).clone());
    resultlen.set(kind_name.set_text(name, MPI_MAX_OBJECT_NAME)?)
}
