//! Attributes that programs cache on objects (MPI 4.1 §7.7). One mechanism serves every kind of
//! object. Callbacks may call MPI, so none runs under a lock.

pub mod functions;
mod key;
pub mod predefined;

pub use self::key::{CopyProxy, DeleteProxy, set_proxies};
use self::key::{Key, Value};
use crate::prelude::*;

/// A kind of object that has attributes and a name.
pub trait Holder: Object + AsRef<Cached> {
    /// If `keyval` is predefined for it, its value, which may be unset.
    fn predefined(&self, _keyval: c_int) -> Option<Option<*mut c_void>> {
        None
    }

    /// Tells reports and traces of its new name.
    fn announce(&self, _name: &str) {}
}

/// What a program has left on an object.
#[derive(Default)]
pub struct Cached {
    /// Oldest first.
    attributes: Mutex<Vec<Attribute>>,
    name: Mutex<Vec<u8>>,
}

impl Cached {
    pub fn named(name: &str) -> Self {
        Self { name: Mutex::new(name.into()), ..Self::default() }
    }
}

#[derive(Clone)]
struct Attribute {
    key: Arc<Key>,
    value: Value,
    /// Whether its delete callback is running. It can still be read, but nobody deletes it again.
    leaving: bool,
}

/// Marks the newest attribute that is `wanted` as leaving, and returns it.
fn claim(list: &mut [Attribute], wanted: impl Fn(&Key) -> bool) -> Option<Attribute> {
    let attribute = list.iter_mut().rfind(|attribute| !attribute.leaving && wanted(&attribute.key))?;
    attribute.leaving = true;
    Some(attribute.clone())
}

/// Deletes an attribute that was claimed, unless its callback fails.
fn release<T: Holder>(object: Handle<T>, claimed: &Attribute) -> Result {
    let outcome = claimed.key.delete(object, &claimed.value);
    let mut list = lock(&object.get()?.as_ref().attributes);
    let same =
        |other: &Attribute| other.leaving && other.key.id == claimed.key.id && other.value == claimed.value;
    match list.iter().rposition(same) {
        Some(place) if outcome.is_ok() => drop(list.remove(place)),
        Some(place) => list[place].leaving = false,
        None => {}
    }
    outcome
}

/// Deletes the attributes that are `wanted`, newest first, until a callback fails.
fn delete_where<T: Holder>(object: Handle<T>, wanted: impl Fn(&Key) -> bool) -> Result {
    loop {
        let Some(claimed) = claim(&mut lock(&object.get()?.as_ref().attributes), &wanted) else {
            return Ok(());
        };
        release(object, &claimed)?;
    }
}

/// Deletes all of an object's attributes, newest first, until a callback fails.
pub fn clear<T: Holder>(object: Handle<T>) -> Result {
    delete_where(object, |_| true)
}

/// Gives a new duplicate the attributes of `original` that their callbacks copy. If one fails, the
/// duplicate is freed.
pub fn inherit<T: Holder>(original: Handle<T>, duplicate: Out<Handle<T>>) -> Result {
    let (attributes, heir) = (lock(&original.get()?.as_ref().attributes).clone(), duplicate.get()?);
    for Attribute { key, value, .. } in attributes.into_iter().filter(|attribute| !attribute.leaving) {
        // The first failure is the one to report.
        let copy = key.copy(original, &value).inspect_err(|_| drop((clear(heir), duplicate.free())))?;
        let attribute = copy.map(|value| Attribute { key, value, leaving: false });
        lock(&heir.get()?.as_ref().attributes).extend(attribute);
    }
    Ok(())
}

/// Sets an attribute to an address or, for Fortran, to a word that `is_integer`.
pub fn set<T: Holder>(object: Handle<T>, keyval: c_int, value: *mut c_void, is_integer: bool) -> Result {
    let (attributes, key) = (&object.get()?.as_ref().attributes, Key::find::<T>(keyval)?);
    loop {
        let mut list = lock(attributes);
        let Some(old) = claim(&mut list, |key| key.id == keyval) else {
            let value = Value::new(value.expose_provenance(), is_integer);
            list.push(Attribute { key, value, leaving: false });
            return Ok(());
        };
        drop(list);
        release(object, &old)?;
    }
}

/// An attribute that the program has set, as C gets it or, if `as_integer`, as Fortran does.
pub fn get<T: Holder>(object: Handle<T>, keyval: c_int, as_integer: bool) -> Result<Option<*mut c_void>> {
    let list = lock(&object.get()?.as_ref().attributes);
    match list.iter().rfind(|attribute| attribute.key.id == keyval) {
        Some(attribute) => Ok(Some(std::ptr::with_exposed_provenance_mut(attribute.value.word(as_integer)))),
        None => Key::find::<T>(keyval).map(|_| None),
    }
}
