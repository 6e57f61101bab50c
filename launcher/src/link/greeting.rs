//! The first line that an agent writes.

const MARK: &str = "\0shrimpi agent ";
const VERSION: &str = shrimpi_meeting::FORMAT;
/// The most that a login script may print before the agent starts.
const MAX_BANNER: usize = 1 << 20;

/// Finds the agent's greeting in the output of a remote shell.
#[derive(Default)]
pub struct Greeting {
    line: Vec<u8>,
    skipped: usize,
}

impl Greeting {
    pub(crate) fn text() -> String {
        format!("{MARK}{VERSION}\n")
    }

    /// Takes the next `bytes` of the stream. Once the greeting is in, returns those that follow it.
    pub fn feed<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<&'a [u8]>, String> {
        for (at, &byte) in bytes.iter().enumerate() {
            self.skipped += 1;
            ensure!(
                self.skipped <= MAX_BANNER,
                "its login printed more than the limit of {} MiB",
                MAX_BANNER >> 20
            );
            if byte == 0 {
                self.line.clear();
            }
            if byte != b'\n' {
                self.line.push(byte);
                continue;
            }
            if let Some(version) = std::mem::take(&mut self.line).strip_prefix(MARK.as_bytes()) {
                let theirs = version[..version.len().min(40)].escape_ascii();
                ensure!(
                    version == VERSION.as_bytes(),
                    "it has shrimpi version {theirs}, and this host has {VERSION}. Install the same on both"
                );
                return Ok(Some(&bytes[at + 1..]));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_banner_is_skipped_and_another_version_refused() {
        let stream = format!("Welcome\nno newline{}rest", Greeting::text());
        let (first, second) = stream.as_bytes().split_at(22);
        let mut greeting = Greeting::default();
        assert_eq!(greeting.feed(first), Ok(None));
        assert_eq!(greeting.feed(second), Ok(Some(&b"rest"[..])));
        let other = format!("{MARK}9.9\n");
        assert!(Greeting::default().feed(other.as_bytes()).unwrap_err().contains("version 9.9"));
        assert!(Greeting::default().feed(&vec![b'x'; MAX_BANNER + 1]).is_err());
    }
}
