//! Frames: a message in postcard's encoding, after its length. The length is checked before the
//! frame is stored, and lengths inside it against the bytes at hand.

use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest frame in bytes. The largest in use holds a job's arguments and environment.
pub const MAX_FRAME: usize = 16 << 20;

/// The bytes of `value`, with no frame.
pub fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data has an encoding")
}

/// Frames that have yet to be written.
#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    written: usize,
}

impl Outbox {
    /// Adds a frame.
    pub fn push(&mut self, message: &impl Serialize) {
        let body = encode(message);
        self.bytes.extend(u32::try_from(body.len()).unwrap_or(u32::MAX).to_le_bytes());
        self.bytes.extend(body);
    }

    /// Whether all have been written.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Has `write` take what it can. If that fails, the rest is dropped: reading tells the cause.
    pub fn write(&mut self, mut write: impl FnMut(&[u8]) -> Result<usize, Errno>) {
        while self.written < self.bytes.len() {
            match write(&self.bytes[self.written..]) {
                Ok(count) => self.written += count,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Err(_) => self.written = self.bytes.len(),
            }
        }
        // A whole subtree's output may wait here, so it is not moved up after every write.
        if 2 * self.written >= self.bytes.len() {
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
    }
}

/// Cuts a byte stream into frames.
#[derive(Default)]
pub struct Frames {
    partial: Vec<u8>,
}

impl Frames {
    /// Takes the next `bytes` of the stream, and returns the messages that they complete.
    pub fn feed<T: DeserializeOwned>(&mut self, bytes: &[u8]) -> Result<Vec<T>, String> {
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
            let Some((frame, after)) = body.split_at_checked(length) else { break };
            let Ok((message, [])) = postcard::take_from_bytes(frame) else {
                return Err("a frame is garbled".into());
            };
            messages.push(message);
            rest = after;
        }
        self.partial.drain(..self.partial.len() - rest.len());
        Ok(messages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Request;

    #[test]
    fn frames_survive_any_cut() {
        let sent = [Request::Publish { addresses: vec![7; 300] }, Request::Ask { peer: 19 }];
        let mut outbox = Outbox::default();
        sent.iter().for_each(|message| outbox.push(message));
        let stream = outbox.bytes;
        for cut in 0..stream.len() {
            let mut frames = Frames::default();
            let mut received: Vec<Request> = frames.feed(&stream[..cut]).unwrap();
            received.extend(frames.feed(&stream[cut..]).unwrap());
            assert_eq!(received, sent);
        }
    }

    #[test]
    fn false_lengths_are_refused() {
        assert!(Frames::default().feed::<Request>(&[255; 4]).unwrap_err().contains("limit"));
        // A `Publish` that claims 256 MiB, and an `Ask` with a byte to spare.
        assert!(Frames::default().feed::<Request>(&[5, 0, 0, 0, 1, 255, 255, 255, 127]).is_err());
        assert!(Frames::default().feed::<Request>(&[3, 0, 0, 0, 2, 0, 0]).is_err());
    }
}
