//! Which addresses a rank publishes, and in which order it tries a peer's. No name is looked up.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use if_addrs::{IfAddr, Ifv4Addr, Ifv6Addr};
use ipnet::IpNet;
use rustix::io::Errno;

use crate::socket;

/// The most addresses on a card.
const MOST_ADDRESSES: usize = 64;

/// Tells network stacks apart: ranks with the same one share a loopback interface.
type Stack = [u8; 16];

/// This rank's view of the network.
pub(crate) struct Host {
    /// Every address of the host, with its prefix.
    networks: Vec<IpNet>,
    /// Those that peers are told of, best first.
    published: Vec<IpAddr>,
    stack: Option<Stack>,
}

impl Host {
    /// Lists the host's addresses, and publishes those that `choice` names.
    pub fn survey(choice: Option<&str>, all_local: bool) -> io::Result<Self> {
        // A job on one host needs no list, and some sandboxes refuse to give one.
        let interfaces = if all_local && choice.is_none() { Vec::new() } else { interfaces()? };
        let networks = Vec::from_iter(interfaces.iter().map(|(_, network)| *network));
        let mut published = match choice {
            Some(choice) => choose(&interfaces, choice)?,
            None => networks.iter().map(IpNet::addr).collect(),
        };
        published.retain(|ip| !all_local && !ip.is_loopback());
        published.truncate(MOST_ADDRESSES);
        Ok(Self { networks, published, stack: stack() })
    }

    /// Whether peers may connect to `ip`.
    pub fn serves(&self, ip: IpAddr) -> bool {
        ip.is_loopback() || self.published.contains(&ip)
    }

    /// The card of a rank that listens on `port`: the port, the stack, and 16 bytes an address.
    pub fn card(&self, port: u16) -> Vec<u8> {
        let mut card = port.to_le_bytes().to_vec();
        card.extend(self.stack.unwrap_or_default());
        card.extend(self.published.iter().flat_map(|&ip| octets(ip)));
        card
    }

    /// Where to look for the owner of `card`, likeliest first; `None` if it is not a card.
    pub fn candidates(&self, card: &[u8], is_local: bool) -> Option<Vec<SocketAddr>> {
        let (port, rest) = card.split_first_chunk()?;
        let (stack, rest) = rest.split_first_chunk()?;
        let (addresses, rest) = rest.as_chunks::<16>();
        if !rest.is_empty() || addresses.len() > MOST_ADDRESSES {
            return None;
        }
        let mut ips: Vec<_> = addresses.iter().map(|&bytes| Ipv6Addr::from(bytes).to_canonical()).collect();
        ips.sort_by_key(|ip| !self.networks.iter().any(|network| network.contains(ip)));
        if is_local || self.stack == Some(*stack) {
            ips.insert(0, Ipv4Addr::LOCALHOST.into());
        } else if self.stack.is_some() {
            // An address that both hosts have, such as a container bridge's, leads back here.
            ips.retain(|&ip| self.networks.iter().all(|network| network.addr() != ip));
        }
        Some(ips.into_iter().map(|ip| SocketAddr::new(ip, u16::from_le_bytes(*port))).collect())
    }
}

/// One form for both families.
fn octets(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

/// Each address of this host with its prefix, and the name of its interface. The likeliest come first.
pub fn interfaces() -> io::Result<Vec<(String, IpNet)>> {
    let mut all =
        if_addrs::get_if_addrs().map_err(|it| Errno::from_io_error(&it).map_or(it, socket::failure))?;
    // A link-local IPv6 address means nothing without the name of the dialler's own interface.
    all.retain(|it| !matches!(it.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local()));
    all.sort_by_key(|it| (!it.is_oper_up(), it.ip().is_ipv6()));
    let network = |address: &IfAddr| {
        let (IfAddr::V4(Ifv4Addr { prefixlen, .. }) | IfAddr::V6(Ifv6Addr { prefixlen, .. })) = address;
        IpNet::new(address.ip(), *prefixlen).unwrap_or(address.ip().into())
    };
    Ok(all.into_iter().map(|it| (it.name, network(&it.addr))).collect())
}

/// The addresses that a list of names, networks and addresses selects. Hosts differ, so it is
/// enough that one item fits.
fn choose(interfaces: &[(String, IpNet)], choice: &str) -> io::Result<Vec<IpAddr>> {
    let mut chosen = Vec::new();
    for item in choice.split(',').map(str::trim) {
        let wanted = item.parse::<IpNet>().or_else(|_| item.parse::<IpAddr>().map(IpNet::from));
        for (name, ip) in interfaces.iter().map(|(name, network)| (name, network.addr())) {
            if (name == item || wanted.as_ref().is_ok_and(|it| it.contains(&ip))) && !chosen.contains(&ip) {
                chosen.push(ip);
            }
        }
    }
    if chosen.is_empty() {
        let present = Vec::from_iter(interfaces.iter().map(|(name, network)| format!("{name} ({network})")));
        return Err(io::Error::other(format!(
            "SHRIMPI_IFACE={choice:?} fits no interface that has an address; give the name or the \
             network of one of these: {}",
            if present.is_empty() { "none".into() } else { present.join(", ") }
        )));
    }
    Ok(chosen)
}

fn stack() -> Option<Stack> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::metadata("/proc/thread-self/ns/net").ok()?.ino();
    hmac_sha256::HMAC::mac(namespace.to_le_bytes(), boot).first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(stack: u8, networks: &[&str]) -> Host {
        let networks: Vec<IpNet> = networks.iter().map(|text| text.parse().unwrap()).collect();
        Host { published: networks.iter().map(IpNet::addr).collect(), networks, stack: Some([stack; 16]) }
    }

    fn tried(from: &Host, to: &Host) -> Vec<String> {
        from.candidates(&to.card(7), false).unwrap().iter().map(ToString::to_string).collect()
    }

    #[test]
    fn shared_networks_come_first_and_own_addresses_never() {
        let here = host(1, &["172.17.0.1/16", "fd00::1/64"]);
        let there = host(2, &["172.17.0.1/16", "192.0.2.9/24", "fd00::2/64"]);
        assert_eq!(tried(&here, &there), ["[fd00::2]:7", "192.0.2.9:7"]);
    }

    #[test]
    fn the_same_stack_is_reached_by_loopback() {
        let here = host(1, &["192.0.2.9/24"]);
        assert_eq!(tried(&here, &here), ["127.0.0.1:7", "192.0.2.9:7"]);
    }

    #[test]
    fn a_damaged_card_is_refused() {
        let here = host(1, &["192.0.2.9/24"]);
        for len in [0, 1, 17, 19, 33, 18 + 16 * (MOST_ADDRESSES + 1)] {
            assert_eq!(here.candidates(&vec![1; len], false), None, "{len} bytes");
        }
    }
}
