//! Who reads whom: a tree over the machine's caches, NUMA nodes and sockets.
//!
//! Members sit in the order of their sites, so that each *domain* of the machine is a range of seats.
//! A domain's *parts* are the domains of the level below, or single seats. Its *head* is its first
//! seat, unless it holds the call's root.
//!
//! ```text
//! level 2   | 0                               |   the host, of two sockets
//! level 1   | 0              | 8              |   sockets, of two caches
//! level 0   | 0     | 4      | 8     | 12     |   caches, of four cores
//! ```

use std::ops::Range;

use crate::Site;

/// One domain that this rank is in.
pub struct Level {
    pub seats: Range<usize>,
    pub parts: Vec<Range<usize>>,
}

/// One rank's view of the tree.
pub struct Tree {
    pub me: usize,
    /// By seat, the member of the team.
    pub members: Vec<usize>,
    /// By member.
    pub seats: Vec<usize>,
    /// From the smallest domain to the host. There is at least one.
    pub levels: Vec<Level>,
    /// All the domains of the lowest level.
    pub groups: Vec<Range<usize>>,
}

#[inline(always)]
pub fn head(domain: &Range<usize>, root: usize) -> usize {
    if domain.contains(&root) { root } else { domain.start }
}

impl Level {
    /// The heads of its parts.
    #[inline(always)]
    pub fn heads(&self, root: usize) -> impl Iterator<Item = usize> + Clone {
        self.parts.iter().map(move |part| head(part, root))
    }
}

impl Tree {
    /// For `member` of two or more at `sites`. A domain of more than `fan` parts gets levels in between.
    pub fn new(sites: &[Site], member: usize, fan: usize) -> Self {
        let mut members = Vec::from_iter(0..sites.len());
        members.sort_by_key(|&member| sites[member]);
        let mut seats = vec![0; sites.len()];
        members.iter().enumerate().for_each(|(seat, &member)| seats[member] = seat);
        let (me, mut levels, mut groups) = (seats[member], Vec::new(), None);
        let mut parts = Vec::from_iter((0..sites.len()).map(|seat| seat..seat + 1));
        for depth in [3, 2, 1, 0] {
            let site = |part: &Range<usize>| bytemuck::cast::<_, [u32; 3]>(sites[members[part.start]]);
            loop {
                let domains = parts.chunk_by(|one, other| site(one)[..depth] == site(other)[..depth]);
                let joined = Vec::from_iter(domains.flat_map(|domain| evenly(domain, fan)));
                if joined.len() == parts.len() {
                    break;
                }
                let whole = |parts: &[Range<usize>]| parts[0].start..parts[parts.len() - 1].end;
                let mine =
                    joined.iter().find(|parts| whole(parts).contains(&me)).expect("they cover all seats");
                levels.push(Level { seats: whole(mine), parts: mine.to_vec() });
                parts = joined.into_iter().map(whole).collect();
                groups.get_or_insert_with(|| parts.clone());
            }
        }
        Self { me, members, seats, levels, groups: groups.expect("there are two members") }
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// How many levels this rank is the head of.
    #[inline(always)]
    pub fn height(&self, root: usize) -> usize {
        self.levels.iter().take_while(|level| head(&level.seats, root) == self.me).count()
    }

    /// The other heads in the lowest `height` levels.
    #[inline(always)]
    pub fn children(&self, height: usize, root: usize) -> impl Iterator<Item = usize> + Clone {
        self.levels[..height].iter().flat_map(move |level| level.heads(root)).filter(|&seat| seat != self.me)
    }

    /// This rank's domain of `height` levels: with none, its seat.
    pub fn domain(&self, height: usize) -> Range<usize> {
        height.checked_sub(1).map_or(self.me..self.me + 1, |level| self.levels[level].seats.clone())
    }
}

/// `items` in as few runs of at most `most` as can be, of nearly equal lengths.
fn evenly<T>(items: &[T], most: usize) -> impl Iterator<Item = &[T]> {
    let runs = items.len().div_ceil(most);
    (0..runs).map(move |run| &items[run * items.len() / runs..(run + 1) * items.len() / runs])
}
