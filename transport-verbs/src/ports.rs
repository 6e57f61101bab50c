//! Finds the endpoints of this host.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use rdma_sys::{ibv_mtu, ibv_port_state as State};
use rustix::thread::{CpuSet, sched_getaffinity};
use shrimpi_core::above_streams;

use crate::Config;
use crate::sys::{self, Device, Gid};
use crate::wire::{Card, Endpoint, Kind, Lane};

/// The most addresses of one port that peers are told.
const ADDRESSES_PER_PORT: usize = 8;
/// Likewise of partitions.
const KEYS_PER_PORT: usize = 4;
/// `IBV_QPF_GRH_REQUIRED`, which the bindings lack: even InfiniBand needs a global route header here.
const GRH_REQUIRED: u8 = 1;

/// Why a device or a port cannot be used.
#[derive(Debug)]
pub struct Problem {
    /// What was seen.
    pub text: String,
    /// What to do about it; empty if nothing is wrong.
    pub remedy: &'static str,
}

fn problem(text: impl ToString, remedy: &'static str) -> Problem {
    Problem { text: text.to_string(), remedy }
}

/// The RDMA hardware that the settings allow.
#[derive(Default)]
pub struct Ports {
    /// The devices that have an endpoint, as [`Endpoint::adapter`] numbers them.
    pub(crate) devices: Vec<Arc<Device>>,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) problems: Vec<Problem>,
}

impl Ports {
    /// Looks at this host. It is an error if it has no RDMA at all, which is no fault.
    pub fn scan(config: &Config) -> Result<Self, Problem> {
        // Most hosts end here, without the cost of loading the libraries.
        if !Path::new("/dev/infiniband").exists() {
            return Err(problem("no RDMA device", ""));
        }
        above_streams(|| Self::open(config))
    }

    fn open(config: &Config) -> Result<Self, Problem> {
        let mut names = Vec::new();
        let found = Device::open_all(|name| {
            names.push(name.to_owned());
            allows(config, name, None)
        });
        let found = found.map_err(|error| problem(error, "install libibverbs1 (rdma-core 35 or later)"))?;
        if names.is_empty() {
            return Err(problem("no RDMA device that libibverbs can drive", "install ibverbs-providers"));
        }
        let mut ports = Self::default();
        for (name, device) in found {
            let denied =
                |error| problem(format!("{name}: {error}"), "check the permissions of /dev/infiniband");
            if let Err(problem) = device.map_err(denied).and_then(|device| ports.add_device(config, device)) {
                ports.problems.push(problem);
            }
        }
        if ports.endpoints.is_empty() && ports.problems.is_empty() {
            let wanted = &config.devices;
            let text = format!("no port matches {} (the devices are {})", wanted.join(","), names.join(", "));
            ports.problems.push(problem(text, "correct SHRIMPI_VERBS_DEVICE"));
        }
        ports.endpoints.truncate(Card::MAX_ENDPOINTS);
        Ok(ports)
    }

    /// The card of a host's rank number `local`, with the ports that it prefers first.
    pub(crate) fn card(&self, local: usize) -> Card {
        let problems: Vec<_> = self.problems.iter().map(|problem| problem.text.as_str()).collect();
        let is_near =
            Vec::from_iter(self.devices.iter().map(|device| self.devices.len() == 1 || is_near(device)));
        Card { endpoints: in_turn(&self.endpoints, &is_near, local), problems: problems.join(", ") }
    }

    /// Whether the program's own memory may be registered.
    pub(crate) fn may_pin_program(&self, config: &Config) -> bool {
        config.never_forks || self.devices.iter().all(|device| device.survives_fork())
    }

