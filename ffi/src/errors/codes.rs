//! Error codes and classes.
//!
//! A code of ours is its class in the low 7 bits, under the number of a slot that holds its message.
//! The slots are reused in turn; a code that is older than they are still has its class. The codes
//! that a program adds lie above `MPI_ERR_LASTCODE`.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use crate::lock::lock;
use crate::prelude::*;

const CLASS_BITS: u32 = 7;
/// As many as keep a code within the standard ABI's `MPI_ERR_LASTCODE`. Slot 0 is the bare class.
const SLOTS: c_int = MPI_ERR_LASTCODE.standard as c_int >> CLASS_BITS;

struct Codes {
    /// By slot: the code last made there, and its message.
    recent: BTreeMap<c_int, (c_int, String)>,
    last_slot: c_int,
    added: BTreeMap<c_int, Added>,
}

/// A class or a code that the program added. A class is its own class.
struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
    /// How many added codes have it as their class.
    members: usize,
}

fn codes() -> MutexGuard<'static, Codes> {
    static CODES: Mutex<Codes> =
        Mutex::new(Codes { recent: BTreeMap::new(), last_slot: 0, added: BTreeMap::new() });
    lock(&CODES)
}

impl Codes {
    fn class<A: Abi>(&self, code: c_int) -> Result<c_int> {
        let class = match self.added.get(&code) {
            Some(added) => Some(added.class),
            None => predefined_class::<A>(code).map(A::int),
        };
        class.ok_or_else(|| fail!(MPI_ERR_ARG, "{code} is not an error code"))
    }

    fn text<A: Abi>(&self, code: c_int) -> Option<Vec<u8>> {
        if let Some(added) = self.added.get(&code) {
            return Some(added.text.clone().unwrap_or_default());
        }
        let class = predefined_class::<A>(code)?;
        Some(match self.recent.get(&(code >> CLASS_BITS)) {
            Some((recorded, message)) if *recorded == code => format!("{}: {message}", class.name).into(),
            _ => format!("{}: {}", class.name, meaning(class)).into(),
        })
    }

    fn last<A: Abi>(&self) -> c_int {
        self.added.last_key_value().map_or(A::int(MPI_ERR_LASTCODE), |(&code, _)| code)
    }

    /// Adds a code of `class`, or with `None` a class.
    fn add<A: Abi>(&mut self, class: Option<c_int>) -> c_int {
        let code = self.last::<A>() + 1;
        self.added.insert(code, Added { class: class.unwrap_or(code), text: None, members: 0 });
        if let Some(class) = class.and_then(|class| self.added.get_mut(&class)) {
            class.members += 1;
        }
        code
    }

    fn added(&mut self, code: c_int) -> Result<&mut Added> {
        self.added
            .get_mut(&code)
            .ok_or_else(|| fail!(MPI_ERR_ARG, "{code} is not a code that the program added"))
    }

    fn remove(&mut self, code: c_int, is_class: bool) -> Result<()> {
        let added = self.added(code)?;
        if (added.class == code) != is_class {
            return Err(fail!(MPI_ERR_ARG, "{code} is {}an error class", if is_class { "not " } else { "" }));
        }
        if added.text.is_some() || added.members > 0 {
            return Err(fail!(MPI_ERR_OTHER, "{code} still has a string or codes; remove those first"));
        }
        if let Some(class) = self.added.remove(&code).and_then(|removed| self.added.get_mut(&removed.class)) {
            class.members -= 1;
        }
        Ok(())
    }
}

fn predefined_class<A: Abi>(code: c_int) -> Option<Constant> {
    let class = code & ((1 << CLASS_BITS) - 1);
    let ours = (0..=SLOTS).contains(&(code >> CLASS_BITS)) && (class != 0 || code == 0);
    let known = ERROR_CLASSES.iter().copied().find(|&known| ours && A::int(known) == class);
    known.or(TOOL_ERRORS.iter().copied().chain([MPI_ERR_LASTCODE]).find(|&it| A::int(it) == code))
}

