//! `shrimpi info`.

use std::fmt::Write;

use shrimpi::settings;
use shrimpi_core::collective::Kind;

use crate::VERSION;

/// What this build offers.
pub fn text() -> String {
    let verbs = if cfg!(feature = "verbs") {
        "RDMA over InfiniBand, RoCE and iWARP, between hosts that have it"
    } else {
        "not in this build; it needs the `verbs` feature"
    };
    let mut text = format!(
        "shrimpi {VERSION}\n\nTransports, best first\n  shm    shared memory, between the ranks of a host\n  \
         verbs  {verbs}\n  tcp    TCP over IPv4 and IPv6, between any ranks\n\nSettings, with their defaults\n"
    );
    for setting in settings::ALL {
        let now = std::env::var(setting.name).map(|value| format!("  (now {value:?})")).unwrap_or_default();
        let _ = writeln!(text, "  {}={}{now}\n      {}", setting.name, setting.default, setting.help);
    }
    text += "\nAlgorithms for SHRIMPI_ALGORITHMS\n";
    for kind in Kind::ALL {
        let names: Vec<_> = kind.algorithms().iter().map(ToString::to_string).collect();
        let _ = writeln!(text, "  {:15} {}", kind.to_string(), names.join(" "));
    }
    text
}
