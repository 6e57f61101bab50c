//! How two ranks prove who they are, and agree on one connection. There is no I/O here.
//!
//! ```text
//! dialler  -> acceptor   greeting: magic, its rank, a nonce, a proof
//! acceptor -> dialler    greeting: magic, its rank, a nonce, a proof
//! dialler  -> acceptor   a proof
//! lower    -> higher     CHOSEN, on the first connection between the two ranks to get this far
//! ```
//!
//! A proof is an HMAC under the job's secret of the step, both ranks, the nonces so far and the
//! address that was dialled. So a stranger who is dialled by mistake learns nothing that it can
//! replay or relay. The last line settles races, among a peer's addresses and between two ranks
//! that dial each other at once.
//!
//! A greeting may name a [`Shortage`] in the top byte of its rank. It is then the last word: its
//! author has given the other rank up for good, so a replay of it tells no lie.

use std::net::SocketAddr;

use hmac_sha256::HMAC;
use rustix::io::Errno;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::Shortage;
use crate::address::octets;

/// The last byte is the version of this protocol and of the frames.
const MAGIC: [u8; 8] = *b"shrimpi\x01";
const PROOF: usize = 32;
const CHOSEN: u8 = b'!';
const RANK_BITS: u32 = 56;

/// The length of a greeting, which is the longest message.
pub const GREETING: usize = MAGIC.len() + size_of::<u64>() + size_of::<Nonce>() + PROOF;

/// Random bytes, new for each connection.
pub type Nonce = [u8; 16];

pub(crate) fn nonce() -> Result<Nonce, Errno> {
    let mut nonce = Nonce::default();
    getrandom(&mut nonce, GetRandomFlags::empty())?;
    Ok(nonce)
}

/// What a rank brings to a handshake.
#[derive(Clone, Copy)]
pub struct Identity {
    /// The rank.
    pub rank: usize,
    /// The job's secret.
    pub secret: [u8; 32],
    /// Why it cannot keep the connection, if it cannot.
    pub shortage: Option<Shortage>,
}

impl Identity {
    fn word(&self) -> u64 {
        self.rank as u64 | self.shortage.map_or(0, |it| it as u64) << RANK_BITS
    }
}

/// The other end is not the rank of this job that it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stranger;

/// The message that comes next. Its number also keeps one step's proof from serving for another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Greeting,
    Answer,
    Proof,
    Choice,
    Done,
}

