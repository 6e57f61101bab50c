//! Which members of a communicator share a host, for the algorithms that work in two levels.

use std::ops::Range;

use crate::Runtime;
use crate::group::Group;

/// Where the members of a team are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All on one host.
    Host,
    /// Each on a host of its own.
    Network,
    /// On several hosts, of which some have more than one. Only a communicator's whole group is.
    Both,
}

/// A communicator's hosts, numbered in the order of their first members.
pub(crate) struct Placement {
    pub reach: Reach,
    /// For each member, its host and its number among that host's members.
    pub seats: Vec<(u32, u32)>,
    /// The members, host by host.
    pub order: Vec<u32>,
    /// Where each host begins in `order`, and where the last ends.
    starts: Vec<usize>,
    /// The members on this process's host.
    pub neighbours: Group,
    /// Each host's first member.
    pub leaders: Group,
    /// Whether every host has consecutive members.
    pub in_order: bool,
}

impl Placement {
    /// Of `group`, in which this process has `rank`.
    pub fn of(runtime: &Runtime, group: &Group, rank: usize) -> Self {
        let in_job = |member: u32| group.job_rank(member as usize).expect("a member");
        let mut numbers = vec![None; runtime.host_count()];
        let (mut hosts, mut seats) = (Vec::<Vec<u32>>::new(), Vec::new());
        for member in 0..group.size() as u32 {
            let host = *numbers[runtime.host_of(in_job(member))].get_or_insert_with(|| {
                hosts.push(Vec::new());
                hosts.len() - 1
            });
            seats.push((host as u32, hosts[host].len() as u32));
            hosts[host].push(member);
        }
        let reach = match hosts.len() {
            1 => Reach::Host,
            count if count == group.size() => Reach::Network,
            _ => Reach::Both,
        };
        let mut starts = vec![0];
        hosts.iter().for_each(|members| starts.push(starts[starts.len() - 1] + members.len()));
        let order = hosts.concat();
        Self {
            reach,
            neighbours: Group::of(hosts[seats[rank].0 as usize].iter().copied().map(in_job)),
            leaders: Group::of(hosts.iter().map(|members| in_job(members[0]))),
            in_order: order.is_sorted(),
            seats,
            order,
            starts,
        }
    }

    /// The members, host by host.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|&member| member as usize)
    }

    /// Each host's part of [`order`](Self::order).
    pub fn hosts(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|pair| pair[0]..pair[1])
    }
}
