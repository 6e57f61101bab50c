//! Which members of a communicator share a host, for the algorithms that work in two levels.

use std::ops::Range;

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
    /// The hosts, by their numbers in the job.
    numbers: Group,
    /// The members, host by host; empty if that is their own order.
    order: Box<[u32]>,
    /// Where each host begins in that order, and where the last ends.
    starts: Box<[u32]>,
    /// The members on this process's host.
    pub neighbours: Group,
    /// Each host's first member.
    pub leaders: Group,
    /// Whether every host has consecutive members.
    pub in_order: bool,
}

impl Placement {
    /// Of `group`, as its member `rank` sees it. The job has `hosts`, and `host_of` gives a member's.
    pub fn of(group: &Group, rank: usize, hosts: usize, host_of: impl Fn(usize) -> usize) -> Self {
        let in_job = |member: &u32| group.job_rank(*member as usize).expect("a member");
        let host_of = |member: &u32| host_of(*member as usize);
        let mut order: Vec<_> = (0..group.size() as u32).collect();
        let mut firsts = vec![u32::MAX; hosts];
        order.iter().rev().for_each(|member| firsts[host_of(member)] = *member);
        order.sort_unstable_by_key(|member| (firsts[host_of(member)], *member));
        let hosts = || order.chunk_by(|a, b| host_of(a) == host_of(b));
        let mut starts = vec![0];
        hosts().for_each(|members| starts.push(starts[starts.len() - 1] + members.len() as u32));
        let reach = match starts.len() - 1 {
            1 => Reach::Host,
            count if count == group.size() => Reach::Network,
            _ => Reach::Both,
        };
        let (here, in_order) = (host_of(&(rank as u32)), order.is_sorted());
        Self {
            reach,
            numbers: Group::of(hosts().map(|members| host_of(&members[0]))),
            neighbours: Group::of(order.iter().filter(|member| host_of(member) == here).map(in_job)),
            leaders: Group::of(hosts().map(|members| in_job(&members[0]))),
            in_order,
            order: if in_order { Box::default() } else { order.into() },
            starts: starts.into(),
        }
    }

    /// The host of `member`, which the job calls `job_host`, and its number among that host's members.
    pub fn seat(&self, member: usize, job_host: usize) -> (usize, usize) {
        let host = self.numbers.rank_of(job_host).expect("a member's host");
        let (start, end) = (self.starts[host] as usize, self.starts[host + 1] as usize);
        let search = |members: &[u32]| members.partition_point(|&other| (other as usize) < member);
        (host, self.order.get(start..end).map_or_else(|| member - start, search))
    }

    /// The member at this place of [`order`](Self::order).
    pub fn member(&self, place: usize) -> usize {
        self.order.get(place).map_or(place, |&member| member as usize)
    }

    /// The members, host by host.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        (0..self.starts[self.starts.len() - 1] as usize).map(|place| self.member(place))
    }

    /// Each host's part of [`order`](Self::order).
    pub fn hosts(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
    }
}
