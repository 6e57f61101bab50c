//! Hints on communicators and windows. The standard's are remembered, though few make a difference; any other
//! hint is dropped.

use crate::prelude::*;

/// A key, its default, and the values that it takes.
pub type Key = (&'static str, &'static str, fn(&str) -> bool);

/// A key that is true or false.
pub const fn flag(name: &'static str) -> Key {
    (name, "false", |value| ["true", "false"].contains(&value))
}

/// A kind of object that keeps the hints that the program has given.
pub trait Hinted: Object + AsRef<InfoObject> {
    const KEYS: &[Key];
    /// How many of the first keys count only when the object is made.
    const FIXED: usize = 0;
}

/// Copies to `hints` what `info` says of `keys`, where that makes sense.
pub fn take(hints: &InfoObject, keys: &[Key], info: Option<&InfoObject>) {
    for (key, _, takes) in keys {
        let given = info.and_then(|info| info.parsed::<String>(key)).filter(|value| takes(value));
        given.into_iter().for_each(|value| hints.set(key, value));
    }
}

/// Changes the hints that `info` names.
pub fn MPI_Kind_set_info<T: Hinted>(object: Handle<T>, info: MPI_Info) -> Result {
    take(object.get()?.as_ref(), &T::KEYS[T::FIXED..], info.optional()?);
    Ok(())
}

/// A new info object with the hints in force.
pub fn MPI_Kind_get_info<T: Hinted>(object: Handle<T>, info_used: New<MPI_Info>) -> Result {
    let hints = object.get()?.as_ref();
    let all = T::KEYS.iter().map(|&(key, default, _)| (key, hints.value(key).unwrap_or(default.into())));
    let info = InfoObject::of(all.filter(|(_, value)| !value.is_empty()));
    info.set("mpi_memory_alloc_kinds", "mpi,system");
    info_used.create(info)
}
