//! What a rank asks of its launcher, whichever protocol that speaks.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result, discover};

/// Launchers allow keys of 63 bytes; the rest is for the number of a piece.
const MAX_KEY: usize = 52;

/// What the launcher says of a rank at the start.
pub(crate) struct Place {
    pub rank: usize,
    pub size: usize,
    pub appnum: usize,
    pub universe_size: usize,
}

/// The requests of [`Client`].
pub(crate) trait Protocol: Send + Sync {
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;
    fn get(&self, author: Option<usize>, key: &str) -> Result<Vec<u8>>;
    fn barrier_enter(&self) -> Result<()>;
    fn barrier_leave(&self) -> Result<()>;
    fn fd(&self) -> BorrowedFd<'_>;
    fn finalize(&self) -> Result<()>;
    fn abort(&self, code: i32);

    fn open_desk(&self, _format: &str) -> Result<Option<OwnedFd>> {
        Ok(None)
    }

    fn report_loss(&self) {}
}

/// A connection to the launcher.
pub struct Client {
    protocol: Box<dyn Protocol>,
    place: Place,
    lost_peer: AtomicBool,
}

impl Client {
    /// Connects to the launcher that the environment names, once in a process.
    ///
    /// Returns `None` if there is none, and an error if one that cannot be spoken to started
    /// several copies of the program.
    pub fn from_env() -> Result<Option<Self>> {
        discover::connect()
    }

    pub(crate) fn new((protocol, place): (impl Protocol + 'static, Place)) -> Self {
        Self { protocol: Box::new(protocol), place, lost_peer: false.into() }
    }

    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.place.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.place.size
    }

    /// Which program of the launcher's command line this is, from 0.
    pub fn appnum(&self) -> usize {
        self.place.appnum
    }

    /// How many ranks the job's hosts have room for; at least [`size`](Self::size).
    pub fn universe_size(&self) -> usize {
        self.place.universe_size.max(self.size())
    }

    /// Publishes `value`, which every rank can get after the next barrier. A key is put once, and is
    /// up to 52 letters, digits and punctuation marks other than `=`, `;` and `#`.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.protocol.put(checked(key)?, value)
    }

    /// The value that a rank put under `key` before the last barrier.
    pub fn get(&self, key: &str) -> Result<Vec<u8>> {
        self.protocol.get(None, checked(key)?)
    }

    /// The same from a known rank, which spares PMIx a search of them all.
    pub fn get_from(&self, author: usize, key: &str) -> Result<Vec<u8>> {
        self.protocol.get(Some(author), checked(key)?)
    }

    /// Asks shrimpi's launcher for a socket of this rank's own, on which `format` is spoken. Returns `None`
    /// under any other launcher, and if either end is out of descriptors.
    pub fn open_desk(&self, format: &str) -> Result<Option<OwnedFd>> {
        self.protocol.open_desk(format)
    }

    /// Waits until every rank has entered a barrier.
    pub fn barrier(&self) -> Result<()> {
        self.barrier_enter()?;
        self.barrier_leave()
    }

    /// Enters a barrier without waiting. [`fd`](Self::fd) turns readable when all ranks have
    /// entered. Make no other request in the meantime.
    pub fn barrier_enter(&self) -> Result<()> {
        self.protocol.barrier_enter()
    }

    /// Waits for the end of the barrier that [`barrier_enter`](Self::barrier_enter) began.
    pub fn barrier_leave(&self) -> Result<()> {
        self.protocol.barrier_leave()
    }

    /// A socket to wait on. Outside a barrier it turns readable only if the launcher is gone.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.protocol.fd()
    }

    /// Tells the launcher that this rank has finished with MPI, so that its exit is no failure.
    pub fn finalize(&self) -> Result<()> {
        self.protocol.finalize()
    }

    /// Says that this rank has lost a peer, so that its own failure, which may reach the launcher
    /// before the peer's, is not taken for the first cause.
    pub fn report_loss(&self) {
        self.lost_peer.store(true, Ordering::Relaxed);
        self.protocol.report_loss();
    }

    /// Whether [`report_loss`](Self::report_loss) has been called.
    pub fn has_reported_loss(&self) -> bool {
        self.lost_peer.load(Ordering::Relaxed)
    }

    /// Asks the launcher to end the whole job with exit status `code`. The caller then exits too.
    pub fn abort(&self, code: i32) {
        self.protocol.abort(code);
    }
}

fn checked(key: &str) -> Result<&str> {
    let is_valid =
        key.len() <= MAX_KEY && key.bytes().all(|byte| byte.is_ascii_graphic() && !b"=;#".contains(&byte));
    if is_valid { Ok(key) } else { Err(Error(format!("{key:?} is not a valid PMI key"))) }
}
