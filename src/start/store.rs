//! A meeting in the launcher's key-value store, which any launcher has. Every rank learns everything.

use serde::Serialize;
use serde::de::DeserializeOwned;
use shrimpi_core::{Error, Result, error};
use shrimpi_meeting::{FORMAT, encode};
use shrimpi_pmi::Client;

/// The launcher's error, as ours.
pub fn failed(cause: shrimpi_pmi::Error) -> Error {
    error!(Other, "{cause}")
}

/// Each rank puts its `share`, and all get what rank 0 makes of the shares. Only rank 0 reads every
/// share, so that the launcher's work grows linearly with the job.
pub fn round<S: Serialize + DeserializeOwned, T: Serialize + DeserializeOwned>(
    launcher: &Client,
    [share_key, sum_key]: [&str; 2],
    share: &S,
    sum_up: impl FnOnce(Vec<S>) -> T,
) -> Result<T> {
    let (key_of, sum_key) = (|rank| format!("shrimpi-{share_key}-{rank}"), format!("shrimpi-{sum_key}"));
    put(launcher, &key_of(launcher.rank), share)?;
    launcher.barrier().map_err(failed)?;
    if launcher.rank != 0 {
        launcher.barrier().map_err(failed)?;
        return get(launcher, &sum_key, 0);
    }
    let sum =
        sum_up((0..launcher.size).map(|rank| get(launcher, &key_of(rank), rank)).collect::<Result<_>>()?);
    put(launcher, &sum_key, &sum)?;
    launcher.barrier().map_err(failed)?;
    Ok(sum)
}

fn put(launcher: &Client, key: &str, value: &impl Serialize) -> Result<()> {
    launcher.put(key, &encode(&(FORMAT, value))).map_err(failed)
}

fn get<T: DeserializeOwned>(launcher: &Client, key: &str, author: usize) -> Result<T> {
    let bytes = launcher
        .get_from(author, key)
        .map_err(|cause| error!(Other, "rank {author} does not seem to run shrimpi: {cause}"))?;
    let (version, rest) = postcard::take_from_bytes::<&str>(&bytes).unwrap_or(("unknown", &[]));
    postcard::from_bytes(rest).ok().filter(|_| version == FORMAT).ok_or_else(|| {
        let rank = launcher.rank;
        error!(Other, "rank {rank} runs shrimpi {FORMAT} and rank {author} runs {version}; install one build on every host")
    })
}
