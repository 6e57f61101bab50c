//! Attributes that programs cache on objects (MPI 4.1 §7.7). One mechanism serves every kind of
//! object. Callbacks may call MPI, so none runs under a lock.

pub mod functions;
mod key;
pub(crate) mod predefined;

use std::sync::{Arc, Mutex};

pub use self::key::{CopyProxy, DeleteProxy, set_proxies};
use self::key::{Key, Value};
use crate::comm::CommObject;
use crate::datatype::TypeObject;
use crate::lock::lock;
use crate::prelude::*;
use crate::window::WinObject;

/// A kind of object that has attributes.
pub trait Holder: Object {
    /// Where it keeps them.
    fn attributes(&self) -> &Attributes;
}

impl Holder for CommObject {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Holder for TypeObject {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Holder for WinObject {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

/// An object's attributes, oldest first.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<Attribute>>);

#[derive(Clone)]
struct Attribute {
    key: Arc<Key>,
    value: Value,
    /// Whether its delete callback is running. It can still be read, but nobody deletes it again.
    leaving: bool,
}

impl Attribute {
    fn new(key: Arc<Key>, value: Value) -> Self {
        Self { key, value, leaving: false }
    }
}

/// Marks the newest attribute that is `wanted` as leaving, and returns it.
fn claim(list: &mut [Attribute], wanted: impl Fn(&Key) -> bool) -> Option<Attribute> {
    let attribute = list.iter_mut().rfind(|attribute| !attribute.leaving && wanted(&attribute.key))?;
    attribute.leaving = true;
    Some(attribute.clone())
}

/// Deletes an attribute that was claimed, unless its callback fails.
fn release<A: Abi, T: Holder>(object: Handle<A, T>, claimed: &Attribute) -> Result<()> {
    let outcome = claimed.key.delete(object, &claimed.value);
    let mut list = lock(&object.get()?.attributes().0);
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
fn delete_where<A: Abi, T: Holder>(object: Handle<A, T>, wanted: impl Fn(&Key) -> bool) -> Result<()> {
    loop {
        let Some(claimed) = claim(&mut lock(&object.get()?.attributes().0), &wanted) else { return Ok(()) };
        release(object, &claimed)?;
    }
}

/// Deletes all of an object's attributes, newest first, until a callback fails.
pub(crate) fn clear<A: Abi, T: Holder>(object: Handle<A, T>) -> Result<()> {
    delete_where(object, |_| true)
}

/// Gives a new duplicate the attributes of `original` that their callbacks copy. If one fails, the
/// duplicate is freed.
pub(crate) fn inherit<A: Abi, T: Holder>(original: Handle<A, T>, duplicate: Out<Handle<A, T>>) -> Result<()> {
    let (attributes, heir) = (lock(&original.get()?.attributes().0).clone(), duplicate.get()?);
    for Attribute { key, value, .. } in attributes.into_iter().filter(|attribute| !attribute.leaving) {
        match key.copy(original, &value) {
            Ok(copy) => {
                lock(&heir.get()?.attributes().0).extend(copy.map(|value| Attribute::new(key, value)))
            }
            Err(error) => {
                // The first failure is the one to report.
                let _ = (clear(heir), duplicate.free());
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Sets an attribute to an address or, for Fortran, to a word that `is_integer`.
pub fn set<A: Abi, T: Holder>(
    object: Handle<A, T>,
    keyval: c_int,
    value: *mut c_void,
    is_integer: bool,
) -> Result<()> {
    let (attributes, key) = (object.get()?.attributes(), Key::find::<A, T>(keyval)?);
    loop {
        let mut list = lock(&attributes.0);
        let Some(old) = claim(&mut list, |key| key.id == keyval) else {
            list.push(Attribute::new(key, Value::new(value.expose_provenance(), is_integer)));
            return Ok(());
        };
        drop(list);
        release(object, &old)?;
    }
}

/// An attribute that the program has set, as C gets it or, if `as_integer`, as Fortran does.
pub fn get<A: Abi, T: Holder>(
    object: Handle<A, T>,
    keyval: c_int,
    as_integer: bool,
) -> Result<Option<*mut c_void>> {
    let list = lock(&object.get()?.attributes().0);
    match list.iter().rfind(|attribute| attribute.key.id == keyval) {
        Some(attribute) => Ok(Some(std::ptr::with_exposed_provenance_mut(attribute.value.word(as_integer)))),
        None => Key::find::<A, T>(keyval).map(|_| None),
    }
}

fn delete<A: Abi, T: Holder>(object: Handle<A, T>, keyval: c_int) -> Result<()> {
    object.get()?;
    Key::find::<A, T>(keyval)?;
    delete_where(object, |key| key.id == keyval)
}
