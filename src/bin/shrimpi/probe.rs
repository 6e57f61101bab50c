//! The small jobs that the doctor runs on the hosts, and how it talks to them.
//!
//! A [`Probe`] travels as an argument, and each [`Answer`] as a line of output. Both are in
//! hexadecimal, which shells and the launcher's merging of lines leave alone.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{IpAddr, TcpStream};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::pairs::{self, Timing};
use crate::survey::{Survey, survey};
use crate::transfer::{Step, transfer};

/// The first argument of a probe.
pub const FLAG: &str = "--shrimpi-probe";

#[derive(Serialize, Deserialize)]
pub enum Probe {
    Survey,
    Transfer,
    Pairs,
    /// To find one of the addresses that answers on the port, even if only with a refusal.
    Reach(Vec<IpAddr>, u16),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Survey(Survey),
    Transfer(Step),
    Pair(Timing),
    Reached(IpAddr),
}

impl Probe {
    /// The arguments for which [`run`] runs this.
    pub fn arguments(&self) -> [OsString; 2] {
        [FLAG.into(), encode(self).into()]
    }
}

/// The answers in a probe's output.
pub fn answers(output: &[u8]) -> impl Iterator<Item = Answer> {
    output.split(|&byte| byte == b'\n').filter_map(decode)
}

/// Runs the probe that the `arguments` after the flag name.
pub fn run(arguments: &[OsString]) -> Result<(), String> {
    let answer = |answer| println!("{}", encode(&answer));
    match arguments.first().and_then(|word| decode(word.as_encoded_bytes())) {
        Some(Probe::Survey) => answer(Answer::Survey(survey()?)),
        Some(Probe::Transfer) => {
            transfer(|step| answer(Answer::Transfer(step))).map_err(|error| error.to_string())?
        }
        Some(Probe::Pairs) => {
            pairs::time(|timing| answer(Answer::Pair(timing))).map_err(|error| error.to_string())?
        }
        Some(Probe::Reach(addresses, port)) => {
            let reached = addresses.into_iter().take(8).find(|&address| is_reachable(address, port));
            reached.map(Answer::Reached).into_iter().for_each(answer);
        }
        None => return Err(format!("{arguments:?} is not a probe")),
    }
    Ok(())
}

fn is_reachable(address: IpAddr, port: u16) -> bool {
    let connection = TcpStream::connect_timeout(&(address, port).into(), Duration::from_secs(2));
    connection.map_or_else(|error| error.kind() == ErrorKind::ConnectionRefused, |_| true)
}

fn encode(value: &impl Serialize) -> String {
    hex::encode(postcard::to_stdvec(value).expect("plain data can be encoded"))
}

fn decode<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    postcard::from_bytes(&hex::decode(text).ok()?).ok()
}