    fn add_device(&mut self, config: &Config, device: Device) -> Result<(), Problem> {
        if !device.is_reliable {
            let text = format!("{} has no reliable connections (RC) with RDMA READ", device.name);
            return Err(problem(text, "use another device, or set SHRIMPI_TRANSPORTS=shm,tcp"));
        }
        let before = self.endpoints.len();
        for number in (1..=device.limits.phys_port_cnt).filter(|&it| allows(config, &device.name, Some(it))) {
            if let Err(Problem { text, remedy }) = self.add_port(config, &device, number) {
                self.problems.push(problem(format!("{} port {number} {text}", device.name), remedy));
            }
        }
        if self.endpoints.len() > before {
            self.devices.push(Arc::new(device));
        }
        Ok(())
    }

    fn add_port(&mut self, config: &Config, device: &Device, number: u8) -> Result<(), Problem> {
        let fails = |error| problem(format!("fails: {error}"), "check its driver");
        let port = device.port(number).map_err(fails)?;
        let trouble = |text| problem(text, "check its cable, its network interface and the subnet manager");
        match port.state {
            State::IBV_PORT_ACTIVE | State::IBV_PORT_ACTIVE_DEFER => {}
            State::IBV_PORT_INIT | State::IBV_PORT_ARMED => {
                return Err(trouble("waits for a subnet manager"));
            }
            _ => return Err(trouble("is down")),
        }
        let managed = device.is_iwarp || config.rdma_cm;
        let gids = device.gids(number, &port).map_err(fails)?;
        let mut gids = if managed { managed_addresses(device, number, &gids)? } else { gids };
        let index = config.gid_index.filter(|_| !managed);
        gids.retain(|gid| index.is_none_or(|index| gid.index == index));
        if gids.is_empty() {
            return Err(match index {
                Some(index) => problem(format!("has no GID {index}"), "correct SHRIMPI_VERBS_GID"),
                None => problem("has no address", "give its network interface an IP address"),
            });
        }
        gids.sort_by_key(|gid| (gid.address.is_unicast_link_local(), gid.kind));
        let is_infiniband = gids[0].kind == Kind::InfiniBand;
        let traffic_class = config.traffic_class.unwrap_or_else(|| own_class(device, number));
        let mut lane = Lane { traffic_class, ..Lane::PLAIN };
        // rdma_cm asks the fabric for the rest.
        if !managed {
            // The port's own is the one by which it reaches the subnet manager.
            lane.service_level = config.service_level.unwrap_or(port.sm_sl);
            lane.is_global = !is_infiniband || port.flags & GRH_REQUIRED != 0 || lane.traffic_class != 0;
        }
        let mut lanes = vec![lane];
        if is_infiniband && !managed {
            let is_allowed = |key: u16| config.partition.is_none_or(|wanted| wanted << 1 == key << 1);
            let keys = device.keys(number, &port).filter(|&(_, key)| is_allowed(key));
            lanes = keys.map(|(key_index, key)| Lane { key, key_index, ..lane }).collect();
            lanes.sort_by_key(|lane| !lane.is_full_member());
        }
        if lanes.is_empty() {
            let wanted =
                config.partition.map_or("any partition".into(), |key| format!("partition {key:#06x}"));
            return Err(problem(
                format!("is not in {wanted}"),
                "check SHRIMPI_VERBS_PKEY and the subnet manager",
            ));
        }
        let mtu: u16 = 128 << port.active_mtu.clamp(ibv_mtu::IBV_MTU_256, ibv_mtu::IBV_MTU_4096);
        let width = [1, 4, 8, 12, 2].get(port.active_width.trailing_zeros() as usize).unwrap_or(&1);
        let rates = [2_500, 5_000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000, 200_000];
        let gids = gids.iter().take(if is_infiniband { 1 } else { ADDRESSES_PER_PORT });
        let both = gids.flat_map(|gid| lanes.iter().take(KEYS_PER_PORT).map(move |&lane| (gid, lane)));
        self.endpoints.extend(both.map(|(gid, lane)| Endpoint {
            lane,
            device: device.name.clone(),
            adapter: self.devices.len() as u8,
            port: number,
            kind: gid.kind,
            managed,
            address: gid.address,
            gid_index: gid.index,
            lid: port.lid,
            mtu: mtu.min(config.mtu.unwrap_or(u16::MAX)),
            speed: width * rates[port.active_speed.trailing_zeros() as usize],
        }));
        Ok(())
    }
}

