//! Which members of a communicator share a host, for the algorithms that work in two levels.

use std::borrow::Cow;
use std::ops::Range;

use super::team::Reach;
use super::{Blocks, Scratch, Team};
use crate::group::Group;
use crate::{Buffer, Comm};

/// A communicator's hosts, numbered in the order of their first members.
pub(crate) struct Placement {
    pub(super) reach: Reach,
    /// For each member, its host and its number among that host's members.
    seats: Vec<(u32, u32)>,
    /// The members, host by host.
    order: Vec<u32>,
    /// Where each host begins in `order`, and where the last ends.
    starts: Vec<usize>,
    /// The members on this process's host.
    neighbours: Group,
    /// Each host's first member.
    leaders: Group,
    /// Whether every host has consecutive members.
    pub(super) in_order: bool,
}

impl Placement {
    pub(crate) fn of(comm: &Comm) -> Self {
        let runtime = comm.runtime();
        let in_job = |member: u32| comm.group().job_rank(member as usize).expect("a member");
        let mut numbers = vec![None; runtime.host_count()];
        let (mut hosts, mut seats) = (Vec::<Vec<u32>>::new(), Vec::new());
        for member in 0..comm.size() as u32 {
            let host = *numbers[runtime.host_of(in_job(member))].get_or_insert_with(|| {
                hosts.push(Vec::new());
                hosts.len() - 1
            });
            seats.push((host as u32, hosts[host].len() as u32));
            hosts[host].push(member);
        }
        let reach = match hosts.len() {
            1 => Reach::Host,
            count if count == comm.size() => Reach::Network,
            _ => Reach::Both,
        };
        let mut starts = vec![0];
        hosts.iter().for_each(|members| starts.push(starts[starts.len() - 1] + members.len()));
        let order = hosts.concat();
        Self {
            reach,
            neighbours: Group::of(hosts[seats[comm.rank()].0 as usize].iter().copied().map(in_job)),
            leaders: Group::of(hosts.iter().map(|members| in_job(members[0]))),
            in_order: order.is_sorted(),
            seats,
            order,
            starts,
        }
    }

    /// The members, host by host.
    pub(super) fn order(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|&member| member as usize)
    }

    /// Each host's part of [`order`](Self::order).
    pub(super) fn hosts(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|pair| pair[0]..pair[1])
    }
}

/// A team taken apart: the members on this host, and one leader from each host.
pub(super) struct Levels<'a> {
    /// The members on this host.
    pub host: Team<'a>,
    /// Their leader, as one of them.
    pub leader: usize,
    /// This host's number, which is its leader's among the leaders.
    pub here: usize,
    /// The root, as one of the leaders.
    pub root: usize,
    leaders: Option<Cow<'a, Group>>,
}

impl<'a> Levels<'a> {
    /// The levels of a team that reaches both within and across hosts. `root` leads its own host.
    pub fn new(team: Team<'a>, root: usize) -> Self {
        let placement = team.placement();
        let seat_of =
            |member: usize| (placement.seats[member].0 as usize, placement.seats[member].1 as usize);
        let ((here, seat), (root_host, root_seat)) = (seat_of(team.rank()), seat_of(root));
        let leader = if here == root_host { root_seat } else { 0 };
        let in_job = |(host, places): (usize, Range<usize>)| {
            team.job_rank(if host == root_host { root } else { placement.order[places.start] as usize })
        };
        let leaders = (seat == leader).then(|| match root_seat {
            0 => Cow::Borrowed(&placement.leaders),
            _ => Cow::Owned(Group::of(placement.hosts().enumerate().map(in_job))),
        });
        let host = team.part(&placement.neighbours, seat, Reach::Host);
        Self { host, leader, here, root: root_host, leaders }
    }

    /// Memory for the blocks of `len` bytes that pass through this rank on their way to or from the
    /// root, in the order of their hosts. Also each host's part of the root's, and this host's part.
    pub fn stage(&self, team: Team<'a>, is_root: bool, len: usize) -> (Scratch<'a>, Blocks, Buffer) {
        if !is_root {
            let scratch = team.scratch(if self.leaders.is_some() { self.host.size() * len } else { 0 });
            let here = scratch.clone();
            return (scratch, Blocks::listed([]), here);
        }
        let scratch = team.scratch(team.size() * len);
        let hosts = Blocks::packed(scratch.clone(), team.placement().hosts().map(|host| host.len() * len));
        let here = hosts.get(self.here);
        (scratch, hosts, here)
    }

    /// The leaders, if this process is one.
    pub fn leaders(&self) -> Option<Team<'_>> {
        self.leaders.as_deref().map(|group| self.host.part(group, self.here, Reach::Network))
    }
}
