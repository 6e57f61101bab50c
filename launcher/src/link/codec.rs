//! Values as bytes. Numbers are little-endian, and a sequence starts with its length, which is
//! checked against the bytes at hand before anything is allocated.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The largest frame in bytes. The largest in use holds a job's arguments and environment.
pub const MAX_FRAME: usize = 16 << 20;

/// A value that can travel in a frame.
pub trait Wire: Sized {
    /// Appends the value to `out`.
    fn put(&self, out: &mut Vec<u8>);
    /// Takes a value from the front of `input`, if it holds one.
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Appends `message` to `out` as one frame.
pub(crate) fn put_frame(message: &impl Wire, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    message.put(out);
    let length = u32::try_from(out.len() - start - 4).unwrap_or(u32::MAX);
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Cuts a byte stream into frames.
#[derive(Default)]
pub struct Frames {
    partial: Vec<u8>,
}

impl Frames {
    /// Takes the next `bytes` of the stream, and returns the messages that they complete.
    pub fn feed<T: Wire>(&mut self, bytes: &[u8]) -> Result<Vec<T>, String> {
        self.partial.extend_from_slice(bytes);
        let (mut messages, mut rest) = (Vec::new(), &self.partial[..]);
        while let Some((length, body)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > MAX_FRAME {
                return Err(format!(
                    "a frame of {length} bytes is over the limit of {} MiB",
                    MAX_FRAME >> 20
                ));
            }
            let Some((mut frame, after)) = body.split_at_checked(length) else { break };
            messages.push(T::take(&mut frame).filter(|_| frame.is_empty()).ok_or("a frame is garbled")?);
            rest = after;
        }
        self.partial.drain(..self.partial.len() - rest.len());
        Ok(messages)
    }
}

impl Wire for i32 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self::from_le_bytes(input.split_off(..4)?.try_into().ok()?))
    }
}

/// Ranks, counts and lengths all stay far below 2³¹.
impl Wire for usize {
    fn put(&self, out: &mut Vec<u8>) {
        i32::try_from(*self).unwrap_or(i32::MAX).put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        i32::take(input)?.try_into().ok()
    }
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off_first().map(|&byte| byte != 0)
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    bytes.len().put(out);
    out.extend_from_slice(bytes);
}

impl Wire for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self, out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = usize::take(input)?;
        input.split_off(..length).map(<[u8]>::to_vec)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Wire::take(input)?).ok()
    }
}

impl Wire for OsString {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Wire::take(input).map(Self::from_vec)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }
    /// The vector grows with the items that are really there, not with the count that is claimed.
    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|item| item.put(out));
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

/// Declares a struct or an enum, and its [`Wire`] form: the fields in order, after a variant's number.
macro_rules! wire {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl $crate::link::Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::link::Wire::put(&self.$field, out);)*
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::link::Wire::take(input)?,)* })
            }
        }
    };
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$doc:meta])* $number:literal => $variant:ident $({ $($field:ident: $type:ty),* })?,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs, reason = "a variant's comment covers its fields")]
        pub enum $name { $($(#[$doc])* $variant $({ $($field: $type),* })?,)* }

        impl $crate::link::Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $({ $($field),* })? => {
                        out.push($number);
                        $($($crate::link::Wire::put($field, out);)*)?
                    })*
                }
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                match input.split_off_first()? {
                    $($number => Some(Self::$variant $({ $($field: $crate::link::Wire::take(input)?),* })?),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use wire;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::{Down, Ending, Up};

    #[test]
    fn frames_survive_any_cut() {
        let sent = [
            Up::Ended { rank: 3, ending: Ending::Aborted { code: -19 } },
            Up::Put { key: "k".into(), value: "é".into() },
            Up::Beat,
        ];
        let mut stream = Vec::new();
        sent.iter().for_each(|message| put_frame(message, &mut stream));
        for cut in 0..stream.len() {
            let mut frames = Frames::default();
            let mut received: Vec<Up> = frames.feed(&stream[..cut]).unwrap();
            received.extend(frames.feed(&stream[cut..]).unwrap());
            assert_eq!(received, sent);
        }
    }

    #[test]
    fn false_lengths_are_refused() {
        assert!(Frames::default().feed::<Up>(&[255; 4]).unwrap_err().contains("limit"));
        assert_eq!(<Vec<String> as Wire>::take(&mut &[255, 255, 255, 127, 0][..]), None);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            // No message is this long and has only these bytes.
            let mut frame = vec![40, 0, 0, 0, random.u8(..12)];
            frame.extend((1..40).map(|_| random.u8(128..)));
            assert!(Frames::default().feed::<Down>(&frame).is_err());
        }
    }
}
