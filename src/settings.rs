//! Every setting, declared once: its name, default, help, and how its value is read.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

use shrimpi_core::collective::Algorithms;
use shrimpi_core::{Result, error, lock};
use shrimpi_meeting::{Transports, parse_seconds};
use shrimpi_verbs::Caching;

const MTUS: [u16; 5] = [256, 512, 1024, 2048, 4096];

/// What the user has chosen through the environment.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The transports that must not be used.
    pub barred: Transports,
    /// For the shared-memory transport.
    pub shm: shrimpi_shm::Config,
    /// For the TCP transport.
    pub tcp: shrimpi_tcp::Config,
    /// For the RDMA transport.
    pub verbs: shrimpi_verbs::Config,
    /// The memory for messages that come before their receives, unless it is the default.
    pub early_bytes: Option<usize>,
    /// How long mpiexec bears a silent host, unless it is the default.
    pub host_timeout: Option<Duration>,
    /// The collectives' algorithms that are not the default ones, as `allreduce=doubling,bcast=flat`.
    pub algorithms: String,
    /// The folder of published names, unless it is the default.
    pub names: Option<std::path::PathBuf>,
    /// Whether messages move only inside MPI calls.
    pub has_no_helper: bool,
    /// Whether to leave a deadlock unreported.
    pub ignores_deadlocks: bool,
    /// Whether to check the program's use of MPI.
    pub check: bool,
    /// Whether to show placement and routes at the start.
    pub debug: bool,
    /// Whether to show traffic at the end.
    pub stats: bool,
}

/// One environment variable.
pub struct Setting {
    /// The variable.
    pub name: &'static str,
    /// What holds without it.
    pub default: &'static str,
    /// What it does, in a line.
    pub help: &'static str,
    read: fn(&mut Settings, &str) -> Result<(), Refusal>,
}

type Refusal = Box<dyn std::error::Error>;

/// Makes [`ALL`] of rows `NAME = default, help => how its text is read`.
macro_rules! settings {
    (|$settings:ident, $text:ident| $($name:ident = $default:literal, $help:literal => $read:expr;)*) => {
        /// Every setting.
        #[allow(unused_variables, reason = "some are for mpiexec or PMI, and are at most checked here")]
        pub const ALL: &[Setting] = &[$(Setting {
            name: stringify!($name),
            default: $default,
            help: $help,
            read: |$settings, $text| {
                $read;
                Ok(())
            },
        }),*];
    };
}

