//! Error codes and classes.
//!
//! A code of ours is its class in the low 7 bits, under the number of a slot that holds its message.
//! The slots are reused in turn; a code that is older than they are still has its class. The codes
//! that a program adds lie above `MPI_ERR_LASTCODE`.

use std::collections::BTreeMap;
use std::sync::MutexGuard;

use crate::prelude::*;

const CLASS_BITS: u32 = 7;
/// As many as keep a code within the standard ABI's `MPI_ERR_LASTCODE`. Slot 0 is the bare class.
const SLOTS: c_int = 0x3fff >> CLASS_BITS;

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
}

fn codes() -> MutexGuard<'static, Codes> {
    static CODES: Mutex<Codes> =
        Mutex::new(Codes { recent: BTreeMap::new(), last_slot: 0, added: BTreeMap::new() });
    lock(&CODES)
}

impl Codes {
    fn class(&self, code: c_int) -> Result<c_int> {
        let class =
            self.added.get(&code).map(|it| it.class).or(predefined_class(code).map(|it| it.value as c_int));
        class.ok_or_else(|| fail!(MPI_ERR_ARG, "{code} is not an error code"))
    }

    fn text(&self, code: c_int) -> Option<Vec<u8>> {
        if let Some(added) = self.added.get(&code) {
            return Some(added.text.clone().unwrap_or_default());
        }
        let Named { name, meaning, .. } = predefined_class(code)?;
        let text = match self.recent.get(&(code >> CLASS_BITS)) {
            Some((recorded, message)) if *recorded == code => message,
            _ if meaning.is_empty() => "a call of the tool interface has failed",
            _ => *meaning,
        };
        Some(format!("{name}: {text}").into())
    }

    fn last(&self) -> c_int {
        self.added.last_key_value().map_or(MPI_ERR_LASTCODE, |(&code, _)| code)
    }

    /// Adds a code of `class`, or with `None` a class.
    fn add(&mut self, class: Option<c_int>) -> c_int {
        let code = self.last() + 1;
        self.added.insert(code, Added { class: class.unwrap_or(code), text: None });
        code
    }

    fn added(&mut self, code: c_int) -> Result<&mut Added> {
        self.added
            .get_mut(&code)
            .ok_or_else(|| fail!(MPI_ERR_ARG, "{code} is not a code that the program added"))
    }

    fn remove(&mut self, code: c_int, is_class: bool) -> Result {
        let added = self.added(code)?;
        ensure!(
            (added.class == code) == is_class,
            MPI_ERR_ARG,
            "{code} is {}an error class",
            if is_class { "not " } else { "" }
        );
        let is_bare =
            added.text.is_none() && !self.added.range(code + 1..).any(|(_, it)| is_class && it.class == code);
        ensure!(is_bare, MPI_ERR_OTHER, "{code} still has a string or codes; remove those first");
        self.added.remove(&code);
        Ok(())
    }
}

fn predefined_class(code: c_int) -> Option<&'static Named> {
    static LAST: Named = Named {
        name: "MPI_ERR_LASTCODE",
        value: MPI_ERR_LASTCODE as i64,
        meaning: "an error of no other class",
    };
    let class = code & ((1 << CLASS_BITS) - 1);
    let ours = (0..=SLOTS).contains(&(code >> CLASS_BITS)) && (class != 0 || code == 0);
    let known = classes::ALL.iter().find(|it| ours && it.value == i64::from(class));
    known.or(TOOL_ERRORS.iter().chain([&LAST]).find(|it| it.value == i64::from(code)))
}

pub(super) fn name(class: c_int) -> &'static str {
    predefined_class(class).map_or("", |it| it.name)
}

/// A code of `class` whose string is `message`.
pub(super) fn record(class: c_int, message: String) -> c_int {
    let mut codes = codes();
    let slot = codes.last_slot % SLOTS + 1;
    let code = slot << CLASS_BITS | class;
    codes.last_slot = slot;
    codes.recent.insert(slot, (code, message));
    code
}

/// Any number that a program passes off as a code, in words.
pub(super) fn describe(code: c_int) -> String {
    match codes().text(code).filter(|text| !text.is_empty()) {
        Some(text) => String::from_utf8_lossy(&text).into_owned(),
        None => format!("error code {code}"),
    }
}

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub fn last_used() -> c_int {
    codes().last()
}

/// The class of an error code.
pub fn MPI_Error_class(errorcode: c_int, errorclass: Out<c_int>) -> Result {
    errorclass.set(codes().class(errorcode)?)
}

/// What went wrong, in words.
pub fn MPI_Error_string(errorcode: c_int, string: Out<c_char>, resultlen: Out<c_int>) -> Result {
    let text =
        codes().text(errorcode).ok_or_else(|| fail!(MPI_ERR_ARG, "{errorcode} is not an error code"))?;
    resultlen.set(string.set_text(text, MPI_MAX_ERROR_STRING)?)
}

/// Adds an error class.
pub fn MPI_Add_error_class(errorclass: Out<c_int>) -> Result {
    errorclass.checked()?.set(codes().add(None))
}

/// Adds an error code to a class.
pub fn MPI_Add_error_code(errorclass: c_int, errorcode: Out<c_int>) -> Result {
    let mut codes = codes();
    ensure!(
        codes.class(errorclass)? == errorclass,
        MPI_ERR_ARG,
        "{errorclass} is an error code, not a class"
    );
    errorcode.checked()?.set(codes.add(Some(errorclass)))
}

/// Gives an added code or class its string.
pub fn MPI_Add_error_string(errorcode: c_int, string: In<c_char>) -> Result {
    codes().added(errorcode)?.text = Some(string.bytes()?.to_vec());
    Ok(())
}

/// Removes an added class that has no code and no string.
#[doc(alias = "MPIX_Delete_error_class")]
pub fn MPI_Remove_error_class(errorclass: c_int) -> Result {
    codes().remove(errorclass, true)
}

/// Removes an added code that has no string.
#[doc(alias = "MPIX_Delete_error_code")]
pub fn MPI_Remove_error_code(errorcode: c_int) -> Result {
    codes().remove(errorcode, false)
}

/// Removes the string of an added code or class.
#[doc(alias = "MPIX_Delete_error_string")]
pub fn MPI_Remove_error_string(errorcode: c_int) -> Result {
    let text = codes().added(errorcode)?.text.take();
    text.map(drop).ok_or_else(|| fail!(MPI_ERR_OTHER, "the error code {errorcode} has no string"))
}
