//! Every setting, declared once: its name, default, help, and how its value is read.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use shrimpi_core::{Result, error};
use shrimpi_verbs::Caching;

/// What the user has chosen through the environment.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Which transports may be used.
    pub transports: Transports,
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
    read: fn(&mut Settings, &str) -> Result<()>,
}

/// Every setting.
pub const ALL: &[Setting] = &[
    Setting {
        name: "SHRIMPI_TRANSPORTS",
        default: "shm,verbs,tcp",
        help: "The transports that may be used; each peer gets the best of them",
        read: |settings, text| Transports::parse(text).map(|chosen| settings.transports = chosen),
    },
    Setting {
        name: "SHRIMPI_IFACE",
        default: "all",
        help: "The interfaces for TCP, best first: names, networks or addresses, with commas between",
        read: |settings, text| {
            settings.tcp.interface = (text != "all").then(|| text.to_owned());
            Ok(())
        },
    },
    Setting {
        name: "SHRIMPI_PORT_RANGE",
        default: "any",
        help: "The TCP ports to listen on, such as 50000-50100; each rank of a host takes one",
        read: |settings, text| {
            settings.tcp.ports = (text != "any").then(|| shrimpi_tcp::parse_ports(text)).transpose()?;
            Ok(())
        },
    },
    Setting {
        name: "SHRIMPI_HOST_TIMEOUT",
        default: "15",
        help: "The seconds that another host may be silent before the job ends; a login gets twice as long",
        read: |settings, text| {
            let timeout = seconds(text)?;
            // Ranks wait longer than mpiexec, which can tell better which host was lost.
            (settings.host_timeout, settings.tcp.patience) = (Some(timeout), timeout * 5 / 3);
            settings.verbs.patience = Some(timeout / 2);
            Ok(())
        },
    },
    Setting {
        name: "SHRIMPI_GRACE",
        default: "30",
        help: "The seconds that ranks have to end if they catch a signal that mpiexec passes on",
        read: |_, text| seconds(text).map(drop),
    },
    Setting {
        name: "SHRIMPI_FANOUT",
        default: "32",
        help: "The most agents that mpiexec or an agent starts; with `all`, mpiexec starts every one itself",
        read: |_, text| {
            let is_valid = text.eq_ignore_ascii_case("all") || text.parse::<std::num::NonZeroUsize>().is_ok();
            is_valid
                .then_some(())
                .ok_or_else(|| error!(Arg, "{text:?} is neither `all` nor a number above 0"))
        },
    },
    Setting {
        name: "SHRIMPI_PMIX_LIBRARY",
        default: "auto",
        help: "The file of PMIx's library, under a launcher that speaks it; by default the loader's libpmix.so.2",
        read: |_, _| Ok(()),
    },
    Setting {
        name: "SHRIMPI_VERBS_DEVICE",
        default: "all",
        help: "The RDMA devices or ports that may be used, such as mlx5_0 or mlx5_0:1, with commas between",
        read: |settings, text| {
            let named = text.split(',').filter(|_| text != "all").map(|name| name.trim().parse());
            settings.verbs.devices =
                named.collect::<Result<_, _>>().map_err(|cause| error!(Arg, "{cause}"))?;
            Ok(())
        },
    },
    Setting {
        name: "SHRIMPI_VERBS_GID",
        default: "auto",
        help: "The index of the one GID that RoCE may use on each port",
        read: |settings, text| {
            unless_auto(text, "an index from 0 to 255", |_| true)
                .map(|index| settings.verbs.gid_index = index)
        },
    },
    Setting {
        name: "SHRIMPI_VERBS_MTU",
        default: "auto",
        help: "The most bytes in an RDMA packet: 256, 512, 1024, 2048 or 4096",
        read: |settings, text| {
            let is_mtu = |bytes: &u16| bytes.is_power_of_two() && (256..=4096).contains(bytes);
            unless_auto(text, "256, 512, 1024, 2048 or 4096", is_mtu).map(|mtu| settings.verbs.mtu = mtu)
        },
    },
    Setting {
        name: "SHRIMPI_VERBS_PKEY",
        default: "auto",
        help: "The key of the one InfiniBand partition that may be used, such as 0x8001",
        read: |settings, text| {
            let digits = text.to_ascii_lowercase().strip_prefix("0x").map(|it| u16::from_str_radix(it, 16));
            let key = || digits.unwrap_or_else(|| text.parse()).ok().filter(|key| key << 1 != 0);
            let key = (text != "auto")
                .then(|| key().ok_or_else(|| error!(Arg, "{text:?} is not a key such as 0x8001")));
            key.transpose().map(|key| settings.verbs.partition = key)
        },
    },
    Setting {
        name: "SHRIMPI_VERBS_SL",
        default: "auto",
        help: "The service level of RDMA packets, from 0 to 15; by default the port's own",
        read: |settings, text| {
            unless_auto(text, "a level from 0 to 15", |&level| level < 16)
                .map(|it| settings.verbs.service_level = it)
        },
    },
    Setting {
        name: "SHRIMPI_VERBS_TCLASS",
        default: "auto",
        help: "The traffic class of RDMA packets, from 0 to 255: four times the DSCP, plus ECN; by default the port's own",
        read: |settings, text| {
            unless_auto(text, "a class from 0 to 255", |_| true).map(|it| settings.verbs.traffic_class = it)
        },
    },
    Setting {
        name: "SHRIMPI_VERBS_FORK",
        default: "1",
        help: "Whether the program may fork; before Linux 5.13 its memory is then copied, and not registered for RDMA",
        read: |settings, text| switch(text).map(|on| settings.verbs.never_forks = !on),
    },
    Setting {
        name: "SHRIMPI_VERBS_CM",
        default: "0",
        help: "Whether InfiniBand and RoCE connect through rdma_cm, as iWARP always does",
        read: |settings, text| switch(text).map(|on| settings.verbs.rdma_cm = on),
    },
    Setting {
        name: "SHRIMPI_VERBS_CACHE",
        default: "1",
        help: "Whether a buffer stays registered for RDMA after its transfer, until its pages are replaced",
        read: |settings, text| {
            switch(text).map(|on| settings.verbs.caching = if on { Caching::Watched } else { Caching::Off })
        },
    },
    Setting {
        name: "SHRIMPI_SHM_HEAP",
        default: "1",
        help: "Whether MPI_Alloc_mem gives memory that is shared with the host's ranks, and with forked children",
        read: |settings, text| switch(text).map(|on| settings.shm.heap = on),
    },
    Setting {
        name: "SHRIMPI_SHM_PULL",
        default: "1",
        help: "Whether ranks may reach each other's private memory with process_vm_readv and process_vm_writev",
        read: |settings, text| switch(text).map(|on| settings.shm.pull = on),
    },
    Setting {
        name: "SHRIMPI_EARLY_MEMORY",
        default: "16M",
        help: "The most memory that a rank spends on messages that come before their receives",
        read: |settings, text| size(text).map(|bytes| settings.early_bytes = Some(bytes)),
    },
    Setting {
        name: "SHRIMPI_ALGORITHMS",
        default: "auto",
        help: "Algorithms for collectives, such as allreduce=doubling,bcast=flat; the others are chosen by size",
        read: |settings, text| {
            crate::algorithm::entries(text).map(|_| text.clone_into(&mut settings.algorithms))
        },
    },
    Setting {
        name: "SHRIMPI_NAMES",
        default: "auto",
        help: "The folder for MPI_Publish_name, which the hosts must share; by default ~/.cache/shrimpi/names",
        read: |settings, text| {
            settings.names = (text != "auto").then(|| text.into());
            Ok(())
        },
    },
    Setting {
        name: "SHRIMPI_PROGRESS",
        default: "1",
        help: "Whether a helper thread moves what a rank has started while the rank is outside MPI",
        read: |settings, text| {
            switch(text).map(|on| (settings.has_no_helper, settings.tcp.is_unattended) = (!on, !on))
        },
    },
    Setting {
        name: "SHRIMPI_DEADLOCK",
        default: "1",
        help: "Whether mpiexec ends a job that can never go on, with a report of who waits for whom",
        read: |settings, text| switch(text).map(|on| settings.ignores_deadlocks = !on),
    },
    Setting {
        name: "SHRIMPI_CHECK",
        default: "0",
        help: "Whether no send is buffered, and mismatched collectives or types and leftovers end the job",
        read: |settings, text| switch(text).map(|on| settings.check = on),
    },
    Setting {
        name: "SHRIMPI_DEBUG",
        default: "0",
        help: "Whether each rank shows its host, its CPUs, and each peer's transport with the reason",
        read: |settings, text| switch(text).map(|on| settings.debug = on),
    },
    Setting {
        name: "SHRIMPI_STATS",
        default: "0",
        help: "Whether each rank shows its messages and bytes by transport when it finalizes",
        read: |settings, text| switch(text).map(|on| settings.stats = on),
    },
];

