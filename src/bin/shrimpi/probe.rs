//! The small jobs that the doctor runs on the hosts, and how it talks to them.
//!
//! A [`Probe`] travels as an argument, and each answer as a line of output. Both are in
//! hexadecimal, which shells and the launcher's merging of lines leave alone.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{IpAddr, TcpStream};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shrimpi_core::{Result, error};

use crate::{pairs, survey, transfer};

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

/// Gives an answer. Those of one probe all have one type.
pub fn tell(answer: impl Serialize) {
    println!("{}", encode(&answer));
}

/// The answers in a probe's output.
pub fn answers<T: DeserializeOwned>(output: &[u8]) -> Vec<T> {
    output.split(|&byte| byte == b'\n').filter_map(decode).collect()
}

/// Runs the probe that the `arguments` after the flag name.
pub fn run(arguments: &[OsString]) -> Result<()> {
    match arguments.first().and_then(|word| decode(word.as_encoded_bytes())) {
        Some(Probe::Survey) => survey::survey().map(tell),
        Some(Probe::Transfer) => transfer::transfer(),
        Some(Probe::Pairs) => pairs::time(),
        Some(Probe::Reach(addresses, port)) => {
            addresses.iter().take(8).find(|&&address| is_reachable(address, port)).inspect(|it| tell(it));
            Ok(())
        }
        None => Err(error!(Arg, "{arguments:?} is not a probe")),
    }
}

fn is_reachable(address: IpAddr, port: u16) -> bool {
    let connection = TcpStream::connect_timeout(&(address, port).into(), Duration::from_secs(2));
    connection.map_or_else(|error| error.kind() == ErrorKind::ConnectionRefused, |_| true)
}

pub fn encode(value: &impl Serialize) -> String {
    hex::encode(shrimpi_meeting::encode(value))
}

fn decode<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    postcard::from_bytes(&hex::decode(text).ok()?).ok()
}
