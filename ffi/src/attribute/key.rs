//! Keys: the numbers that attributes go by, each with its callbacks.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::{OnceLock, Weak};

use crate::prelude::*;

/// A callback whose signature depends on the ABI and on the kind of object.
pub type Callback = Option<unsafe extern "C" fn()>;
type CopyFn<H> = unsafe extern "C" fn(H, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type DeleteFn<H> = unsafe extern "C" fn(H, c_int, usize, usize) -> c_int;

/// How MPICH's bindings have a callback in their language called. The `int` before the value is its kind.
pub type CopyProxy =
    unsafe extern "C" fn(Callback, c_int, c_int, usize, c_int, usize, *mut usize, *mut c_int) -> c_int;
/// Likewise.
pub type DeleteProxy = unsafe extern "C" fn(Callback, c_int, c_int, c_int, usize, usize) -> c_int;

/// Has the callbacks of key `id` called through `proxies`.
pub fn set_proxies(id: c_int, proxies: (CopyProxy, DeleteProxy)) {
    let key = lock(&KEYS).known.get(&id).and_then(|(key, _)| key.upgrade());
    key.map(|key| key.proxies.set(proxies));
}

/// What `MPI_COMM_DUP_FN` and its like are in the standard ABI, where they are not functions.
const DUP_FN: usize = 1;
/// Between the predefined keys of the two ABIs. They are used in turn, so that a stale one is caught.
const IDS: Range<c_int> = 1024..0x2400_0000;

/// What an attribute holds: an address from C, or an integer from Fortran.
#[derive(Clone, PartialEq)]
pub(super) struct Value {
    word: Arc<usize>,
    is_integer: bool,
}

impl Value {
    pub fn new(word: usize, is_integer: bool) -> Self {
        Self { word: word.into(), is_integer }
    }

    /// Fortran gets the word itself. C gets the address of an integer (MPI 4.1 §19.3.7).
    pub fn word(&self, as_integer: bool) -> usize {
        if self.is_integer && !as_integer { Arc::as_ptr(&self.word).expose_provenance() } else { *self.word }
    }
}

/// A key. It lasts until the program has freed it and no attribute has it.
pub(super) struct Key {
    pub id: c_int,
    /// The kind of object that it is for.
    noun: &'static str,
    copy: Callback,
    delete: Callback,
    state: usize,
    proxies: OnceLock<(CopyProxy, DeleteProxy)>,
}

struct Keys {
    next: c_int,
    /// Each key, and the program's own reference to it. Drop no key while this is locked.
    known: BTreeMap<c_int, (Weak<Key>, Option<Arc<Key>>)>,
}

static KEYS: Mutex<Keys> = Mutex::new(Keys { next: IDS.start, known: BTreeMap::new() });

impl Key {
    /// Makes a key for the kind of object that is called `noun`, and returns its number.
    pub fn create(noun: &'static str, copy: Callback, delete: Callback, state: usize) -> Result<c_int> {
        let mut keys = lock(&KEYS);
        let id = (keys.next..IDS.end).chain(IDS).find(|id| !keys.known.contains_key(id));
        let id = id.ok_or_else(|| fail!(MPI_ERR_NO_MEM, "no room for another key; free those not in use"))?;
        let key = Arc::new(Self { id, noun, copy, delete, state, proxies: OnceLock::new() });
        keys.known.insert(id, (Arc::downgrade(&key), Some(key)));
        keys.next = id + 1;
        Ok(id)
    }

    /// The key `id`, which must be one that the program made for objects of type `T`.
    pub fn find<T: Object>(id: c_int) -> Result<Arc<Self>> {
        let key = lock(&KEYS).known.get(&id).and_then(|(key, _)| key.upgrade());
        match (key, super::predefined::name(id)) {
            (Some(key), _) if key.noun == T::NOUN => Ok(key),
            (Some(key), _) => Err(fail!(MPI_ERR_KEYVAL, "the key is for a {}, not a {}", key.noun, T::NOUN)),
            (None, Some(name)) => Err(fail!(MPI_ERR_KEYVAL, "{name} can only be read, from a communicator")),
            (None, None) => Err(fail!(MPI_ERR_KEYVAL, "{id:#x} names no key; was it freed, or never set?")),
        }
    }

    /// Ends the program's reference to it. The caller's outlives the lock, so that is not the last.
    pub fn free(&self) {
        lock(&KEYS).known.entry(self.id).and_modify(|(_, programs)| *programs = None);
    }

    /// The value that a duplicate of `object` is to have, if any.
    pub fn copy<T: Object>(&self, object: Handle<T>, value: &Value) -> Result<Option<Value>> {
        let Some(callback) = self.copy else { return Ok(None) };
        if callback as usize == DUP_FN {
            return Ok(Some(value.clone()));
        }
        let (proxies, kind, bits) = (self.proxies.get(), value.is_integer.into(), object.bits() as c_int);
        let (word, mut copy, mut keep) = (value.word(proxies.is_some()), 0, 0);
        // SAFETY: the program gave a copy callback for this kind of object, and a pointer is passed as a word.
        let code = unsafe {
            let callback = mem::transmute::<unsafe extern "C" fn(), CopyFn<Handle<T>>>(callback);
            match proxies {
                None => callback(object, self.id, self.state, word, &mut copy, &mut keep),
                Some((proxy, _)) => {
                    proxy(self.copy, bits, self.id, self.state, kind, word, &mut copy, &mut keep)
                }
            }
        };
        let is_integer = value.is_integer && proxies.is_some();
        let copy = if copy == word { value.clone() } else { Value::new(copy, is_integer) };
        Error::from_callback(code).map(|()| (keep != 0).then_some(copy))
    }

    /// Tells the program that `object` is to lose `value`.
    pub fn delete<T: Object>(&self, object: Handle<T>, value: &Value) -> Result {
        let Some(callback) = self.delete else { return Ok(()) };
        let (kind, bits) = (value.is_integer.into(), object.bits() as c_int);
        // SAFETY: the program gave a delete callback for this kind of object, and a pointer is passed as a word.
        Error::from_callback(unsafe {
            let callback = mem::transmute::<unsafe extern "C" fn(), DeleteFn<Handle<T>>>(callback);
            match self.proxies.get() {
                None => callback(object, self.id, value.word(false), self.state),
                Some((_, proxy)) => proxy(self.delete, bits, self.id, kind, *value.word, self.state),
            }
        })
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        lock(&KEYS).known.remove(&self.id);
    }
}
