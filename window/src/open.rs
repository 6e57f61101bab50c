//! Makes a window, in three rounds among its members: what each asks for, which memory each host has
//! reserved, and how each can be reached.
//!
//! The members on a host share one plot, which holds their memory too if the window allocates that:
//!
//! ```text
//! | head | control 0 | control 1 | … | counts of each pair | memory 0 | memory 1 | … |
//! ```

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shrimpi_core::engine::Wire;
use shrimpi_core::transport::remote::{Key, Remote};
use shrimpi_core::{Comm, Result, ensure, error};

use crate::control::{Control, Counts};
use crate::memory::{Common, Head, Segment, Shared, available, private};
use crate::protocol::Windows;
use crate::quick::Shortcut;
use crate::site::{Member, Site, Way};
use crate::window::{Flavor, Window};

/// The size of a huge page, and so the most that a plot is aligned to.
const HUGE: usize = 2 << 20;
/// Up to so many members on a host signal each other in shared memory, which takes a line for each pair.
const PAIRS_UP_TO: usize = 64;
/// Copies are slowest between addresses that lie alike in their pages, and long buffers begin near the start
/// of one. So memory of this length or more begins so far into its page.
const SKEW: (usize, usize) = (16 << 10, 2048);
/// A host is asked what it has to spare before it gives a window so many bytes.
const MUCH: usize = 16 << 20;

/// What one member brings to a window.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// So many bytes of the program's, from this address on.
    Own(*mut u8, usize),
    /// So many new bytes, at a multiple of this power of two.
    New(usize, usize),
    /// The same, for all members to load and store. With no alignment they follow the last member's.
    Shared(usize, Option<usize>),
    /// Nothing yet.
    Dynamic,
}

/// The first round.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Wish {
    flavor: usize,
    size: usize,
    unit: usize,
    /// 1 for memory that follows the last member's.
    align: usize,
    /// How many windows the member has made.
    made: u64,
    place: u64,
}

/// The second, in which the first member on each host speaks.
#[derive(Serialize, Deserialize)]
enum Grant {
    /// The host's plot, by its number.
    Commons(u64),
    Segment(u64),
    /// The host cannot give the memory: how many MiB that is, and how many it has.
    Short(usize, usize),
}

/// The third, in which each member speaks that has got its memory.
#[derive(Serialize, Deserialize)]
struct Card {
    slot: u32,
    base: usize,
    /// For the members on its host, and for the others: a key, and whether it allows atomic deeds.
    keys: [Option<([u64; 4], bool)>; 2],
    /// Whether its control lies in its host's plot.
    has_plot: bool,
}

/// What each member says in a round. A number takes up to ten bytes.
fn survey<T: Serialize + DeserializeOwned>(comm: &Comm, own: T) -> Result<Vec<T>> {
    let mut speech = [0u64; 13];
    postcard::to_slice(&own, bytemuck::bytes_of_mut(&mut speech)).expect("the longest card fits");
    let all = comm.survey(comm.ticket(), speech)?;
    let heard: Result<_, _> = all.iter().map(|it| postcard::from_bytes(bytemuck::bytes_of(it))).collect();
    heard.map_err(|_| error!(NotSame, "some rank is not making a window; all must make the same call"))
}

/// One member's view of a window that is being made.
struct Draft<'a> {
    comm: &'a Comm,
    flavor: Flavor,
    wishes: Vec<Wish>,
    /// The members on this host, and where in the plot each has its memory.
    locals: Vec<usize>,
    parts: Vec<Range<usize>>,
    place: usize,
    /// A peer on this host, and one on another.
    sides: [Option<usize>; 2],
}

