//! How two ranks prove who they are, and agree on one connection. There is no I/O here.
//!
//! ```text
//! dialler  -> acceptor   greeting: magic, its rank, a nonce, a proof
//! acceptor -> dialler    greeting: magic, its rank, a nonce, a proof
//! dialler  -> acceptor   a proof
//! lower    -> higher     CHOSEN, on the first connection between the two ranks to get this far
//! ```
//!
//! A proof is an HMAC under the job's secret of the address and the rank that were dialled, and of
//! every byte that came before it, with both ranks and the nonces so far. So a stranger who is dialled
//! by mistake learns nothing that it can replay or relay, and no step's proof serves for another. The
//! last line settles races, among a peer's addresses and between two ranks that dial each other at once.
//!
//! A greeting may name a [`Shortage`] in the top byte of its rank. It is then the last word: its
//! author has given the other rank up for good, so a replay of it tells no lie.

use std::net::SocketAddr;

use hmac_sha256::HMAC;

use crate::Shortage;

/// The version of this protocol, of the frames and of the cards.
pub(crate) const VERSION: u8 = MAGIC[7];
const MAGIC: [u8; 8] = *b"shrimpi\x02";
const PROOF: usize = 32;
const CHOSEN: u8 = b'!';
const RANK_BITS: u32 = 56;

/// The length of a greeting, which is the longest message.
pub const GREETING: usize = MAGIC.len() + size_of::<u64>() + size_of::<Nonce>() + PROOF;

/// Random bytes, new for each connection.
pub type Nonce = [u8; 16];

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

/// The other end is not the rank of this job that it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stranger;

/// The message that comes next.
#[derive(Clone, Copy)]
enum Step {
    Greeting,
    Answer,
    Proof,
    Choice,
    Done,
}

/// One end of a handshake.
pub struct Handshake {
    pub(crate) me: Identity,
    nonce: Nonce,
    /// The rank that was dialled, or that a valid greeting named.
    pub(crate) peer: Option<usize>,
    /// What a valid greeting said that the peer has run out of.
    pub(crate) peers_shortage: Option<Shortage>,
    step: Step,
    /// What the next proof is of.
    transcript: Vec<u8>,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Handshake {
    /// The end that has connected to `address`, hoping for `peer`.
    pub fn dial(me: Identity, peer: usize, address: SocketAddr, nonce: Nonce) -> Self {
        let callee = Self::accept(Identity { rank: peer, ..me }, address, nonce);
        let mut this = Self { me, peer: Some(peer), step: Step::Answer, ..callee };
        this.greet();
        this
    }

    /// The end that has accepted a connection to `address`.
    pub fn accept(me: Identity, address: SocketAddr, nonce: Nonce) -> Self {
        let transcript = format!("{} {} {} ", address.ip().to_canonical(), address.port(), me.rank).into();
        let (input, output) = Default::default();
        Self { me, nonce, peer: None, peers_shortage: None, step: Step::Greeting, transcript, input, output }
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
                self.read_greeting(&message).inspect_err(|_| self.output.push(0))?;
                if self.peers_shortage.is_none() {
                    self.greet();
                }
                if self.peers_shortage.or(self.me.shortage).is_some() { Step::Done } else { Step::Proof }
            }
            Step::Answer => {
                self.read_greeting(&message)?;
                if self.peers_shortage.is_some() {
                    Step::Done
                } else {
                    self.prove(&[]);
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

    fn greet(&mut self) {
        let word = self.me.rank as u64 | self.me.shortage.map_or(0, |it| it as u64) << RANK_BITS;
        self.prove(&[&MAGIC[..], &word.to_le_bytes(), &self.nonce].concat());
    }

    fn read_greeting(&mut self, message: &[u8]) -> Result<(), Stranger> {
        let word = u64::from_le_bytes(*message[MAGIC.len()..].first_chunk().ok_or(Stranger)?);
        let rank = usize::try_from(word % (1 << RANK_BITS)).map_err(|_| Stranger)?;
        require(rank != self.me.rank && self.peer.is_none_or(|peer| peer == rank))?;
        self.check(message)?;
        self.peer = Some(rank);
        self.peers_shortage = Shortage::ALL.into_iter().find(|&it| it as u64 == word >> RANK_BITS);
        Ok(())
    }

    fn choose(&mut self) -> Step {
        if self.peer < Some(self.me.rank) {
            return Step::Choice;
        }
        self.output.push(CHOSEN);
        Step::Done
    }

    /// Says `words`, and then their proof.
    fn prove(&mut self, words: &[u8]) {
        let message = [words, &HMAC::mac([&self.transcript, words].concat(), self.me.secret)].concat();
        self.transcript.extend(&message);
        self.output.extend(message);
    }

    /// Checks a message that ends in its proof.
    fn check(&mut self, message: &[u8]) -> Result<(), Stranger> {
        self.transcript.extend(message);
        let (text, proof) = self.transcript.split_last_chunk::<PROOF>().ok_or(Stranger)?;
        require(HMAC::verify(text, self.me.secret, proof))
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
            assert_eq!((told.peers_shortage, told.wanted()), (Some(Shortage::Memory), 0));
            assert_eq!(told.take_output(), []);
        }

        let [mut dialler, mut acceptor] = pair(1, 2);
        let mut altered = dialler.take_output();
        altered[MAGIC.len() + 7] = Shortage::Memory as u8;
        assert_eq!((acceptor.feed(&altered), acceptor.peers_shortage), (Err(Stranger), None));
    }

    #[test]
    fn a_recorded_handshake_does_not_work_twice() {
        let said = run(pair(1, 2), None).unwrap();
        let mut acceptor = Handshake::accept(rank(2), port(1), [3; 16]);
        acceptor.feed(&said[..GREETING]).unwrap();
        assert_eq!(acceptor.feed(&said[2 * GREETING..][..PROOF]), Err(Stranger));
    }
}
