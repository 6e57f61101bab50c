//! What a rank asks of its launcher, whichever protocol that speaks.

use std::os::fd::{BorrowedFd, OwnedFd};

use crate::Result;

/// Launchers allow keys of 63 bytes; the rest is for the number of a piece.
const MAX_KEY: usize = 52;

/// The requests that a [`Client`] can make.
pub trait Protocol: Send + Sync {
    /// Publishes `value`, which every rank can get after the next barrier. A key is put once, and is
    /// up to 52 letters, digits and punctuation marks other than `=`, `;` and `#`.
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;

    /// The value that `author` put under `key` before the last barrier.
    fn get_from(&self, author: usize, key: &str) -> Result<Vec<u8>>;

    /// Asks shrimpi's launcher for a socket of this rank's own, on which `format` is spoken. Returns `None`
    /// under any other launcher, and if either end is out of descriptors.
    fn open_desk(&self, _format: &str) -> Result<Option<OwnedFd>> {
        Ok(None)
    }

    /// Waits until every rank has entered a barrier.
    fn barrier(&self) -> Result<()> {
        self.barrier_enter()?;
        self.barrier_leave()
    }

    /// Enters a barrier without waiting. [`fd`](Self::fd) turns readable when all ranks have
    /// entered. Make no other request in the meantime.
    fn barrier_enter(&self) -> Result<()>;

    /// Waits for the end of the barrier that [`barrier_enter`](Self::barrier_enter) began.
    fn barrier_leave(&self) -> Result<()>;

    /// A socket to wait on. Outside a barrier it turns readable only if the launcher is gone.
    fn fd(&self) -> BorrowedFd<'_>;

    /// Tells the launcher that this rank has finished with MPI, so that its exit is no failure.
    fn finalize(&self) -> Result<()>;

    /// Says that this rank has lost a peer, if the launcher has a request for that. Its own failure, which may
    /// reach the launcher before the peer's, is then not taken for the first cause.
    fn report_loss(&self) {}

    /// Asks the launcher to end the whole job with exit status `code`. The caller then exits too.
    fn abort(&self, code: i32);
}

/// A connection to the launcher.
#[derive(derive_more::Deref)]
pub struct Client {
    #[deref(forward)]
    protocol: Box<dyn Protocol>,
    /// This process's rank.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// Which program of the launcher's command line this is, from 0.
    pub appnum: usize,
    /// How many ranks the job's hosts have room for; at least `size`.
    pub universe_size: usize,
}

impl Client {
    pub(crate) fn new(protocol: impl Protocol + 'static, [rank, size, appnum, universe]: [usize; 4]) -> Self {
        Self { protocol: Box::new(protocol), rank, size, appnum, universe_size: universe.max(size) }
    }
}

/// `key`, if every launcher takes it.
pub(crate) fn checked(key: &str) -> Result<&str> {
    let is_valid =
        key.len() <= MAX_KEY && key.bytes().all(|byte| byte.is_ascii_graphic() && !b"=;#".contains(&byte));
    if is_valid { Ok(key) } else { Err(format!("{key:?} is not a valid PMI key")) }
}