/// Values that the program has given to settings, over those of its environment.
pub static CHOSEN: Mutex<BTreeMap<&str, OsString>> = Mutex::new(BTreeMap::new());

impl Settings {
    /// The settings in this process's environment, and those that it has [`CHOSEN`].
    pub fn from_env() -> Result<Self> {
        let chosen = CHOSEN.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Self::from_variables(
            std::env::vars_os().chain(chosen.into_iter().map(|(name, value)| (name.into(), value))),
        )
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
                let guess = nearest(rest, ALL.iter().map(|setting| &setting.name["SHRIMPI_".len()..]));
                let hint = guess.map(|guess| format!("did you mean SHRIMPI_{guess}? ")).unwrap_or_default();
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
}

/// mpiexec's check of the variables that its ranks will get. Returns how long a host may be silent.
pub fn check(variables: &BTreeMap<OsString, OsString>) -> std::result::Result<Duration, String> {
    let settings = Settings::from_variables(variables).map_err(|error| error.to_string())?;
    Ok(settings.host_timeout.unwrap_or(shrimpi_meeting::HOST_TIMEOUT))
}

/// A set of transports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Transports {
    /// Shared memory.
    pub shm: bool,
    /// RDMA.
    pub verbs: bool,
    /// TCP.
    pub tcp: bool,
}

