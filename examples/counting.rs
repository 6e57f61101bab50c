//! A transport around the built-in ones, which counts the bytes that they send.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use shrimpi::transport::{Header, Limits, Payload, Sink, Transport, Urgency, Wake};

static BYTES: AtomicUsize = AtomicUsize::new(0);
static FIRST_USED: OnceLock<&str> = OnceLock::new();

struct Counting(Box<dyn Transport>);

impl Transport for Counting {
    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        let is_taken = self.0.try_send(peer, header, payload, urgency);
        BYTES.fetch_add(if is_taken { payload.len() } else { 0 }, Relaxed);
        FIRST_USED.get_or_init(|| self.0.name(peer));
        is_taken
    }

    fn name(&self, peer: usize) -> &'static str {
        self.0.name(peer)
    }

    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.0.poll(sink)
    }

    fn is_flushed(&self, peer: usize) -> bool {
        self.0.is_flushed(peer)
    }

    fn flush(&mut self, peer: usize) {
        self.0.flush(peer)
    }

    fn arm(&mut self) -> Wake {
        self.0.arm()
    }

    fn disarm(&mut self) {
        self.0.disarm()
    }
}

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::Builder::new().wrap(|_, inner| Counting(inner)).init()?;
    let mut numbers = vec![1; 1 << 20];
    world.allreduce_in_place(&mut numbers, shrimpi::op::Sum)?;
    assert!(numbers.iter().all(|&sum| sum == world.size()));
    let by = FIRST_USED.get().unwrap_or(&"nothing");
    println!("rank {} has sent {} bytes by {by}", world.rank(), BYTES.load(Relaxed));
    Ok(())
}