/// What a class says when there is no message.
fn meaning(class: Constant) -> &'static str {
    match class {
        MPI_SUCCESS => "no error",
        MPI_ERR_BUFFER => "a buffer is not usable",
        MPI_ERR_COUNT => "a count is out of range",
        MPI_ERR_TYPE => "a datatype is not valid",
        MPI_ERR_TAG => "a tag is out of range",
        MPI_ERR_COMM => "a communicator is not valid",
        MPI_ERR_RANK => "a rank is out of range",
        MPI_ERR_REQUEST => "a request is not valid",
        MPI_ERR_ROOT => "a root is out of range",
        MPI_ERR_GROUP => "a group is not valid",
        MPI_ERR_OP => "a reduction is not valid",
        MPI_ERR_TOPOLOGY => "the communicator lacks the topology that the call needs",
        MPI_ERR_DIMS => "a dimension is not valid",
        MPI_ERR_ARG => "an argument is not valid",
        MPI_ERR_TRUNCATE => "a message is longer than the buffer that receives it",
        MPI_ERR_INTERN => "a fault in shrimpi itself",
        MPI_ERR_PENDING => "the request has not completed",
        MPI_ERR_IN_STATUS => "a request failed; the MPI_ERROR field of each status has its code",
        MPI_ERR_BASE => "the address is not from MPI_Alloc_mem",
        MPI_ERR_INFO | MPI_ERR_INFO_KEY | MPI_ERR_INFO_NOKEY | MPI_ERR_INFO_VALUE => {
            "an info object, key or value is not valid"
        }
        MPI_ERR_KEYVAL => "an attribute's key is not valid",
        MPI_ERR_NO_MEM => "memory has run out",
        MPI_ERR_NOT_SAME => "ranks gave arguments that must agree and do not",
        MPI_ERR_UNSUPPORTED_OPERATION => "the operation is not supported",
        MPI_ERR_PROC_ABORTED => "a peer has ended, or cannot be reached",
        MPI_ERR_VALUE_TOO_LARGE => "a value does not fit the type that must hold it",
        MPI_ERR_ERRHANDLER => "an error handler is not valid",
        MPI_ERR_WIN => "a window is not valid",
        MPI_ERR_SIZE => "a window's size is not valid",
        MPI_ERR_DISP => "a displacement, or its unit, is not valid",
        MPI_ERR_RMA_ATTACH => "memory cannot be attached to a window",
        MPI_ERR_RMA_FLAVOR => "the call is for another kind of window",
        MPI_ERR_RMA_RANGE => "an access lies outside its window",
        MPI_ERR_RMA_SHARED => "the ranks cannot share memory",
        MPI_ERR_RMA_SYNC => "the call does not fit the window's epoch",
        MPI_ERR_ACCESS => "access to a file is denied",
        MPI_ERR_AMODE => "a file's mode of access is not valid",
        MPI_ERR_BAD_FILE => "a file's name is not valid",
        MPI_ERR_CONVERSION => "data cannot be converted to or from a file's representation",
        MPI_ERR_FILE_EXISTS => "the file exists already",
        MPI_ERR_FILE_IN_USE => "the file is in use",
        MPI_ERR_IO => "a file cannot be read or written, for a reason of no other class",
        MPI_ERR_NO_SPACE => "the disk is full",
        MPI_ERR_NO_SUCH_FILE => "the file or its folder does not exist",
        MPI_ERR_QUOTA => "a quota is used up",
        MPI_ERR_READ_ONLY => "the file or its file system is read-only",
        MPI_ERR_ASSERT => "an assertion is not valid",
        MPI_ERR_LOCKTYPE => "a lock's type is not valid",
        MPI_ERR_RMA_CONFLICT => "accesses to a window conflict",
        MPI_ERR_FILE => "a file's handle is not valid",
        MPI_ERR_DUP_DATAREP => "the representation has been registered already",
        MPI_ERR_UNSUPPORTED_DATAREP => "the representation is not known",
        MPI_ERR_OTHER | MPI_ERR_UNKNOWN | MPI_ERR_LASTCODE => "an error of no other class",
        MPI_ERR_PORT => "a port is not valid, or cannot be reached",
        MPI_ERR_SPAWN => "processes cannot be started",
        MPI_ERR_NAME => "no port has been published under the name",
        MPI_ERR_SERVICE => "a name cannot be published, or withdrawn",
        MPI_ERR_SESSION => "a session is not valid",
        MPI_ERR_ABI => "a Fortran binding does not fit the library",
        _ => "a call of the tool interface has failed",
    }
}

/// A code of `class` whose string is `message`.
pub(super) fn record<A: Abi>(class: Constant, message: String) -> c_int {
    let mut codes = codes();
    let slot = codes.last_slot % SLOTS + 1;
    let code = slot << CLASS_BITS | A::int(class);
    codes.last_slot = slot;
    codes.recent.insert(slot, (code, message));
    code
}

/// Any number that a program passes off as a code, in words.
pub(super) fn describe<A: Abi>(code: c_int) -> String {
    match codes().text::<A>(code).filter(|text| !text.is_empty()) {
        Some(text) => String::from_utf8_lossy(&text).into_owned(),
        None => format!("error code {code}"),
    }
}

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub fn last_used<A: Abi>() -> c_int {
    codes().last::<A>()
}

/// The class of an error code.
pub fn MPI_Error_class<A: Abi>(errorcode: c_int, errorclass: Out<c_int>) -> Result<()> {
    errorclass.set(codes().class::<A>(errorcode)?)
}

/// What went wrong, in words.
pub fn MPI_Error_string<A: Abi>(errorcode: c_int, string: Out<c_char>, resultlen: Out<c_int>) -> Result<()> {
    let text =
        codes().text::<A>(errorcode).ok_or_else(|| fail!(MPI_ERR_ARG, "{errorcode} is not an error code"))?;
    resultlen.set(string.set_text(text, A::int(MPI_MAX_ERROR_STRING))?)
}

/// Adds an error class.
pub fn MPI_Add_error_class<A: Abi>(errorclass: Out<c_int>) -> Result<()> {
    errorclass.checked()?.set(codes().add::<A>(None))
}

/// Adds an error code to a class.
pub fn MPI_Add_error_code<A: Abi>(errorclass: c_int, errorcode: Out<c_int>) -> Result<()> {
    let mut codes = codes();
    if codes.class::<A>(errorclass)? != errorclass {
        return Err(fail!(MPI_ERR_ARG, "{errorclass} is an error code, not a class"));
    }
    errorcode.checked()?.set(codes.add::<A>(Some(errorclass)))
}

/// Gives an added code or class its string.
pub fn MPI_Add_error_string(errorcode: c_int, string: In<c_char>) -> Result<()> {
    codes().added(errorcode)?.text = Some(string.bytes()?.to_vec());
    Ok(())
}

/// Removes an added class that has no code and no string.
pub fn MPI_Remove_error_class(errorclass: c_int) -> Result<()> {
    codes().remove(errorclass, true)
}

/// Removes an added code that has no string.
pub fn MPI_Remove_error_code(errorcode: c_int) -> Result<()> {
    codes().remove(errorcode, false)
}

/// Removes the string of an added code or class.
pub fn MPI_Remove_error_string(errorcode: c_int) -> Result<()> {
    let text = codes().added(errorcode)?.text.take();
    text.map(drop).ok_or_else(|| fail!(MPI_ERR_OTHER, "the error code {errorcode} has no string"))
}