impl Window {
    /// A window of all ranks of `comm`, in which displacements into this rank's `memory` count `unit` bytes.
    /// Collective. If any member lacks memory, all fail.
    ///
    /// # Safety
    /// Memory of the program's stays valid until the window is dropped.
    pub unsafe fn new(comm: &Comm, memory: Memory, unit: usize) -> Result<Self> {
        comm.require_intra()?;
        let (draft, comm) = (Draft::new(comm, memory, unit)?, comm.dup()?);
        let (flavor, mut site) = (draft.flavor, draft.site(!comm.context().0)?);
        let base = draft.furnish(&mut site, memory);
        let mut engine = comm.runtime().lock();
        let (windows, parts) = Windows::of(&mut engine);
        // SAFETY: the memory is the site's own, or the caller vouches for it.
        let card = base.map(|base| unsafe { draft.expose(&mut site, base, parts.wire) });
        let shows_polls = flavor == Flavor::Create && site.common.is_some();
        let (slot, guarded) = windows.insert(site, shows_polls);
        drop(engine);
        let mut window =
            Self { comm, slot, flavor, guarded, shortcuts: Box::default(), idle_calls: 0.into() };
        let cards = survey(draft.comm, card.map(|card| Card { slot, ..card }))?;
        if let Some(rank) = cards.iter().position(Option::is_none) {
            let shared = if flavor == Flavor::Shared { " that the other ranks can map" } else { "" };
            let (size, limits) = (draft.wishes[rank].size, "see its limits (`ulimit -v`, vm.max_map_count)");
            return Err(error!(
                NoMem,
                "rank {rank} cannot get {size} bytes for the window{shared}; {limits}"
            ));
        }
        window.at_desk(|desk| draft.introduce(desk.site, desk.parts.wire, cards.into_iter().flatten()));
        window.shortcuts =
            window.with(|site| site.members.iter().map(|it| Shortcut::new(site, it)).collect());
        Ok(window)
    }
}

impl<'a> Draft<'a> {
    fn new(comm: &'a Comm, memory: Memory, unit: usize) -> Result<Self> {
        let (made, place, page) = (Windows::count(comm.runtime()), comm.place(), rustix::param::page_size());
        // Long memory has pages to itself, which can then be near its member.
        let apart =
            |size, align: usize| align.max([HUGE, page].into_iter().find(|&it| size >= it).unwrap_or(128));
        let (flavor, size, align) = match memory {
            Memory::Own(_, size) => (Flavor::Create, size, 1),
            Memory::New(size, align) => (Flavor::Allocate, size, align.max(2)),
            Memory::Shared(size, align) => (Flavor::Shared, size, align.map_or(1, |align| align.max(2))),
            Memory::Dynamic => (Flavor::Dynamic, 0, 1),
        };
        let wishes = survey(comm, Wish { flavor: flavor as usize, size, unit, align, made, place })?;
        if let Some(rank) = wishes.iter().position(|wish| wish.flavor != wishes[0].flavor) {
            return Err(error!(NotSame, "ranks 0 and {rank} make a window by different calls"));
        }
        let (locals, others): (Vec<_>, _) = (0..comm.size()).partition(|&rank| wishes[rank].place == place);
        let advice = "make a communicator for each with MPI_Comm_split_type";
        let can_share = flavor != Flavor::Shared || others.is_empty();
        ensure!(can_share, RmaShared, "the ranks are on several hosts; {advice}");
        let mut end = counts_offset(locals.len(), (locals.len().min(PAIRS_UP_TO), 0));
        let is_new = matches!(flavor, Flavor::Allocate | Flavor::Shared);
        let total = locals.iter().fold(0, |sum: usize, &rank| sum.saturating_add(wishes[rank].size));
        end = end.next_multiple_of(if is_new { apart(total, 1) } else { 1 });
        let mut part = |&Wish { size, align, .. }: &Wish| {
            let step = if align > 1 { apart(size, align).min(HUGE) } else { 1 };
            let start = end.checked_next_multiple_of(step).unwrap_or(usize::MAX);
            let is_skewed = flavor == Flavor::Allocate && size >= SKEW.0 && align <= SKEW.1;
            let start = start.saturating_add(if is_skewed { SKEW.1 } else { 0 });
            end = start.saturating_add(if is_new { size } else { 0 });
            start..end
        };
        let parts = locals.iter().map(|&rank| part(&wishes[rank])).collect();
        let place = locals.binary_search(&comm.rank()).expect("a rank is on its own host");
        let sides = [locals.iter().find(|&&rank| rank != comm.rank()), others.first()];
        let sides = sides.map(|rank| comm.group().job_rank(*rank?));
        Ok(Self { comm, flavor, wishes, locals, parts, place, sides })
    }

