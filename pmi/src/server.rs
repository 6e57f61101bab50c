//! The launcher's end of the protocol, for the ranks of one host.
//!
//! Each host keeps a whole copy of the store. At a barrier the hosts exchange what was put since the
//! last one, so that a `get` never leaves the host.

use std::collections::HashMap;

use crate::wire::{MAX_LINE, Message};
use crate::{Error, Result};

const MAX_KEY: usize = 64;
const MAX_VALUE: usize = MAX_LINE / 2;
/// The most that a job may put, in bytes, with [`ENTRY_COST`] for the upkeep of each key.
const MAX_STORE: usize = 1 << 30;
const ENTRY_COST: usize = 64;

/// What the launcher has to do about a rank's request. A string is the line to send back.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Only to reply.
    Reply(String),
    /// To reply, and to expect a `Finalize` before the rank exits.
    Init(String),
    /// To reply, and to let the rank exit.
    Finalize(String),
    /// To send [`Server::RELEASE`] once every rank of the job is in the barrier.
    Barrier,
    /// To treat a failure of this rank as the echo of another's. This request is shrimpi's own.
    LostPeer,
    /// To end the job with this exit status.
    Abort(i32),
}

/// The store of keys and values, and the answers to requests.
pub struct Server {
    universe_size: usize,
    store: HashMap<String, String>,
    news: Vec<(String, String)>,
    used: usize,
}

impl Server {
    /// The line that lets a rank out of a barrier.
    pub const RELEASE: &str = "cmd=barrier_out rc=0\n";

    /// An empty store, for a job whose hosts have `universe_size` slots.
    pub fn new(universe_size: usize) -> Self {
        Self { universe_size, store: HashMap::new(), news: Vec::new(), used: 0 }
    }

    /// Answers `request` from a rank that runs program number `appnum`.
    pub fn handle(&mut self, request: &Message, appnum: usize) -> Result<Outcome> {
        let maxes = || format!("kvsname_max=256 keylen_max={MAX_KEY} vallen_max={MAX_VALUE}");
        let size = self.universe_size;
        let reply = match request.command() {
            "init" => {
                let (code, maxes) = (if request.field("pmi_version") == Some("1") { 0 } else { -1 }, maxes());
                return Ok(Outcome::Init(format!(
                    "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={code} \
                     {maxes} appnum={appnum} size={size} kvsname=job server=shrimpi\n"
                )));
            }
            "finalize" => return Ok(Outcome::Finalize("cmd=finalize_ack rc=0\n".into())),
            "barrier_in" => return Ok(Outcome::Barrier),
            "lost_peer" => return Ok(Outcome::LostPeer),
            "abort" => return Ok(Outcome::Abort(request.required("exitcode").unwrap_or(1))),
            "get_maxes" => format!("maxes rc=0 {}", maxes()),
            "get_appnum" => format!("appnum rc=0 appnum={appnum}"),
            "get_universe_size" => format!("universe_size rc=0 size={size}"),
            "get_my_kvsname" => "my_kvsname rc=0 kvsname=job".into(),
            "put" => {
                let (key, value): (String, String) = (request.required("key")?, request.required("value")?);
                self.charge(&key, &value)?;
                self.news.push((key, value));
                "put_result rc=0".into()
            }
            "get" => match self.store.get(request.field("key").unwrap_or_default()) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1 msg=key_not_found".into(),
            },
            _ => return Err(Error(format!("the PMI request {request} is not supported"))),
        };
        Ok(Outcome::Reply(format!("cmd={reply}\n")))
    }

    /// What this host's ranks have put since the last call, to be [learnt](Self::learn) by every
    /// host, this one included.
    pub fn take_news(&mut self) -> Vec<(String, String)> {
        self.used -= self.news.iter().map(|(key, value)| cost(key, value)).sum::<usize>();
        std::mem::take(&mut self.news)
    }

    /// Makes `news` readable.
    pub fn learn(&mut self, news: Vec<(String, String)>) -> Result<()> {
        for (key, value) in news {
            self.charge(&key, &value)?;
            if let Some(old) = self.store.insert(key.clone(), value) {
                self.used -= cost(&key, &old);
            }
        }
        Ok(())
    }

    fn charge(&mut self, key: &str, value: &str) -> Result<()> {
        if key.len() > MAX_KEY || value.len() > MAX_VALUE {
            return Err(Error(format!("a PMI key may have {MAX_KEY} bytes, and a value {MAX_VALUE}")));
        }
        if self.used + cost(key, value) > MAX_STORE {
            return Err(Error(format!("the job put more than the limit of {} MiB in PMI", MAX_STORE >> 20)));
        }
        self.used += cost(key, value);
        Ok(())
    }
}

fn cost(key: &str, value: &str) -> usize {
    key.len() + value.len() + ENTRY_COST
}