impl Default for Transports {
    fn default() -> Self {
        Self { shm: true, verbs: true, tcp: true }
    }
}

impl Transports {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut set = Self { shm: false, verbs: false, tcp: false };
        for name in text.split(',').map(str::trim) {
            match name.to_ascii_lowercase().as_str() {
                "shm" => set.shm = true,
                "verbs" => set.verbs = true,
                "tcp" => set.tcp = true,
                _ => return Err(error!(Arg, "{name:?} is not a transport; choose from shm, verbs and tcp")),
            }
        }
        Ok(set)
    }
}

impl From<[bool; 3]> for Transports {
    fn from([shm, verbs, tcp]: [bool; 3]) -> Self {
        Self { shm, verbs, tcp }
    }
}

impl std::fmt::Display for Transports {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let all = [(self.shm, "shm"), (self.verbs, "verbs"), (self.tcp, "tcp")];
        f.write_str(
            &all.iter().filter(|(chosen, _)| *chosen).map(|(_, name)| *name).collect::<Vec<_>>().join(","),
        )
    }
}

fn switch(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err(error!(Arg, "{text:?} is neither 1 nor 0")),
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds =
        text.parse::<std::num::NonZeroU32>().map(|seconds| Duration::from_secs(seconds.get().into()));
    seconds.map_err(|_| error!(Arg, "{text:?} is not a whole number of seconds above 0"))
}

/// A number that `is_valid` accepts, or none for "auto".
fn unless_auto<T: std::str::FromStr>(
    text: &str,
    wanted: &str,
    is_valid: fn(&T) -> bool,
) -> Result<Option<T>> {
    let number = || text.parse().ok().filter(is_valid).ok_or_else(|| error!(Arg, "{text:?} is not {wanted}"));
    (text != "auto").then(number).transpose()
}

/// A number of bytes, perhaps with K, M or G for a power of 1024.
fn size(text: &str) -> Result<usize> {
    let units = [(['k', 'K'], 10), (['m', 'M'], 20), (['g', 'G'], 30)];
    let unit = units.into_iter().find_map(|(letters, shift)| Some((text.strip_suffix(letters)?, shift)));
    let (digits, shift) = unit.unwrap_or((text, 0));
    let bytes = digits.parse::<usize>().ok().and_then(|number| number.checked_mul(1 << shift));
    bytes.ok_or_else(|| error!(Arg, "{text:?} is not a size, such as 65536, 512K or 16M"))
}

fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored =
        known.map(|candidate| (strsim::jaro_winkler(&word.to_ascii_uppercase(), candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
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
        assert!(refusal("SHRIMPI_FANOUT", "0").contains("\"0\" is neither `all`"));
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
