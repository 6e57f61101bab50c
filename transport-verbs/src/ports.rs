//! Finds the endpoints of this host.

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;

use shrimpi_core::above_streams;

use crate::Config;
use crate::sys::{self, Device, Gid, Port};
use crate::wire::{Card, Endpoint, Kind};

/// The most addresses of one port that peers are told.
const ADDRESSES_PER_PORT: usize = 8;

/// Why a device or a port cannot be used.
#[derive(Debug)]
pub struct Problem {
    /// What was seen.
    pub text: String,
    /// What to do about it; empty if nothing is wrong.
    pub remedy: &'static str,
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
            return Err(Problem { text: "no RDMA device".into(), remedy: "" });
        }
        above_streams(|| Self::open(config))
    }

    fn open(config: &Config) -> Result<Self, Problem> {
        let absent = |text: String, remedy| Err(Problem { text, remedy });
        let mut names = Vec::new();
        let found = Device::open_all(|name| {
            names.push(name.to_owned());
            allows(config, name, None)
        });
        let mut found = match found {
            Err(error) => return absent(error.to_string(), "install libibverbs1 (rdma-core 35 or later)"),
            Ok(_) if names.is_empty() => {
                return absent(
                    "no RDMA device that libibverbs can drive".into(),
                    "install ibverbs-providers",
                );
            }
            Ok(found) => found,
        };
        found.sort_by(|(left, _), (right, _)| left.cmp(right));
        let mut ports = Self::default();
        for (name, device) in found {
            match device {
                Ok(device) => ports.add_device(config, device),
                Err(error) => {
                    ports.refuse(format!("{name}: {error}"), "check the permissions of /dev/infiniband")
                }
            }
        }
        if ports.endpoints.is_empty() && ports.problems.is_empty() {
            let wanted: Vec<_> = config.devices.iter().map(ToString::to_string).collect();
            let text = format!("no port matches {} (the devices are {})", wanted.join(","), names.join(", "));
            ports.refuse(text, "correct SHRIMPI_VERBS_DEVICE");
        }
        ports.endpoints.truncate(Card::MAX_ENDPOINTS);
        Ok(ports)
    }

    pub(crate) fn card(&self) -> Card {
        let problems: Vec<_> = self.problems.iter().map(|problem| problem.text.as_str()).collect();
        Card { endpoints: self.endpoints.clone(), problems: problems.join(", ") }
    }

    fn refuse(&mut self, text: String, remedy: &'static str) {
        self.problems.push(Problem { text, remedy });
    }

    fn add_device(&mut self, config: &Config, device: Device) {
        if device.max_receives() == 0 {
            return self
                .refuse(format!("{} has no shared receive queues", device.name), "use another device");
        }
        let before = self.endpoints.len();
        for number in (1..=device.port_count()).filter(|&number| allows(config, &device.name, Some(number))) {
            if let Err(Problem { text, remedy }) = self.add_port(config, &device, number) {
                self.refuse(format!("{} port {number} {text}", device.name), remedy);
            }
        }
        if self.endpoints.len() > before {
            self.devices.push(Arc::new(device));
        }
    }

    fn add_port(&mut self, config: &Config, device: &Device, number: u8) -> Result<(), Problem> {
        let problem = |text: &str, remedy| Problem { text: text.into(), remedy };
        let port =
            device.port(number).map_err(|error| problem(&format!("fails: {error}"), "check its driver"))?;
        if let Some(trouble) = port.trouble {
            return Err(problem(trouble, "check its cable, its network interface and the subnet manager"));
        }
        let managed = device.is_iwarp || config.rdma_cm;
        let mut gids = if managed { managed_addresses(device, number, &port)? } else { port.gids };
        if let Some(index) = config.gid_index.filter(|_| !managed) {
            gids.retain(|gid| gid.index == index);
        }
        if gids.is_empty() {
            return Err(match config.gid_index {
                Some(index) if !managed => {
                    problem(&format!("has no GID {index}"), "correct SHRIMPI_VERBS_GID")
                }
                _ => problem("has no address", "give its network interface an IP address"),
            });
        }
        gids.sort_by_key(|gid| (gid.address.is_unicast_link_local(), gid.kind));
        let wanted = if gids[0].kind == Kind::InfiniBand { 1 } else { ADDRESSES_PER_PORT };
        self.endpoints.extend(gids.iter().take(wanted).map(|gid| Endpoint {
            device: device.name.clone(),
            adapter: self.devices.len() as u8,
            port: number,
            kind: gid.kind,
            managed,
            address: gid.address,
            gid_index: gid.index,
            lid: port.lid,
            mtu: port.mtu.min(config.mtu.unwrap_or(u16::MAX)),
            speed: port.speed,
        }));
        Ok(())
    }
}

fn allows(config: &Config, device: &str, port: Option<u8>) -> bool {
    config.devices.is_empty() || config.devices.iter().any(|selector| selector.matches(device, port))
}

/// The IP addresses at which rdma_cm reaches a port, in the place of its GIDs.
fn managed_addresses(device: &Device, number: u8, port: &Port) -> Result<Vec<Gid>, Problem> {
    let all = sys::local_addresses().map_err(|error| Problem {
        text: format!("needs rdma_cm: {error}"),
        remedy: "install librdmacm1 and load the rdma_ucm module",
    })?;
    let kind = port.gids.iter().map(|gid| gid.kind).min().unwrap_or(Kind::Iwarp);
    let as_gid = |address| -> Ipv6Addr {
        match address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        }
    };
    let ours = all.into_iter().filter(|(name, port, _)| *name == device.name && *port == number);
    Ok(ours.map(|(_, _, address)| Gid { index: 0, kind, address: as_gid(address) }).collect())
}
