//! The two levels of a team: within a host, and among hosts.

use std::borrow::Cow;
use std::ops::Range;

use super::{Blocks, Reach, Scratch, Team};
use crate::Buffer;
use crate::group::Group;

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
        let seat_of = |member| placement.seat(member, team.comm().runtime().host_of(team.job_rank(member)));
        let ((here, seat), (root_host, root_seat)) = (seat_of(team.rank()), seat_of(root));
        let leader = if here == root_host { root_seat } else { 0 };
        let in_job = |(host, places): (usize, Range<usize>)| {
            team.job_rank(if host == root_host { root } else { placement.member(places.start) })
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