    /// Asks the transport that reaches the other members on this host, if it has a one-sided part.
    fn on_host<T>(&self, ask: impl FnOnce(&mut dyn Remote) -> Option<T>) -> Option<T> {
        ask(Windows::of(&mut self.comm.runtime().lock()).1.wire.remote(self.sides[0]?)?)
    }

    /// A new plot, for the first of several members on a host.
    fn found(&self, len: usize, mark: u64) -> Option<(Grant, Common)> {
        // A transport's memory is for the ranks of one job.
        let reserved = (!self.comm.is_mixed()).then(|| self.on_host(|it| it.reserve(len))).flatten();
        let (grant, plot) = match reserved {
            Some(number) => (Grant::Commons(number), self.on_host(|it| it.map(number, len))?),
            None if self.flavor != Flavor::Shared || self.locals.len() == 1 => return None,
            None => Segment::create(len).map(|(number, plot)| (Grant::Segment(number), plot))?,
        };
        Some((grant, Common::found(plot, mark)?))
    }

    /// The second round, and the plot that this rank gets by it.
    fn share(&self, mark: u64) -> Result<Option<Common>> {
        // An empty member at the end has an address inside too.
        let len = self.parts[self.parts.len() - 1].end.saturating_add(1);
        let is_first = self.place == 0;
        let spare = if is_first && len >= MUCH { available().min(isize::MAX as usize / 2) } else { len };
        let (grant, common) = (is_first && len <= spare).then(|| self.found(len, mark)).flatten().unzip();
        let grants =
            survey(self.comm, grant.or((len > spare).then_some(Grant::Short(len >> 20, spare >> 20))))?;
        for (rank, grant) in grants.iter().enumerate() {
            if let Some(Grant::Short(len, spare)) = grant {
                return Err(error!(
                    NoMem,
                    "the window needs {len} MiB on the host of rank {rank}, which has {spare} MiB to spare"
                ));
            }
        }
        let plot = match grants[self.locals[0]] {
            _ if is_first => return Ok(common),
            Some(Grant::Commons(number)) => self.on_host(|it| it.map(number, len)),
            Some(Grant::Segment(number)) => Segment::attach(number),
            _ => None,
        };
        Ok(plot.and_then(|plot| Common::join(plot, mark)))
    }

    /// A site with its host's plot, but with no memory of its own yet, and no way to any member.
    fn site(&self, mark: u64) -> Result<Site> {
        let member = |(peer, &Wish { size, unit, .. })| Member { peer, size, unit, ..Member::default() };
        let call = ["create", "allocate", "allocate_shared", "create_dynamic"][self.flavor as usize];
        Ok(Site {
            label: format!("window {} (from MPI_Win_{call})", self.wishes[0].made),
            rank: self.comm.rank(),
            members: self.comm.group().members().zip(&self.wishes).map(member).collect(),
            place: (self.place, self.locals.len()),
            is_crowded: self.comm.runtime().is_crowded() || self.comm.is_mixed(),
            log: self.comm.is_checked().then(Default::default),
            common: self.share(mark)?.map(Arc::new),
            ..Site::default()
        })
    }

    /// Gives this rank its control and its memory, with their pages. Without the memory, the window fails.
    fn furnish(&self, site: &mut Site, memory: Memory) -> Option<*mut u8> {
        let (Wish { size, align, .. }, part) = (self.wishes[site.rank], &self.parts[self.place]);
        let own = site.members[site.rank].control.insert(Shared::default());
        let base = match (memory, &site.common) {
            (Memory::Own(base, _), _) => base,
            (Memory::Dynamic, _) => std::ptr::null_mut(),
            (_, Some(common)) => common.commit(part.clone()).then(|| common.at(part.start))?,
            (Memory::Shared(..), None) if self.locals.len() > 1 => return None,
            _ => private(&mut site.private, size, align.max(128))?,
        };
        if let Some(common) = &site.common {
            let controls = control_offset(self.place)..control_offset(self.place + 1);
            // SAFETY: the plot has room for a control there.
            *own = common.commit(controls.clone()).then(|| unsafe { common.share(controls.start) })?;
        }
        let start = base.expose_provenance();
        site.regions.fixed = (self.flavor != Flavor::Dynamic).then(|| start..start.saturating_add(size));
        Some(base)
    }

