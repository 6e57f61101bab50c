//! What mpiexec and a rank that spawns tell each other. The rank runs an mpiexec of its own.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The variable that tells mpiexec how its ranks reach their parent. A flag would show that to every user.
pub const SPAWNER: &str = "SHRIMPI_INTERNAL_SPAWNER";
/// The variable by which it passes that on.
pub const PARENT: &str = "SHRIMPI_INTERNAL_PARENT";
/// Followed by a number, it says that so many words are a program's, even if one is a colon.
pub const WORDS: &str = "--shrimpi-words=";
const OFFER: &str = "SHRIMPI_INTERNAL_OFFER";

/// The size of the universe of `ranks` on a host whose slots nobody has counted. One more always fits.
pub fn room_here(ranks: usize) -> usize {
    std::thread::available_parallelism().map_or(0, usize::from).max(ranks + 1)
}

/// How a job's ranks can start more.
#[derive(Default)]
pub struct Offer {
    /// This mpiexec.
    pub launcher: OsString,
    /// Those of its flags that say how hosts are reached.
    pub flags: Vec<OsString>,
    /// Logins with their slots, the free ones first. Empty if the job has no other host.
    pub hosts: Vec<(String, usize)>,
}

impl Offer {
    /// The variable and its value: a line for the hosts, one for the launcher, and one for each flag.
    pub fn variable(self) -> (OsString, OsString) {
        let hosts =
            Vec::from_iter(self.hosts.iter().map(|(login, slots)| format!("{slots}*{login}"))).join(",");
        (OFFER.into(), [vec![hosts.into(), self.launcher], self.flags].concat().join("\n".as_ref()))
    }

    /// That of this rank's mpiexec.
    pub fn from_env() -> Option<Self> {
        let text = std::env::var_os(OFFER)?;
        let mut lines = text.as_bytes().split(|&byte| byte == b'\n').map(std::ffi::OsStr::from_bytes);
        let host = |item: &str| {
            item.split_once('*').and_then(|(slots, login)| Some((login.into(), slots.parse().ok()?)))
        };
        let hosts = lines.next()?.to_str()?.split(',').filter_map(host).collect();
        Some(Self { hosts, launcher: lines.next()?.into(), flags: lines.map(Into::into).collect() })
    }
}
