//! A transport of one's own, over Unix datagram sockets, for ranks on one host. Such sockets are
//! reliable and keep order, which is all that the engine asks. With the argument `odd`, it joins only even
//! ranks to odd ones, and the other pairs keep their built-in transport.

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use shrimpi::op::Sum;
use shrimpi::transport::{Header, Job, Limits, Payload, Sink, Transport, Urgency, Wake};
use shrimpi::{Builder, Result};

const NAME: &str = "datagram";
const PACKET: usize = 16 << 10;
/// A datagram is the job's secret, the sender's rank and the header, and then the payload.
const PREFIX: usize = 32 + 3 * 8;

struct Datagrams {
    job: Job,
    socket: UnixDatagram,
    addresses: Vec<Option<SocketAddr>>,
    datagram: Vec<u8>,
    /// Whether the last send found its peer full. No descriptor tells when that ends.
    was_refused: bool,
}

impl Datagrams {
    /// Returns the transport, and the card that its peers will look up.
    fn open(job: &Job) -> Result<(Self, Vec<u8>)> {
        let card = format!("shrimpi-example-{}-{}", std::process::id(), job.rank).into_bytes();
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&card)?)?;
        socket.set_nonblocking(true)?;
        let addresses = vec![None; job.size];
        Ok((Self { job: job.clone(), socket, addresses, datagram: Vec::new(), was_refused: false }, card))
    }
}

impl Transport for Datagrams {
    fn name(&self, _peer: usize) -> &'static str {
        NAME
    }

    fn limits(&self) -> Limits {
        Limits::new(PACKET, PACKET)
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        let address = self.addresses[peer].get_or_insert_with(|| {
            let card = self.job.directory.card(peer, NAME).expect("every rank has published a card");
            SocketAddr::from_abstract_name(card).expect("a card is an address")
        });
        self.datagram.clear();
        self.datagram.extend(self.job.secret);
        self.datagram.extend([self.job.rank as u64, header.0, header.1].map(u64::to_le_bytes).as_flattened());
        payload.append_to(&mut self.datagram);
        self.was_refused = match self.socket.send_to_addr(&self.datagram, address) {
            Ok(_) => false,
            Err(error) if error.kind() == ErrorKind::WouldBlock => true,
            // A fuller transport would tell the sink, in its next poll, that the peer is lost.
            Err(error) => panic!("cannot send to {}: {error}", self.job.describe(peer)),
        };
        !self.was_refused
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.datagram.resize(PREFIX + PACKET, 0);
        let Ok(len) = self.socket.recv(&mut self.datagram) else { return false };
        if len >= PREFIX && self.datagram.starts_with(&self.job.secret) {
            let (words, _) = self.datagram[32..PREFIX].as_chunks();
            let [peer, first, second] = [0, 1, 2].map(|word| u64::from_le_bytes(words[word]));
            sink.deliver(peer as usize, Header(first, second), &self.datagram[PREFIX..len]);
        }
        true
    }

    fn arm(&mut self) -> Wake {
        if self.was_refused { Wake::Unknown } else { Wake::Readable(self.socket.as_raw_fd()) }
    }
}

fn main() -> Result<()> {
    let builder = match std::env::args().nth(1).as_deref() {
        Some("odd") => {
            Builder::new().transport_for(NAME, |job, peer| (job.rank + peer) % 2 == 1, Datagrams::open)
        }
        _ => Builder::new().transport(NAME, Datagrams::open),
    };
    let world = builder.init()?;
    let mut numbers = vec![world.rank() + 1; 100_000];
    world.allreduce_in_place(&mut numbers, Sum)?;
    assert!(numbers.iter().all(|&sum| sum == numbers[0]));
    if world.rank() == 0 {
        println!("{} sums of {} came by {NAME}", numbers.len(), numbers[0]);
    }
    Ok(())
}