    /// Opens this rank's memory to deeds, and gives the card that tells of it.
    ///
    /// # Safety
    /// The memory at `base` is valid until the site is closed.
    unsafe fn expose(&self, site: &mut Site, base: *mut u8, wire: &mut Wire) -> Card {
        let (size, has_plot) = (self.wishes[site.rank].size, site.common.is_some());
        let region = NonNull::new(base).filter(|_| size != 0 && !self.comm.is_checked());
        let keys = self.sides.map(|peer| {
            let (peer, start) = peer.zip(region)?;
            // A neighbour needs a key only for the program's own memory.
            let remote =
                wire.remote(peer).filter(|it| self.flavor == Flavor::Create || !it.is_last_resort())?;
            // SAFETY: the caller's promise; closing the site conceals it.
            let exposure = unsafe { remote.expose(NonNull::slice_from_raw_parts(start, size)) }?;
            site.keys.push((peer, exposure.key));
            site.members[site.rank].has_atomics |= exposure.has_atomics;
            Some((exposure.key.0, exposure.has_atomics))
        });
        Card { slot: 0, base: base.addr(), keys, has_plot }
    }

    /// Chooses the way to each member.
    fn introduce(&self, site: &mut Site, wire: &mut Wire, cards: impl Iterator<Item = Card>) {
        let is_new = matches!(self.flavor, Flavor::Allocate | Flavor::Shared);
        for (rank, (member, card)) in site.members.iter_mut().zip(cards).enumerate() {
            let place = self.locals.binary_search(&rank).ok();
            let side = usize::from(place.is_none());
            let common = site.common.as_ref().zip(place).filter(|_| card.has_plot);
            let mut remote = card.keys[side].map(|(key, _)| Key(key)).zip(wire.remote(member.peer));
            if let Some((common, place)) = common {
                let offset = counts_offset(self.locals.len(), (place.max(self.place), place.min(self.place)));
                // SAFETY: the plot has room for each control, and for the counts of so few members.
                unsafe {
                    member.control = Some(common.share(control_offset(place)));
                    member.counts = (self.locals.len() <= PAIRS_UP_TO).then(|| common.share(offset));
                }
                member.sides = [place > self.place, self.place > place];
            }
            member.view = match common {
                // Among parts that need not follow each other, an empty one lies nowhere.
                _ if self.flavor == Flavor::Shared && member.size == 0 && self.wishes[rank].align > 1 => {
                    Some(std::ptr::null_mut())
                }
                _ if rank == site.rank => Some(std::ptr::with_exposed_provenance_mut(card.base)),
                Some((common, place)) if is_new => Some(common.at(self.parts[place].start)),
                Some(_) => (remote.as_mut().and_then(|(key, it)| it.view(member.peer, *key, member.size)))
                    .map(|view| view.start().as_ptr()),
                None => None,
            };
            member.way = match (member.view, remote) {
                _ if site.log.is_some() || self.flavor == Flavor::Dynamic => Way::Packets,
                (Some(start), _) => Way::Direct(start),
                (_, Some((key, remote))) if remote.is_last_resort() => Way::LastResort(key),
                (_, Some((key, _))) => Way::Adapter(key),
                _ => Way::Packets,
            };
            let keys =
                if matches!(member.way, Way::Adapter(_)) { &card.keys[side..=side] } else { &card.keys };
            member.has_atomics = keys.iter().flatten().any(|&(_, has_atomics)| has_atomics);
            (member.slot, member.base) = (card.slot, card.base);
            site.is_served |=
                !matches!(member.way, Way::Direct(_)) && member.size != 0 || member.control.is_none();
        }
        site.is_served |=
            self.flavor == Flavor::Dynamic || site.is_crowded || self.comm.runtime().is_simulated();
    }
}

/// Where in a plot the control of the member at `place` lies.
fn control_offset(place: usize) -> usize {
    size_of::<Head>() + place * size_of::<Control>()
}

/// Where the counts of the members at two places lie, of so many `locals`.
fn counts_offset(locals: usize, (higher, lower): (usize, usize)) -> usize {
    control_offset(locals) + (higher * (higher + 1) / 2 + lower) * size_of::<Counts>()
}
