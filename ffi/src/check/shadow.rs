//! Keeps what a non-blocking receive brings from the program until its wait. Meanwhile its buffer holds poison.

use shrimpi_core::Buffer;

use super::{sanitizer, tripwire};

/// By address: 0xfff7dead, which is not a number as a `float` or a `double`, and -532,819 as an `int`.
const POISON: [u8; 4] = 0xfff7_dead_u32.to_ne_bytes();
/// The most bytes between the data of a buffer that gets a shadow.
const MOST_GAPS: usize = 1 << 30;

/// Dropping it gives the program its data, so the receive must have ended by then.
pub struct Shadow {
    /// The same datatype, over `_memory`.
    pub buffer: Buffer,
    _memory: Vec<u8>,
    own: Buffer,
    pub tripwire: Option<std::os::fd::OwnedFd>,
}

/// Visits each byte with its poison.
fn each_byte(buffer: &Buffer, mut visit: impl FnMut(&mut u8, u8)) {
    buffer.each_run(|start, len| {
        // SAFETY: the program has left the buffer to us.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, len) };
        bytes.iter_mut().zip(start.addr()..).for_each(|(byte, address)| visit(byte, POISON[address % 4]));
    });
}

impl Shadow {
    pub fn of(own: &Buffer) -> Option<Self> {
        let (datatype, count) = (own.datatype(), own.len().checked_div(own.datatype().size())?);
        let span =
            datatype.span(count).ok().filter(|span| span.len().saturating_sub(own.len()) <= MOST_GAPS)?;
        let mut memory = vec![0u8; span.len()];
        // SAFETY: the memory holds the span, and lasts as long as this.
        let buffer =
            unsafe { Buffer::new(memory.as_mut_ptr().wrapping_offset(-span.start), count, datatype) }.ok()?;
        // What a short message does not reach is to stay as it is.
        buffer.copy_from(own).ok()?;
        each_byte(own, |byte, poison| *byte = poison);
        Some(Self { buffer, _memory: memory, own: own.clone(), tripwire: None })
    }

    /// Has a use of the program's buffer noticed as it happens, as far as there are means.
    pub fn guard(&mut self) {
        sanitizer::forbid(&self.own, true);
        self.tripwire = (!sanitizer::is_present()).then(|| tripwire::at(&self.own)).flatten();
    }

    pub fn unguard(&mut self) {
        self.tripwire = None;
        sanitizer::forbid(&self.own, false);
    }

    /// Whether the program has left the poison alone.
    pub fn is_intact(&mut self) -> bool {
        self.unguard();
        let mut is_intact = true;
        each_byte(&self.own, |byte, poison| is_intact &= *byte == poison);
        is_intact
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        self.unguard();
        // Both have one length.
        let _ = self.own.copy_from(&self.buffer);
    }
}