/// One end of a handshake.
pub struct Handshake {
    me: Identity,
    dialled: SocketAddr,
    /// The dialler's, then the acceptor's, as greetings give them.
    ranks: [u64; 2],
    nonces: [Nonce; 2],
    peer: Option<usize>,
    peers_shortage: Option<Shortage>,
    step: Step,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Handshake {
    /// The end that has connected to `address`, hoping for `peer`.
    pub fn dial(me: Identity, peer: usize, address: SocketAddr, nonce: Nonce) -> Self {
        let (ranks, nonces) = ([me.word(), peer as u64], [nonce, Nonce::default()]);
        let mut this =
            Self { ranks, nonces, peer: Some(peer), step: Step::Answer, ..Self::accept(me, address, nonce) };
        this.greet(Step::Greeting, nonce);
        this
    }

    /// The end that has accepted a connection to `address`.
    pub fn accept(me: Identity, address: SocketAddr, nonce: Nonce) -> Self {
        Self {
            me,
            dialled: address,
            ranks: [0, me.rank as u64],
            nonces: [Nonce::default(), nonce],
            peer: None,
            peers_shortage: None,
            step: Step::Greeting,
            input: Vec::new(),
            output: Vec::new(),
        }
    }

    /// The rank that was dialled, or that a valid greeting named.
    pub fn peer(&self) -> Option<usize> {
        self.peer
    }

    /// What this end has run out of.
    pub fn own_shortage(&self) -> Option<Shortage> {
        self.me.shortage
    }

    /// What a valid greeting said that the peer has run out of.
    pub fn peers_shortage(&self) -> Option<Shortage> {
        self.peers_shortage
    }

    /// How many bytes the next message still lacks: at most [`GREETING`]. At zero the caller must drop
    /// its other connections to the peer. If neither end has a shortage, this is the one to use.
    pub fn wanted(&self) -> usize {
        let len = match self.step {
            Step::Greeting | Step::Answer => GREETING,
            Step::Proof => PROOF,
            Step::Choice => 1,
            Step::Done => 0,
        };
        len - self.input.len()
    }

    /// Takes the bytes that must now be sent.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// Takes in `bytes`, which are no more than [`wanted`](Self::wanted). After an error the
    /// handshake is over, but for sending its output.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Stranger> {
        require(bytes.len() <= self.wanted())?;
        self.input.extend(bytes);
        if matches!(self.step, Step::Greeting | Step::Answer) {
            require(self.input.iter().zip(MAGIC).all(|(&got, magic)| got == magic))?;
        }
        if self.wanted() > 0 {
            return Ok(());
        }
        let message = std::mem::take(&mut self.input);
        self.step = match self.step {
            Step::Greeting => {
                // Any wrong byte tells a rank of another job to stop trying this address.
                self.read_greeting(&message, 0).inspect_err(|_| self.output.push(0))?;
                if self.peers_shortage.is_none() {
                    self.ranks[1] = self.me.word();
                    self.greet(Step::Answer, self.nonces[1]);
                }
                if self.peers_shortage.or(self.me.shortage).is_some() { Step::Done } else { Step::Proof }
            }
            Step::Answer => {
                self.read_greeting(&message, 1)?;
                if self.peers_shortage.is_some() {
                    Step::Done
                } else {
                    self.output.extend(self.proof(Step::Proof));
                    self.choose()
                }
            }
            Step::Proof => {
                self.check(&message)?;
                self.choose()
            }
            Step::Choice => require(message == [CHOSEN]).map(|()| Step::Done)?,
            Step::Done => Step::Done,
        };
        Ok(())
    }

    fn greet(&mut self, step: Step, nonce: Nonce) {
        self.output = [&MAGIC[..], &self.me.word().to_le_bytes(), &nonce, &self.proof(step)].concat();
    }

    /// Checks the greeting of the dialler (`side` 0) or the acceptor (1).
    fn read_greeting(&mut self, message: &[u8], side: usize) -> Result<(), Stranger> {
        let (rank, rest) = message[MAGIC.len()..].split_first_chunk().ok_or(Stranger)?;
        let (nonce, proof) = rest.split_first_chunk().ok_or(Stranger)?;
        let word = u64::from_le_bytes(*rank);
        let rank = usize::try_from(word % (1 << RANK_BITS)).map_err(|_| Stranger)?;
        require(rank != self.me.rank && self.peer.is_none_or(|peer| peer == rank))?;
        (self.ranks[side], self.nonces[side]) = (word, *nonce);
        self.check(proof)?;
        (self.peer, self.peers_shortage) = (Some(rank), Shortage::from_number((word >> RANK_BITS) as u8));
        Ok(())
    }

    fn choose(&mut self) -> Step {
        if self.peer < Some(self.me.rank) {
            return Step::Choice;
        }
        self.output.push(CHOSEN);
        Step::Done
    }

    fn transcript(&self, step: Step) -> Vec<u8> {
        let known = if step == Step::Greeting { 1 } else { 2 };
        let mut text = [&MAGIC[..], &[step as u8], &octets(self.dialled.ip())].concat();
        text.extend(self.dialled.port().to_le_bytes());
        text.extend(self.ranks.iter().flat_map(|rank| rank.to_le_bytes()));
        text.extend(self.nonces[..known].as_flattened());
        text
    }

    fn proof(&self, step: Step) -> [u8; PROOF] {
        HMAC::mac(self.transcript(step), self.me.secret)
    }

