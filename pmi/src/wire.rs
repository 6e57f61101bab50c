//! The wire: one message is one line of `name=value` fields, of which the first is `cmd`.

use std::str::FromStr;

use crate::Result;

/// The longest line that either end accepts, in bytes.
pub(crate) const MAX_LINE: usize = 16 << 10;

/// Cuts a byte stream into lines, refusing one longer than 16 KiB before storing it.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    /// Takes the next `bytes` of the stream, and returns the messages that they complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.partial.len() + piece.len() > MAX_LINE {
                return Err(format!("a PMI line is longer than the limit of {MAX_LINE} bytes"));
            }
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                messages.push(Message::parse(&std::mem::take(&mut self.partial))?);
            }
        }
        Ok(messages)
    }
}

/// One line of the protocol.
#[derive(Debug, derive_more::Display)]
#[display("{:?}", _0.chars().take(120).collect::<String>())]
pub struct Message(String);

impl Message {
    /// Checks that `line` is text and names a command.
    fn parse(line: &[u8]) -> Result<Self> {
        match std::str::from_utf8(line).map(str::trim) {
            Ok(text) if text.starts_with("cmd=") => Ok(Self(text.to_owned())),
            _ => {
                let start = String::from_utf8_lossy(&line[..line.len().min(60)]);
                Err(format!("{start:?} is not a PMI-1 message"))
            }
        }
    }

    /// The value of `cmd`.
    pub fn command(&self) -> &str {
        self.field("cmd").unwrap_or_default()
    }

    /// The value of the field `name`, if there is one.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    /// The value of the field `name`, which must be there and be a `T`.
    pub fn required<T: FromStr>(&self, name: &str) -> Result<T> {
        let value = self.field(name).and_then(|value| value.parse().ok());
        value.ok_or_else(|| format!("the PMI message {self} has no valid `{name}`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_may_arrive_in_any_pieces() {
        let stream = b"cmd=put key=a value=b=c\ncmd=barrier_in\n";
        for cut in 0..stream.len() {
            let mut lines = Lines::default();
            let mut messages = lines.feed(&stream[..cut]).unwrap();
            messages.extend(lines.feed(&stream[cut..]).unwrap());
            assert_eq!(messages[0].field("value"), Some("b=c"));
            assert_eq!(messages[0].field("val"), None);
            assert_eq!(messages[1].command(), "barrier_in");
        }
    }

    #[test]
    fn long_and_foreign_lines_are_refused() {
        assert!(Lines::default().feed(&[b'x'; MAX_LINE + 1]).unwrap_err().contains("limit"));
        assert!(Lines::default().feed(b"GET / HTTP/1.1\n").is_err());
        assert!(Lines::default().feed(b"cmd=\xff\n").is_err());
    }
}