/// The endpoints of each port, which a host lists together.
pub fn by_port(endpoints: &[Endpoint]) -> impl Iterator<Item = &[Endpoint]> {
    endpoints.chunk_by(|a, b| (a.adapter, a.port) == (b.adapter, b.port))
}

/// Orders the ports: the nearest first, and equal ones so that a host's ranks start with different ones.
fn in_turn(endpoints: &[Endpoint], is_near: &[bool], local: usize) -> Vec<Endpoint> {
    let mut ports = Vec::from_iter(by_port(endpoints));
    let merit =
        |port: &&[Endpoint]| (!is_near[usize::from(port[0].adapter)], port[0].kind, Reverse(port[0].speed));
    ports.sort_by_key(merit);
    for equals in ports.chunk_by_mut(|a, b| merit(a) == merit(b)) {
        // Each round starts one further on, for only every second rank may be on this socket.
        equals.rotate_left((local + local / equals.len()) % equals.len());
    }
    ports.concat()
}

/// Whether `device` is on the NUMA node of a CPU that this thread may use.
fn is_near(device: &Device) -> bool {
    let (node, cpus) =
        (read(device.folder.join("device/numa_node")), sched_getaffinity(None).unwrap_or_default());
    let is_there =
        |cpu| Path::new(&format!("/sys/devices/system/node/node{}/cpu{cpu}", node.trim())).exists();
    (0..CpuSet::MAX_CPU).any(|cpu| cpus.is_set(cpu) && is_there(cpu))
}

/// The traffic class that the host's owner has given a port: through NVIDIA's driver, or for rdma_cm.
fn own_class(device: &Device, port: u8) -> u8 {
    let nvidias = read(device.folder.join(format!("tc/{port}/traffic_class")));
    let nvidias = nvidias.lines().find_map(|line| line.strip_prefix("Global tclass=")?.parse().ok());
    let managers =
        || read(format!("/sys/kernel/config/rdma_cm/{}/ports/{port}/default_roce_tos", device.name));
    nvidias.or_else(|| managers().trim().parse().ok()).unwrap_or(0)
}

fn read(file: impl AsRef<Path>) -> String {
    above_streams(|| std::fs::read_to_string(&file)).unwrap_or_default()
}

/// Whether `port` of `device` may be used, or some port of it if none is given.
fn allows(config: &Config, device: &str, port: Option<u8>) -> bool {
    let names_port = |rest: &str| rest.starts_with(':') && port.is_none_or(|port| rest == format!(":{port}"));
    let names_it = |name: &String| name == device || name.strip_prefix(device).is_some_and(names_port);
    config.devices.is_empty() || config.devices.iter().any(names_it)
}

/// The IP addresses at which rdma_cm reaches a port, in the place of its GIDs.
fn managed_addresses(device: &Device, number: u8, gids: &[Gid]) -> Result<Vec<Gid>, Problem> {
    let remedy = "install librdmacm1 and load the rdma_ucm module";
    let all =
        sys::local_addresses(device, number).map_err(|it| problem(format!("needs rdma_cm: {it}"), remedy))?;
    let kind = gids.iter().map(|gid| gid.kind).min().unwrap_or(Kind::Iwarp);
    let as_gid = |address| match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    Ok(all.into_iter().map(|address| Gid { index: 0, kind, address: as_gid(address) }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_spread_over_their_nearest_fast_ports() {
        let mut all =
            crate::route::tests::card(&[0, 1, 2, 3, 4].map(|it| (it, Kind::InfiniBand, "fe80::1")), 4096)
                .endpoints;
        all[0].speed /= 4;
        let first = |local| in_turn(&all, &[true, false, false, true, true], local)[0].adapter;
        assert_eq!([0, 1, 2, 3].map(first), [3, 4, 4, 3]);
        assert_eq!([0, 2, 4, 6].map(first), [3, 4, 3, 4]);
    }
}