settings! { |settings, text|
    SHRIMPI_TRANSPORTS = "shm,verbs,tcp",
        "The transports that may be used; each peer gets the best of them"
        => settings.barred = !transports(text)?;
    SHRIMPI_IFACE = "all",
        "The interfaces for TCP, best first: names, networks or addresses, with commas between"
        => settings.tcp.interface = unless("all", text).map(Into::into);
    SHRIMPI_PORT_RANGE = "any",
        "The TCP ports to listen on, such as 50000-50100; each rank of a host takes one"
        => settings.tcp.ports = unless("any", text).map(shrimpi_tcp::parse_ports).transpose()?;
    SHRIMPI_HOST_TIMEOUT = "15",
        "The seconds that another host may be silent before the job ends; a login gets twice as long"
        => settings.set_host_timeout(parse_seconds(text)?);
    SHRIMPI_GRACE = "30",
        "The seconds that ranks have to end if they catch a signal that mpiexec passes on"
        => parse_seconds(text)?;
    SHRIMPI_FANOUT = "32",
        "The most agents that mpiexec or an agent starts; with `all`, mpiexec starts every one itself"
        => {};
    SHRIMPI_PMIX_LIBRARY = "auto",
        "The file of PMIx's library, under a launcher that speaks it; by default the loader's libpmix.so.2"
        => {};
    SHRIMPI_VERBS_DEVICE = "all",
        "The RDMA devices or ports that may be used, such as mlx5_0 or mlx5_0:1, with commas between"
        => settings.verbs.devices = devices(text)?;
    SHRIMPI_VERBS_GID = "auto",
        "The index of the one GID that RoCE may use on each port"
        => settings.verbs.gid_index = number(text, "an index from 0 to 255", |_| true)?;
    SHRIMPI_VERBS_MTU = "auto",
        "The most bytes in an RDMA packet: 256, 512, 1024, 2048 or 4096"
        => settings.verbs.mtu = number(text, "256, 512, 1024, 2048 or 4096", |mtu| MTUS.contains(mtu))?;
    SHRIMPI_VERBS_PKEY = "auto",
        "The key of the one InfiniBand partition that may be used, such as 0x8001"
        => settings.verbs.partition = unless("auto", text).map(partition_key).transpose()?;
    SHRIMPI_VERBS_SL = "auto",
        "The service level of RDMA packets, from 0 to 15; by default the port's own"
        => settings.verbs.service_level = number(text, "a level from 0 to 15", |&level| level < 16)?;
    SHRIMPI_VERBS_TCLASS = "auto",
        "The traffic class of RDMA packets, from 0 to 255: four times the DSCP, plus ECN; by default the port's own"
        => settings.verbs.traffic_class = number(text, "a class from 0 to 255", |_| true)?;
    SHRIMPI_VERBS_FORK = "1",
        "Whether the program may fork; before Linux 5.13 its memory is then copied, and not registered for RDMA"
        => settings.verbs.never_forks = !switch(text)?;
    SHRIMPI_VERBS_CM = "0",
        "Whether InfiniBand and RoCE connect through rdma_cm, as iWARP always does"
        => settings.verbs.rdma_cm = switch(text)?;
    SHRIMPI_VERBS_CACHE = "1",
        "Whether a buffer stays registered for RDMA after its transfer, until its pages are replaced"
        => settings.verbs.caching = if switch(text)? { Caching::Watched } else { Caching::Off };
    SHRIMPI_SHM_HEAP = "1",
        "Whether MPI_Alloc_mem gives memory that is shared with the host's ranks, and with forked children"
        => settings.shm.heap = switch(text)?;
    SHRIMPI_SHM_PULL = "1",
        "Whether ranks may reach each other's private memory with process_vm_readv and process_vm_writev"
        => settings.shm.pull = switch(text)?;
    SHRIMPI_EARLY_MEMORY = "16M",
        "The most memory that a rank spends on messages that come before their receives"
        => settings.early_bytes = Some(size(text)?);
    SHRIMPI_ALGORITHMS = "auto",
        "Algorithms for collectives, such as allreduce=doubling,bcast=flat; the others are chosen by size"
        => settings.algorithms = Algorithms::entries(text).map(|_| text.into())?;
    SHRIMPI_NAMES = "auto",
        "The folder for MPI_Publish_name, which the hosts must share; by default ~/.cache/shrimpi/names"
        => settings.names = unless("auto", text).map(Into::into);
    SHRIMPI_PROGRESS = "1",
        "Whether a helper thread moves what a rank has started while the rank is outside MPI"
        => switch(text).map(|on| (settings.has_no_helper, settings.tcp.is_unattended) = (!on, !on))?;
    SHRIMPI_DEADLOCK = "1",
        "Whether mpiexec ends a job that can never go on, with a report of who waits for whom"
        => settings.ignores_deadlocks = !switch(text)?;
    SHRIMPI_CHECK = "0",
        "Whether no send is buffered, and mismatched collectives or types and leftovers end the job"
        => settings.check = switch(text)?;
    SHRIMPI_DEBUG = "0",
        "Whether each rank shows its host, its CPUs, and each peer's transport with the reason"
        => settings.debug = switch(text)?;
    SHRIMPI_STATS = "0",
        "Whether each rank shows its messages and bytes by transport when it finalizes"
        => settings.stats = switch(text)?;
}

/// Values that the program has given to settings, over those of its environment.
pub static CHOSEN: Mutex<BTreeMap<&str, OsString>> = Mutex::new(BTreeMap::new());

impl Settings {
    /// The settings in this process's environment, and those that it has [`CHOSEN`].
    pub fn from_env() -> Result<Self> {
        let chosen = lock(&CHOSEN).clone().into_iter().map(|(name, value)| (name.into(), value));
        Self::from_variables(std::env::vars_os().chain(chosen))
    }

    /// The settings among `variables`. An empty value means the default.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Self> {
        let mut settings = Self::default();
        for (name, value) in variables {
            let name = name.as_ref().to_string_lossy();
            let Some(rest) = name.strip_prefix("SHRIMPI_") else { continue };
            if rest.starts_with("INTERNAL_") || rest.starts_with("TEST_") {
                continue;
            }
            let Some(setting) = ALL.iter().find(|setting| setting.name == name) else {
                let hint = nearest(rest).map(|guess| format!("did you mean {guess}? ")).unwrap_or_default();
                return Err(error!(Arg, "{name} is not a setting; {hint}`shrimpi info` lists them"));
            };
            let value = value.as_ref().to_string_lossy();
            if !value.trim().is_empty() {
                (setting.read)(&mut settings, value.trim())
                    .map_err(|cause| error!(Arg, "{name}: {cause}"))?;
            }
        }
        Ok(settings)
    }

    fn set_host_timeout(&mut self, timeout: Duration) {
        // Ranks wait longer than mpiexec, which can tell better which host was lost.
        (self.host_timeout, self.tcp.patience) = (Some(timeout), timeout * 5 / 3);
        self.verbs.patience = Some(timeout / 2);
    }
}

