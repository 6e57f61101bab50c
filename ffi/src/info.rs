//! Info objects. They work before `MPI_Init` and after `MPI_Finalize` too.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use crate::prelude::*;

/// The longest key. The standard allows no more, and the standard ABI's constant counts the terminator.
const LONGEST_KEY: usize = 255;
const LONGEST_VALUE: usize = MPI_MAX_INFO_VAL as usize;

/// What an `MPI_Info` names: keys with values, in the order that they were first set.
#[derive(Default)]
pub struct InfoObject(Mutex<Vec<(Vec<u8>, Vec<u8>)>>);

impl InfoObject {
    /// One with these keys and values.
    pub fn of(entries: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>) -> Self {
        let info = Self::default();
        entries.into_iter().for_each(|(key, value)| info.set(key, value));
        info
    }

    /// The value of `key`.
    pub fn value(&self, key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        lock(&self.0).iter().find(|(name, _)| name == key.as_ref()).map(|(_, value)| value.clone())
    }

    /// The same, if it is a `T`, with or without space around it.
    pub fn parsed<T: FromStr>(&self, key: &str) -> Option<T> {
        str::from_utf8(&self.value(key)?).ok()?.trim().parse().ok()
    }

    /// The keys and their values, with anything that is not UTF-8 replaced.
    pub fn texts(&self) -> Vec<(String, String)> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        lock(&self.0).iter().map(|(key, value)| (text(key), text(value))).collect()
    }

    /// Sets `key` to as much of `value` as a value can hold.
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().iter().copied().take(LONGEST_VALUE).collect());
        let mut entries = lock(&self.0);
        match entries.iter_mut().find(|(name, _)| name == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key.to_vec(), value)),
        }
    }

    /// What can be known of how this process was started without asking the launcher.
    pub fn of_process() -> Self {
        let (info, system, mut words) = (Self::default(), rustix::system::uname(), env::args_os());
        if let Some(command) = words.next() {
            info.set("command", command.as_bytes());
        }
        if words.len() > 0 {
            info.set("argv", words.collect::<Vec<_>>().join(OsStr::new(" ")).as_bytes());
        }
        info.set("host", system.nodename().to_bytes());
        info.set("arch", system.machine().to_bytes());
        if let Ok(folder) = env::current_dir() {
            info.set("wdir", folder.as_os_str().as_bytes());
        }
        info
    }
}

fn checked_key<'call>(key: In<c_char>) -> Result<&'call [u8]> {
    match key.bytes() {
        Ok(key) if (1..=LONGEST_KEY).contains(&key.len()) => Ok(key),
        _ => Err(fail!(MPI_ERR_INFO_KEY, "a key must have 1 to {LONGEST_KEY} characters")),
    }
}

/// Looks `key` up, says in `flag` whether it is there, and if so passes its value to `found`.
fn look_up(
    info: MPI_Info,
    key: In<c_char>,
    flag: Out<c_int>,
    found: impl FnOnce(Vec<u8>) -> Result,
) -> Result {
    let value = info.get()?.value(checked_key(key)?);
    flag.set(value.is_some().into())?;
    value.map_or(Ok(()), found)
}

/// Makes an empty info object.
pub fn MPI_Info_create(info: New<MPI_Info>) -> Result {
    info.create(InfoObject::default())
}

/// Makes one like `MPI_INFO_ENV`, with the keys that are known before `MPI_Init`.
pub fn MPI_Info_create_env(_argc: c_int, _argv: *mut *mut c_char, info: New<MPI_Info>) -> Result {
    info.create(InfoObject::of_process())
}

/// Copies an info object.
pub fn MPI_Info_dup(info: MPI_Info, newinfo: New<MPI_Info>) -> Result {
    let entries = lock(&info.get()?.0).clone();
    newinfo.create(InfoObject(Mutex::new(entries)))
}

/// Frees an info object.
pub fn MPI_Info_free(info: Out<MPI_Info>) -> Result {
    info.free().map(drop)
}

/// Gives a key a value.
pub fn MPI_Info_set(info: MPI_Info, key: In<c_char>, value: In<c_char>) -> Result {
    let (info, key) = (info.get()?, checked_key(key)?);
    let value = value.bytes().ok().filter(|value| value.len() <= LONGEST_VALUE);
    let refusal = || fail!(MPI_ERR_INFO_VALUE, "a value must have at most {LONGEST_VALUE} characters");
    info.set(key, value.ok_or_else(refusal)?);
    Ok(())
}

/// Removes a key.
pub fn MPI_Info_delete(info: MPI_Info, key: In<c_char>) -> Result {
    let (mut entries, key) = (lock(&info.get()?.0), checked_key(key)?);
    let place = entries.iter().position(|(name, _)| name == key);
    let place = place.ok_or_else(|| fail!(MPI_ERR_INFO_NOKEY, "there is no key \"{}\"", key.escape_ascii()));
    place.map(|place| drop(entries.remove(place)))
}

/// As much of a value as fits in `buflen` bytes, and how many the whole of it needs.
pub fn MPI_Info_get_string(
    info: MPI_Info,
    key: In<c_char>,
    buflen: Out<c_int>,
    value: Out<c_char>,
    flag: Out<c_int>,
) -> Result {
    let room = buflen.get()?.natural(MPI_ERR_ARG, "length of a buffer")? as c_int;
    look_up(info, key, flag, |text| {
        value.set_text(&text, room).and_then(|_| buflen.set(text.len() as c_int + 1))
    })
}

/// Up to `valuelen` characters of a value, and a terminator after them.
pub fn MPI_Info_get(
    info: MPI_Info,
    key: In<c_char>,
    valuelen: c_int,
    value: Out<c_char>,
    flag: Out<c_int>,
) -> Result {
    let room = (valuelen.natural(MPI_ERR_ARG, "length of a buffer")? as c_int).saturating_add(1);
    look_up(info, key, flag, |text| value.set_text(text, room).map(drop))
}

/// The number of characters in a value.
pub fn MPI_Info_get_valuelen(
    info: MPI_Info,
    key: In<c_char>,
    valuelen: Out<c_int>,
    flag: Out<c_int>,
) -> Result {
    look_up(info, key, flag, |text| valuelen.set(text.len() as c_int))
}

/// The number of keys.
pub fn MPI_Info_get_nkeys(info: MPI_Info, nkeys: Out<c_int>) -> Result {
    nkeys.set(lock(&info.get()?.0).len() as c_int)
}

/// One of the keys, counting from 0.
pub fn MPI_Info_get_nthkey(info: MPI_Info, n: c_int, key: Out<c_char>) -> Result {
    let entries = lock(&info.get()?.0);
    let missing = || fail!(MPI_ERR_ARG, "there is no key number {n} among {}", entries.len());
    key.set_text(&entries.get(n as usize).ok_or_else(missing)?.0, LONGEST_KEY as c_int + 1).map(drop)
}

/// The sizes of the integer types that the standard ABI leaves to the platform.
pub fn MPI_Abi_get_info(info: New<MPI_Info>) -> Result {
    let keys = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"];
    info.create(InfoObject::of(keys.map(|key| (key, size_of::<MPI_Count>().to_string()))))
}
