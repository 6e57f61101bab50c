//! The body of an outgoing packet.

/// The bytes of an outgoing packet. They may lie scattered, as a derived datatype describes;
/// [`copy_to`](Payload::copy_to) packs them straight into a transport's own memory.
pub struct Payload<'a>(&'a [u8]);

impl<'a> From<&'a [u8]> for Payload<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }
}

impl Payload<'_> {
    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes, if they lie in one piece.
    pub fn as_slice(&self) -> Option<&[u8]> {
        Some(self.0)
    }

    /// Copies the bytes to `target`, which has exactly their length.
    pub fn copy_to(&self, target: &mut [u8]) {
        target.copy_from_slice(self.0);
    }

    /// Appends the bytes to `target`.
    pub fn append_to(&self, target: &mut Vec<u8>) {
        target.extend_from_slice(self.0);
    }
}
