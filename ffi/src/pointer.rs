//! Pointer arguments. Only a C caller can make one, and the standard obliges it to pass memory
//! that is as long as the function's description says and that lasts for the call. That promise is
//! what makes these methods safe; a null pointer is caught, and gives `MPI_ERR_ARG`.

use std::borrow::Cow;
use std::ffi::CStr;
use std::slice;

use crate::prelude::*;

/// `const T *`: a value, an array or a string that the function reads.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

/// `T *`: a value, an array or a string that the function writes, and may read first.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

/// The place for a handle that the function makes. If the function fails, its exported form leaves the
/// null handle there, before it calls the error handler.
pub type New<H> = Out<H>;

/// As [`New`], but a failure leaves a valid handle there alone. Released programs go on using theirs.
pub type NewOrKept<H> = Out<H>;

/// A `void **` that the standard spells `void *`, to spare callers a cast.
pub type OutPointer = Out<*mut c_void>;

/// A `char *` that the function only reads.
pub type Text = Out<c_char>;

/// `const void *`: data, as other arguments describe it. It lasts for as long as the operation on it.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Buf(*const c_void);

/// `void *`: the same, for a function that writes it.
pub type BufMut = Buf;

impl Buf {
    #[inline(always)]
    pub fn address(self) -> *mut u8 {
        self.0.cast_mut().cast()
    }

    /// The data that lies so many `bytes` on, where the function's arguments place it.
    #[inline(always)]
    pub fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_byte_offset(bytes))
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.0 == MPI_IN_PLACE
    }

    /// Whether it is null or a special pointer. Those of both ABIs lie from -2 to 2, so one comparison tells.
    #[inline(always)]
    pub fn is_special(self) -> bool {
        self.0.addr().wrapping_add(2) <= 4
    }
}

#[cold]
fn null_argument() -> Error {
    fail!(MPI_ERR_ARG, "a pointer argument is null")
}

impl<T: Copy> In<T> {
    /// The address, to compare with special pointers.
    #[inline(always)]
    pub fn address(self) -> *const c_void {
        self.0.cast()
    }

    /// The one value.
    #[inline(always)]
    pub fn get(self) -> Result<T> {
        Ok(self.slice(1)?[0])
    }

    /// The array, whose length the function's other arguments give. Null is an empty array.
    #[inline(always)]
    pub fn slice<'call>(self, len: usize) -> Result<&'call [T]> {
        match len {
            0 => Ok(&[]),
            _ if self.0.is_null() => Err(null_argument()),
            // SAFETY: not null, and the caller's promise covers `len` items.
            _ => Ok(unsafe { slice::from_raw_parts(self.0, len) }),
        }
    }
}

impl In<c_char> {
    /// The string's bytes, without its terminator.
    pub fn bytes<'call>(self) -> Result<&'call [u8]> {
        self.get()?;
        // SAFETY: not null, and the caller's promise covers the bytes up to the terminator.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// The string, with anything that is not UTF-8 replaced.
    pub fn text<'call>(self) -> Result<Cow<'call, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }
}

impl<T: Copy> Out<T> {
    /// What the caller passes for none.
    pub const NULL: Self = Self(std::ptr::null_mut());

    /// The address, to compare with special pointers.
    #[inline(always)]
    pub fn address(self) -> *const c_void {
        self.0.cast_const().cast()
    }

    /// Itself, unless it is null: for a function that must fail before it has any effect.
    #[inline(always)]
    pub fn checked(self) -> Result<Self> {
        if self.0.is_null() { Err(null_argument()) } else { Ok(self) }
    }

    /// The value that the caller passed in.
    #[inline(always)]
    pub fn get(self) -> Result<T> {
        In(self.0).get()
    }

    /// The bits that lie there, which the caller may never have set.
    pub fn leftover(self) -> Option<T> {
        // SAFETY: not null, and the caller's promise covers one item. The memory is C's, so a volatile
        // load gives whatever it holds; and this is used only for handles, which may hold any bits.
        self.checked().ok().map(|place| unsafe { place.0.read_volatile() })
    }

    /// Stores the result.
    #[inline(always)]
    pub fn set(self, value: T) -> Result {
        // SAFETY: not null, and the caller's promise covers one item.
        unsafe { self.checked()?.0.write(value) };
        Ok(())
    }

    /// Stores an array.
    pub fn store(self, values: &[T]) -> Result {
        self.slice(values.len()).map(|out| out.copy_from_slice(values))
    }

    /// The one value, to change in place.
    #[inline(always)]
    pub fn place<'call>(self) -> Result<&'call mut T> {
        Ok(&mut self.slice(1)?[0])
    }

    /// The array, whose length the function's other arguments give. Null is an empty array.
    #[inline(always)]
    pub fn slice<'call>(self, len: usize) -> Result<&'call mut [T]> {
        if len == 0 {
            return Ok(&mut []);
        }
        // SAFETY: not null, the caller's promise covers `len` items, and the standard forbids an
        // output to alias another argument.
        Ok(unsafe { slice::from_raw_parts_mut(self.checked()?.0, len) })
    }
}

impl Out<c_char> {
    /// The string that the caller passed in.
    pub fn as_input(self) -> In<c_char> {
        In(self.0)
    }

    /// Stores as much of `text` as fits, with its terminator, in `room` bytes. Returns the length.
    pub fn set_text(self, text: impl AsRef<[u8]>, room: c_int) -> Result<c_int> {
        let text = text.as_ref();
        let Ok(longest) = usize::try_from(room.saturating_sub(1)) else { return Ok(0) };
        let len = text.len().min(longest);
        let out = Out(self.0.cast::<u8>()).slice(len + 1)?;
        out[..len].copy_from_slice(&text[..len]);
        out[len] = 0;
        Ok(len as c_int)
    }
}

impl<T> From<Buf> for Out<T> {
    /// For a function that says what its untyped argument holds.
    fn from(buf: Buf) -> Self {
        Self(buf.0.cast_mut().cast())
    }
}

/// The strings of an `argv`, which ends with a null pointer. Null is an empty one.
pub fn strings<'call>(list: Out<Text>) -> Result<Vec<&'call [u8]>> {
    // SAFETY: the caller's promise covers the pointers up to the null one.
    let at = |index| list.checked().ok().map(|list| unsafe { list.0.add(index).read() });
    (0..).map_while(at).take_while(|text| !text.0.is_null()).map(|text| In(text.0).bytes()).collect()
}
