//! How two groups talk before their ranks can, and once they no longer may: through a leader in each,
//! and a stream between those.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shrimpi_core::collective::{Bcast, Root};
use shrimpi_core::observer::Awaited;
use shrimpi_core::{Buffer, Comm, Error, Result, ensure, error};
use shrimpi_meeting::{FORMAT, encode};

/// What each member of a group says.
type Words = Vec<Vec<u8>>;

/// A leader's end of the stream.
pub struct Line {
    pub stream: TcpStream,
    /// Whether its group comes first. That of the other end does not.
    pub is_first: bool,
}

pub struct Crossing {
    /// This group, on a communicator of its own.
    local: Comm,
    leader: usize,
    /// Only the leader has one, or the reason why not.
    pub line: Option<Result<Line>>,
}

impl Crossing {
    /// Collective. Only rank `leader` calls `dial`.
    pub fn new(comm: &Comm, leader: usize, dial: impl FnOnce() -> Result<Line>) -> Result<Self> {
        comm.require_intra()?;
        comm.group().member(leader).map_err(|cause| error!(Root, "{cause}"))?;
        Ok(Self { local: comm.dup()?, leader, line: (comm.rank() == leader).then(dial) })
    }

    /// What every member of the first and of the second group gives as `own`, and which is this one's.
    pub fn cross<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<([Vec<T>; 2], usize)> {
        let (own, mut news) = (encode(own), Vec::new());
        if let Some(line) = &self.line {
            news = encode(&self.lead(line, own).map_err(|error| error.to_bytes()));
        } else {
            // SAFETY: the send is over before `own` is.
            self.local.send(&unsafe { Buffer::bytes(own.as_ptr(), own.len()) }, self.leader, 0)?;
        }
        let mut len = news.len().to_ne_bytes();
        self.broadcast(&mut len)?;
        news.resize(usize::from_ne_bytes(len), 0);
        self.broadcast(&mut news)?;
        let news: Result<([Words; 2], usize), Vec<u8>> = decode(&news)?;
        let (groups, side) = news.map_err(|error| Error::from_bytes(&error))?;
        let [first, second] =
            groups.map(|words| words.iter().map(|word| decode(word)).collect::<Result<_>>());
        Ok(([first?, second?], side))
    }

    fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the call ends before the borrow does.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        self.local.run(&Bcast { buffer, root: Root::Rank(self.leader) })
    }

    fn lead(&self, line: &Result<Line>, own: Vec<u8>) -> Result<([Words; 2], usize)> {
        let receive = |rank| {
            let mut word = vec![0; self.local.probe(Some(rank), None)?.len];
            // SAFETY: the receive is over before `word` is used again.
            let buffer = unsafe { Buffer::bytes(word.as_mut_ptr(), word.len()) };
            self.local.recv(buffer, Some(rank), None)?.ok().map(|_| word)
        };
        let hear = |rank| if rank == self.leader { Ok(own.clone()) } else { receive(rank) };
        let ours: Result<Words> = Vec::from_iter((0..self.local.size()).map(hear)).into_iter().collect();
        let line = line.as_ref().map_err(Error::clone)?;
        let ours = ours.inspect_err(|_| _ = line.stream.shutdown(Shutdown::Both))?;
        let theirs = self.swap(line, &encode(&(FORMAT, &ours))).map_err(|cause| {
            error!(ProcAborted, "the other job has ended, or its host is cut off: {cause}")
        })?;
        let (format, theirs) = postcard::take_from_bytes(&theirs).unwrap_or(("unknown", &[]));
        ensure!(
            format == FORMAT,
            Other,
            "this job runs shrimpi {FORMAT} and the other {format}; use one build"
        );
        Ok(if line.is_first { ([ours, decode(theirs)?], 0) } else { ([decode(theirs)?, ours], 1) })
    }

    /// One end speaks first, as two long writes would wait for each other.
    fn swap(&self, Line { stream, is_first }: &Line, ours: &[u8]) -> io::Result<Vec<u8>> {
        let say = || { stream }.write_all(&[&ours.len().to_le_bytes(), ours].concat());
        let hear = || {
            while !self.local.runtime().await_fd(stream.as_fd(), Awaited::Outside) {}
            let (mut len, mut theirs) = ([0; 8], Vec::new());
            { stream }.read_exact(&mut len)?;
            stream.take(u64::from_le_bytes(len)).read_to_end(&mut theirs).map(|_| theirs)
        };
        if *is_first { say().and_then(|()| hear()) } else { hear().and_then(|theirs| say().map(|()| theirs)) }
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| error!(Other, "the other job's words are garbled: {cause}"))
}
