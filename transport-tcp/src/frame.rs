//! Packets as a stream of bytes. There is no I/O here.
//!
//! A frame is the payload's length (4 bytes), the engine's header (2 × 8 bytes), all little-endian,
//! and then the payload.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use shrimpi_core::transport::{Flow, Header, Sink};

use crate::{Loss, Shortage};

/// The bytes before a frame's payload.
pub const HEAD: usize = 20;

/// The longest payload. A longer one would save few system calls, and leave more to be copied when
/// the socket takes only a part of it.
pub const LONGEST_PAYLOAD: usize = 512 << 10;

/// The start of the frame for `len` bytes of payload.
#[inline]
pub fn head(header: Header, len: usize) -> [u8; HEAD] {
    let mut head = [0; HEAD];
    head[..4].copy_from_slice(&(len as u32).to_le_bytes());
    head[4..12].copy_from_slice(&header.0.to_le_bytes());
    head[12..].copy_from_slice(&header.1.to_le_bytes());
    head
}

#[inline]
fn parse(head: &[u8; HEAD]) -> Result<(Header, usize), Loss> {
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| head[at + i]));
    match word(0) as u32 as usize {
        len @ ..=LONGEST_PAYLOAD => Ok((Header(word(4), word(12)), len)),
        len => Err(Loss::Garbled(len)),
    }
}

/// A frame whose payload has come only in part.
struct Partial {
    header: Header,
    len: usize,
    have: usize,
    /// Where the sink wants the payload. Without one it gathers in the decoder's own buffer.
    landing: Option<NonNull<u8>>,
}

// SAFETY: a landing place belongs to the engine, which moves between threads with its transports.
unsafe impl Send for Partial {}

/// Cuts the stream from one peer into packets. Every call must be given the same sink, whose
/// landing places it keeps between calls.
pub struct Decoder {
    pub(crate) peer: usize,
    head: [u8; HEAD],
    head_len: usize,
    partial: Option<Partial>,
    gathered: Vec<u8>,
}

impl Decoder {
    /// A decoder at the start of the stream from `peer`.
    pub fn new(peer: usize) -> Self {
        Self { peer, head: [0; HEAD], head_len: 0, partial: None, gathered: Vec::new() }
    }

    /// Takes in the next `bytes`, and gives `sink` every packet that they complete. Returns
    /// [`Flow::Stop`] if the sink ever did.
    #[inline]
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut dyn Sink) -> Result<Flow, Loss> {
        let mut stop = false;
        while !bytes.is_empty() {
            if let Some(room) = self.room() {
                let (part, rest) = bytes.split_at(bytes.len().min(room.len()));
                bytes = rest;
                // SAFETY: `room` is at least as long as `part`, and is borrowed exclusively.
                unsafe { part.as_ptr().copy_to_nonoverlapping(room.as_mut_ptr().cast(), part.len()) };
                // SAFETY: those bytes were just written.
                stop |= unsafe { self.filled(part.len(), sink) } == Flow::Stop;
            } else if let Some(head) = self.take_head(&mut bytes) {
                let (header, len) = parse(&head)?;
                if let Some((payload, rest)) = bytes.split_at_checked(len) {
                    bytes = rest;
                    stop |= sink.deliver(self.peer, header, payload) == Flow::Stop;
                } else {
                    let landing = sink.landing(self.peer, header, len);
                    if landing.is_none() {
                        self.gathered.try_reserve_exact(len).map_err(|_| Loss::Short(Shortage::Memory))?;
                    }
                    self.partial = Some(Partial { header, len, have: 0, landing });
                }
            }
        }
        Ok(if stop { Flow::Stop } else { Flow::Continue })
    }

    #[inline]
    fn take_head(&mut self, bytes: &mut &[u8]) -> Option<[u8; HEAD]> {
        if let (0, Some((head, rest))) = (self.head_len, bytes.split_first_chunk()) {
            *bytes = rest;
            return Some(*head);
        }
        let (part, rest) = bytes.split_at(bytes.len().min(HEAD - self.head_len));
        *bytes = rest;
        self.head[self.head_len..][..part.len()].copy_from_slice(part);
        self.head_len = (self.head_len + part.len()) % HEAD;
        (self.head_len == 0).then_some(self.head)
    }

    /// Where the rest of the current payload goes, if the stream stands inside one. Never empty.
    #[inline]
    pub(crate) fn room(&mut self) -> Option<&mut [MaybeUninit<u8>]> {
        let Partial { len, have, landing, .. } = *self.partial.as_ref()?;
        Some(match landing {
            // SAFETY: the sink keeps `len` bytes there for this transport until it hears `landed`.
            Some(start) => unsafe {
                std::slice::from_raw_parts_mut(start.as_ptr().add(have).cast(), len - have)
            },
            None => &mut self.gathered.spare_capacity_mut()[..len - have],
        })
    }

    /// Counts `count` more bytes of the current payload, and hands it over if that is all.
    ///
    /// # Safety
    /// The first `count` bytes of the last [`room`](Self::room) have been written.
    pub(crate) unsafe fn filled(&mut self, count: usize, sink: &mut dyn Sink) -> Flow {
        let Some(partial) = &mut self.partial else { return Flow::Continue };
        partial.have += count;
        if partial.landing.is_none() {
            // SAFETY: the room was this vector's spare capacity, and the caller has written it.
            unsafe { self.gathered.set_len(partial.have) };
        }
        match self.partial.take_if(|partial| partial.have == partial.len) {
            None => Flow::Continue,
            Some(Partial { header, len, landing: Some(_), .. }) => sink.landed(self.peer, header, len),
            Some(Partial { header, .. }) => {
                let flow = sink.deliver(self.peer, header, &self.gathered);
                self.gathered.clear();
                flow
            }
        }
    }

    /// Gives back the memory that is not in use.
    pub(crate) fn trim(&mut self) {
        if self.partial.is_none() {
            self.gathered = Vec::new();
        }
    }
}