/// mpiexec's check of the variables that its ranks will get. Returns how long a host may be silent.
pub fn check(variables: &BTreeMap<OsString, OsString>) -> Result<Duration, String> {
    let settings = Settings::from_variables(variables).map_err(|error| error.to_string())?;
    Ok(settings.host_timeout.unwrap_or(shrimpi_meeting::HOST_TIMEOUT))
}

fn transports(text: &str) -> Result<Transports> {
    let unknown = |name| error!(Arg, "{name:?} is not a transport; choose from shm, verbs and tcp");
    let named = |name| Transports::from_name(&str::to_ascii_uppercase(name)).ok_or_else(|| unknown(name));
    text.split(',').map(str::trim).map(named).collect()
}

fn switch(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err(error!(Arg, "{text:?} is neither 1 nor 0")),
    }
}

/// Names such as `mlx5_0` and `mlx5_0:1`.
fn devices(text: &str) -> Result<Vec<String>> {
    let device = |name: &str| match name.split_once(':').map(|(device, port)| (device, port.parse::<u8>())) {
        None if !name.is_empty() => Ok(name.into()),
        Some((device, Ok(port @ 1..))) if !device.is_empty() => Ok(format!("{device}:{port}")),
        _ => Err(error!(Arg, "{name:?} is not a device such as mlx5_0, or a port such as mlx5_0:1")),
    };
    text.split(',').filter(|_| text != "all").map(str::trim).map(device).collect()
}

fn partition_key(text: &str) -> Result<u16> {
    let hexadecimal = text.to_ascii_lowercase().strip_prefix("0x").map(|it| u16::from_str_radix(it, 16));
    let key = hexadecimal.unwrap_or_else(|| text.parse()).ok().filter(|key| key << 1 != 0);
    key.ok_or_else(|| error!(Arg, "{text:?} is not a key such as 0x8001"))
}

/// `text`, unless it is the `word` that leaves the choice open.
fn unless<'a>(word: &str, text: &'a str) -> Option<&'a str> {
    (text != word).then_some(text)
}

/// A number that `is_valid` accepts, or none for "auto".
fn number<T: FromStr>(text: &str, wanted: &str, is_valid: fn(&T) -> bool) -> Result<Option<T>> {
    let number = text.parse().ok().filter(is_valid);
    unless("auto", text).map(|_| number.ok_or_else(|| error!(Arg, "{text:?} is not {wanted}"))).transpose()
}

/// A number of bytes, perhaps with K, M or G for a power of 1024.
fn size(text: &str) -> Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).map(|bytes| bytes as usize);
    bytes.map_err(|_| error!(Arg, "{text:?} is not a size, such as 65536, 512K or 16M"))
}

/// The setting whose name, after the prefix, is most like `word`.
fn nearest(word: &str) -> Option<&'static str> {
    let score = |name: &str| strsim::jaro_winkler(&word.to_ascii_uppercase(), &name["SHRIMPI_".len()..]);
    let best = ALL.iter().map(|setting| setting.name).max_by(|a, b| score(a).total_cmp(&score(b)));
    best.filter(|name| score(name) > 0.75)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(name: &str, value: &str) -> String {
        Settings::from_variables([(name, value)]).unwrap_err().to_string()
    }

    #[test]
    fn a_misspelt_name_or_value_is_named() {
        assert!(refusal("SHRIMPI_TRANSPORT", "tcp").contains("did you mean SHRIMPI_TRANSPORTS?"));
        assert!(refusal("SHRIMPI_TRANSPORTS", "shm,tpc").starts_with("SHRIMPI_TRANSPORTS: \"tpc\""));
        assert!(refusal("SHRIMPI_VERBS_DEVICE", "mlx5_0,mlx5_1:x").contains("\"mlx5_1:x\" is not a device"));
        assert!(refusal("SHRIMPI_VERBS_MTU", "1500").contains("\"1500\" is not 256"));

        assert!(refusal("SHRIMPI_STATS", "maybe").contains("\"maybe\""));
        assert!(refusal("SHRIMPI_EARLY_MEMORY", "99999999999999G").contains("not a size"));
    }

    #[test]
    fn every_default_can_be_written_out_and_is_in_the_manual() {
        let manual = include_str!("../docs/settings.md");
        for Setting { name, default, .. } in ALL {
            Settings::from_variables([(name, default)]).unwrap();
            assert!(manual.contains(&format!("| `{name}` | `{default}` |")), "docs/settings.md lacks {name}");
        }
    }
}
