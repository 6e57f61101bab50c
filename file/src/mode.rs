//! What may be done with an open file (MPI 4.1 §14.2.1).

use shrimpi_core::{Result, ensure, error};

/// Whether data comes from the file or goes to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say all")]
pub enum Way {
    Read,
    Write,
}

/// How a file is opened. All ranks give the same.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the fields are the standard's modes")]
pub struct Mode {
    pub reads: bool,
    pub writes: bool,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
    pub append: bool,
    pub sequential: bool,
}

impl Mode {
    /// A number that differs between any two modes, if this is a valid one.
    pub(crate) fn number(self) -> Result<usize> {
        let Self { reads, writes, create, exclusive, delete_on_close, append, sequential } = self;
        let is_sound = writes || !(create || exclusive);
        ensure!(is_sound, Amode, "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL");
        ensure!(!(reads && writes && sequential), Amode, "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL");
        let flags = [reads, writes, create, exclusive, delete_on_close, append, sequential];
        Ok(flags.into_iter().fold(0, |number, flag| 2 * number + usize::from(flag)))
    }

    pub(crate) fn allow(self, way: Way, path: &std::path::Path) -> Result<()> {
        let (path, advice) = (path.display(), "open it with MPI_MODE_RDWR");
        match way {
            Way::Read if !self.reads => Err(error!(Access, "{path} is open only for writing; {advice}")),
            Way::Write if !self.writes => Err(error!(ReadOnly, "{path} is open only for reading; {advice}")),
            _ => Ok(()),
        }
    }

    pub(crate) fn allow_seeking(self) -> Result<()> {
        let rule = "is only read or written at its shared pointer";
        ensure!(!self.sequential, UnsupportedOperation, "a file opened with MPI_MODE_SEQUENTIAL {rule}");
        Ok(())
    }
}
