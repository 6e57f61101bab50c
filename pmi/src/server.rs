//! The launcher's end of the protocol, for the ranks of one host.
//!
//! Each host keeps a whole copy of the store. At a barrier the hosts exchange what was put since the
//! last one, so that a `get` never leaves the host.

use std::collections::HashMap;

use crate::Result;
use crate::wire::{MAX_LINE, Message};

const MAX_KEY: usize = 64;
pub(crate) const MAX_VALUE: usize = MAX_LINE / 2;
/// The most that a job may put, in bytes, with [`ENTRY_COST`] for the upkeep of each key.
const MAX_STORE: usize = 1 << 30;
const ENTRY_COST: usize = 64;

/// The store of keys and values, and the answers to requests.
#[derive(Default)]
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
        Self { universe_size, ..Self::default() }
    }

    /// Answers `request` from a rank that runs program number `appnum`, with a line. The launcher itself sees
    /// to those that concern the whole job: `barrier_in`, `abort`, and shrimpi's own `lost_peer`.
    pub fn handle(&mut self, request: &Message, appnum: usize) -> Result<String> {
        let maxes = || format!("kvsname_max=256 keylen_max={MAX_KEY} vallen_max={MAX_VALUE}");
        let size = self.universe_size;
        let reply = match request.command() {
            "init" => {
                let (code, maxes) = (if request.field("pmi_version") == Some("1") { 0 } else { -1 }, maxes());
                format!(
                    "response_to_init pmi_version=1 pmi_subversion=1 rc={code} \
                     {maxes} appnum={appnum} size={size} kvsname=job server=shrimpi"
                )
            }
            "finalize" => "finalize_ack rc=0".into(),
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
            _ => return Err(format!("the PMI request {request} is not supported")),
        };
        Ok(format!("cmd={reply}\n"))
    }

    /// What this host's ranks have put since the last call, to be [learnt](Self::learn) by every
    /// host, this one included.
    pub fn take_news(&mut self) -> Vec<(String, String)> {
        self.used -= self.news.iter().map(|(key, value)| cost(key, value)).sum::<usize>();
        std::mem::take(&mut self.news)
    }

    /// Makes `value` readable.
    pub fn learn(&mut self, key: &str, value: String) -> Result<()> {
        self.charge(key, &value)?;
        self.used -= self.store.insert(key.into(), value).map_or(0, |old| cost(key, &old));
        Ok(())
    }

    fn charge(&mut self, key: &str, value: &str) -> Result<()> {
        if key.len() > MAX_KEY || value.len() > MAX_VALUE {
            return Err(format!("a PMI key may have {MAX_KEY} bytes, and a value {MAX_VALUE}"));
        }
        if self.used + cost(key, value) > MAX_STORE {
            return Err(format!("the job put more than the limit of {} MiB in PMI", MAX_STORE >> 20));
        }
        self.used += cost(key, value);
        Ok(())
    }
}

fn cost(key: &str, value: &str) -> usize {
    key.len() + value.len() + ENTRY_COST
}