    fn check(&self, proof: &[u8]) -> Result<(), Stranger> {
        let proof = proof.try_into().map_err(|_| Stranger)?;
        require(HMAC::verify(self.transcript(self.step), self.me.secret, proof))
    }
}

fn require(holds: bool) -> Result<(), Stranger> {
    if holds { Ok(()) } else { Err(Stranger) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(rank: usize) -> Identity {
        Identity { rank, secret: [7; 32], shortage: None }
    }

    fn port(port: u16) -> SocketAddr {
        ([127, 0, 0, 1], port).into()
    }

    /// Runs both ends a byte at a time, with the `flip`th byte damaged, and returns all that was said.
    fn run(mut ends: [Handshake; 2], flip: Option<usize>) -> Result<Vec<u8>, Stranger> {
        let mut said = Vec::new();
        for turn in 0..4 {
            for byte in ends[turn % 2].take_output() {
                ends[1 - turn % 2].feed(&[byte ^ u8::from(flip == Some(said.len()))])?;
                said.push(byte);
            }
        }
        assert_eq!(ends.map(|end| end.wanted()), [0, 0]);
        Ok(said)
    }

    fn pair(from: usize, to: usize) -> [Handshake; 2] {
        [Handshake::dial(rank(from), to, port(1), [1; 16]), Handshake::accept(rank(to), port(1), [2; 16])]
    }

    #[test]
    fn either_rank_may_dial_and_every_byte_counts() {
        for (from, to) in [(1, 2), (2, 1), (1 << 20, 2)] {
            let said = run(pair(from, to), None).unwrap();
            assert!(!said.windows(4).any(|bytes| bytes == [7; 4]), "the secret was sent");
            for flip in 0..said.len() {
                assert_eq!(run(pair(from, to), Some(flip)), Err(Stranger), "byte {flip}");
            }
        }
    }

    #[test]
    fn another_job_rank_or_address_is_refused() {
        let other_job = Identity { secret: [8; 32], ..rank(2) };
        for (acceptor, address) in [(other_job, port(1)), (rank(3), port(1)), (rank(2), port(9))] {
            let [dialler, _] = pair(1, 2);
            assert_eq!(run([dialler, Handshake::accept(acceptor, address, [2; 16])], None), Err(Stranger));
        }
        assert_eq!(run(pair(2, 2), None), Err(Stranger));
    }

    #[test]
    fn a_shortage_is_proven_and_is_the_last_word() {
        let short = |number| Identity { shortage: Some(Shortage::Memory), ..rank(number) };
        let greeting = Handshake::dial(short(1), 2, port(1), [1; 16]).take_output();
        let [mut dialler, mut acceptor] = pair(1, 2);
        acceptor.feed(&greeting).unwrap();
        let mut refuser = Handshake::accept(short(2), port(1), [2; 16]);
        refuser.feed(&dialler.take_output()).unwrap();
        dialler.feed(&refuser.take_output()).unwrap();
        for mut told in [acceptor, dialler] {
            assert_eq!((told.peers_shortage(), told.wanted()), (Some(Shortage::Memory), 0));
            assert_eq!(told.take_output(), []);
        }

        let [mut dialler, mut acceptor] = pair(1, 2);
        let mut altered = dialler.take_output();
        altered[MAGIC.len() + 7] = Shortage::Memory as u8;
        assert_eq!((acceptor.feed(&altered), acceptor.peers_shortage()), (Err(Stranger), None));
    }

    #[test]
    fn a_recorded_handshake_does_not_work_twice() {
        let said = run(pair(1, 2), None).unwrap();
        let mut acceptor = Handshake::accept(rank(2), port(1), [3; 16]);
        acceptor.feed(&said[..GREETING]).unwrap();
        assert_eq!(acceptor.feed(&said[2 * GREETING..][..PROOF]), Err(Stranger));
    }
}
