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

use bytemuck::{Pod, Zeroable};
use shrimpi_core::collective::{Allgather, Blocks};
use shrimpi_core::engine::Wire;
use shrimpi_core::transport::remote::{Key, Plot};
use shrimpi_core::{Buffer, Comm, Result, error};

use crate::control::{Control, Counts};
use crate::memory::{Common, Head, Private, Segment, available};
use crate::protocol::Windows;
use crate::quick::Shortcut;
use crate::regions::Regions;
use crate::site::{Holdings, Member, Shared, Site, Way};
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
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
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
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Grant {
    /// `NO_PLOT`, `COMMONS` or `SEGMENT`, and its number for the plot.
    source: u64,
    number: u64,
    /// If the host cannot give the memory, how many bytes that is, and how many it has.
    short: [usize; 2],
}

const NO_PLOT: u64 = 0;
const COMMONS: u64 = 1;
const SEGMENT: u64 = 2;

/// The third.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    base: usize,
    /// For the members on its host, and for the others.
    keys: [[u64; 4]; 2],
    is_exposed: [u8; 2],
    has_atomics: u8,
    /// `HAS_NOTHING`, `HAS_MEMORY` or `HAS_PLOT`.
    fortune: u8,
    slot: u32,
}

const HAS_NOTHING: u8 = 0;
const HAS_MEMORY: u8 = 1;
const HAS_PLOT: u8 = 2;

fn survey<T: Pod>(comm: &Comm, own: T) -> Result<Vec<T>> {
    let mut all = vec![own; comm.size()];
    // SAFETY: the call ends before `all` is used again, and any bytes make a `T`.
    let whole = unsafe { Buffer::bytes(all.as_mut_ptr().cast(), size_of_val(&all[..])) };
    comm.run(&Allgather { send: None, receive: Blocks::even(whole, size_of::<T>()) }).map(|()| all)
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
}

impl Window {
    /// A window of all ranks of `comm`, in which displacements into this rank's `memory` count `unit` bytes.
    /// Collective. If any member lacks memory, all fail.
    ///
    /// # Safety
    /// Memory of the program's stays valid until the window is dropped.
    pub unsafe fn new(comm: &Comm, memory: Memory, unit: usize) -> Result<Self> {
        comm.require_intra()?;
        Windows::install(comm.runtime());
        let (draft, comm) = (Draft::new(comm, memory, unit)?, comm.dup()?);
        let (flavor, mark) = (draft.flavor, !comm.context().0);
        let holdings = draft.furnish(mark)?;
        let base = match memory {
            Memory::Own(base, _) => Some(base),
            Memory::Dynamic => Some(std::ptr::null_mut()),
            Memory::New(..) | Memory::Shared(..) => draft.memory(&holdings),
        };
        let mut engine = comm.runtime().lock();
        let (windows, parts) = Windows::of(&mut engine);
        // SAFETY: the memory is the site's own, or the caller vouches for it.
        let (site, card) = unsafe { draft.site(holdings, base, parts.wire) };
        let shows_polls = flavor == Flavor::Create && site.holdings.common.is_some();
        let (slot, guarded) = windows.insert(site, shows_polls);
        drop(engine);
        let mut window =
            Self { comm, slot, flavor, guarded, shortcuts: Box::default(), idle_calls: 0.into() };
        let cards = survey(draft.comm, Card { slot, ..card })?;
        draft.verdict(&cards)?;
        window.at_desk(|desk| draft.introduce(desk.site, desk.parts.wire, &cards));
        window.shortcuts =
            window.with(|site| site.members.iter().map(|it| Shortcut::new(site, it)).collect());
        Ok(window)
    }
}

impl<'a> Draft<'a> {
    fn new(comm: &'a Comm, memory: Memory, unit: usize) -> Result<Self> {
        let (runtime, page) = (comm.runtime(), rustix::param::page_size());
        // Long memory has pages to itself, which can then be near its member.
        let apart =
            |size, align: usize| align.max([HUGE, page].into_iter().find(|&it| size >= it).unwrap_or(128));
        let (flavor, size, align) = match memory {
            Memory::Own(_, size) => (Flavor::Create, size, 1),
            Memory::New(size, align) => (Flavor::Allocate, size, align.max(2)),
            Memory::Shared(size, align) => (Flavor::Shared, size, align.map_or(1, |align| align.max(2))),
            Memory::Dynamic => (Flavor::Dynamic, 0, 1),
        };
        let made = Windows::of(&mut runtime.lock()).0.count();
        let wishes =
            survey(comm, Wish { flavor: flavor as usize, size, unit, align, made, place: comm.place() })?;
        if let Some(rank) = wishes.iter().position(|wish| wish.flavor != wishes[0].flavor) {
            return Err(error!(NotSame, "ranks 0 and {rank} make a window by different calls"));
        }
        let locals = Vec::from_iter((0..comm.size()).filter(|&rank| wishes[rank].place == comm.place()));
        if flavor == Flavor::Shared && locals.len() < comm.size() {
            return Err(error!(
                RmaShared,
                "the ranks are on several hosts; make a communicator for each with MPI_Comm_split_type"
            ));
        }
        let (mut end, is_new) = (
            counts_offset(locals.len(), (locals.len().min(PAIRS_UP_TO), 0)),
            matches!(flavor, Flavor::Allocate | Flavor::Shared),
        );
        let total = locals.iter().fold(0, |sum: usize, &rank| sum.saturating_add(wishes[rank].size));
        end = end.next_multiple_of(if is_new { apart(total, 1) } else { 1 });
        let mut part = |&Wish { size, align, .. }: &Wish| {
            let start = end
                .checked_next_multiple_of(if align > 1 { apart(size, align).min(HUGE) } else { 1 })
                .unwrap_or(usize::MAX);
            let is_skewed = flavor == Flavor::Allocate && size >= SKEW.0 && align <= SKEW.1;
            let start = start.saturating_add(if is_skewed { SKEW.1 } else { 0 });
            end = start.saturating_add(if is_new { size } else { 0 });
            start..end
        };
        let parts = locals.iter().map(|&rank| part(&wishes[rank])).collect();
        let place = locals.binary_search(&comm.rank()).expect("a rank is on its own host");
        Ok(Self { comm, flavor, wishes, locals, parts, place })
    }

    fn peer(&self, rank: usize) -> usize {
        self.comm.group().job_rank(rank).expect("a member")
    }

    /// The second round, and the memory that this rank gets by it.
    fn furnish(&self, mark: u64) -> Result<Holdings> {
        // An empty member at the end has an address inside too.
        let len = self.parts[self.parts.len() - 1].end.saturating_add(1);
        let (mut grant, mut common) = (Grant::zeroed(), None);
        if self.place == 0 {
            let spare = if len >= MUCH { available().min(isize::MAX as usize / 2) } else { len };
            let plot = if len <= spare { self.reserve(len, &mut grant) } else { None };
            common = plot.and_then(|plot| Common::found(plot, mark));
            grant.source = if common.is_some() { grant.source } else { NO_PLOT };
            grant.short = if len > spare { [len, spare] } else { [0, 0] };
        }
        let grants = survey(self.comm, grant)?;
        if let Some((rank, Grant { short: [len, spare], .. })) =
            grants.iter().enumerate().find(|it| it.1.short[0] != 0)
        {
            return Err(error!(
                NoMem,
                "the window needs {} MiB on the host of rank {rank}, which has {} MiB to spare",
                len >> 20,
                spare >> 20
            ));
        }
        if self.place != 0 {
            let plot = match grants[self.locals[0]] {
                Grant { source: COMMONS, number, .. } => self.map(self.locals[0], number, len),
                Grant { source: SEGMENT, number, .. } => Segment::attach(number).map(|it| Box::new(it) as _),
                _ => None,
            };
            common = plot.and_then(|plot| Common::join(plot, mark));
        }
        let Wish { size, align, .. } = self.wishes[self.comm.rank()];
        let is_private =
            self.flavor == Flavor::Allocate || self.flavor == Flavor::Shared && self.locals.len() == 1;
        let private = (is_private && common.is_none()).then(|| Private::new(size, align.max(128))).flatten();
        Ok(Holdings { common, private, control: Box::default(), keys: Vec::new() })
    }

    fn reserve(&self, len: usize, grant: &mut Grant) -> Option<Box<dyn Plot>> {
        let other = *self.locals.get(1)?;
        let peer = self.peer(other);
        let reserve = || Windows::of(&mut self.comm.runtime().lock()).1.wire.remote(peer)?.reserve(len);
        // A transport's memory is for the ranks of one job.
        if let Some(number) = (!self.comm.is_mixed()).then(reserve).flatten() {
            (grant.source, grant.number) = (COMMONS, number);
            return self.map(other, number, len);
        }
        let (number, segment) = (self.flavor == Flavor::Shared).then(|| Segment::new(len))??;
        (grant.source, grant.number) = (SEGMENT, number);
        Some(Box::new(segment))
    }

    /// Maps a plot of the transport that reaches the member `other`.
    fn map(&self, other: usize, number: u64, len: usize) -> Option<Box<dyn Plot>> {
        Windows::of(&mut self.comm.runtime().lock()).1.wire.remote(self.peer(other))?.map(number, len)
    }

    /// This rank's new memory, with its pages.
    fn memory(&self, holdings: &Holdings) -> Option<*mut u8> {
        let part = self.parts[self.place].clone();
        match &holdings.common {
            Some(common) => common.commit(part.clone()).then(|| common.at(part.start)),
            None => holdings.private.as_ref().map(Private::start),
        }
    }

    /// The site, which serves packets from now on, and the card that tells of it. With no `base`, the window fails.
    ///
    /// # Safety
    /// This rank's memory at `base` is valid until the site is closed.
    unsafe fn site(&self, mut holdings: Holdings, base: Option<*mut u8>, wire: &mut Wire) -> (Site, Card) {
        let (rank, mut card) = (self.comm.rank(), Card::zeroed());
        let controls = control_offset(self.place)..control_offset(self.place + 1);
        let is_whole =
            base.is_some() && holdings.common.as_ref().is_none_or(|it| it.commit(controls.clone()));
        let control = match holdings.common.as_ref().filter(|_| is_whole) {
            Some(common) => NonNull::new(common.at(controls.start).cast()).expect("a plot is not at 0"),
            None => NonNull::from_ref(&*holdings.control),
        };
        let (base, size) =
            base.filter(|_| is_whole).map_or((std::ptr::null_mut(), 0), |it| (it, self.wishes[rank].size));
        card.base = base.expose_provenance();
        card.fortune = if !is_whole {
            HAS_NOTHING
        } else if holdings.common.is_some() {
            HAS_PLOT
        } else {
            HAS_MEMORY
        };

        // A neighbour needs a key only for the program's own memory.
        let near = self.locals.iter().copied().find(|&other| other != rank);
        let far = (0..self.comm.size()).find(|other| self.locals.binary_search(other).is_err());
        let region = NonNull::new(base).filter(|_| size != 0 && !self.comm.is_checked());
        for (side, other) in [near, far].into_iter().enumerate() {
            let Some((peer, start)) = other.map(|other| self.peer(other)).zip(region) else { continue };
            let remote = wire.remote(peer).filter(|it| self.flavor == Flavor::Create || !it.is_last_resort());
            // SAFETY: the caller's promise; closing the site conceals it.
            let exposure =
                remote.and_then(|it| unsafe { it.expose(NonNull::slice_from_raw_parts(start, size)) });
            let Some(exposure) = exposure else { continue };
            holdings.keys.push((peer, exposure.key));
            (card.keys[side], card.is_exposed[side]) = (exposure.key.0, 1);
            card.has_atomics |= u8::from(exposure.has_atomics) << side;
        }

        let member = |(peer, wish): (usize, &Wish)| Member {
            peer,
            size: wish.size,
            unit: wish.unit,
            ..Member::default()
        };
        let mut members: Vec<_> = self.comm.group().members().zip(&self.wishes).map(member).collect();
        (members[rank].control, members[rank].has_atomics) = (Some(Shared(control)), card.has_atomics != 0);
        let regions = match self.flavor {
            Flavor::Dynamic => Regions::Attached(Default::default(), Default::default()),
            _ => Regions::Fixed(card.base..card.base.saturating_add(size)),
        };
        let call = ["create", "allocate", "allocate_shared", "create_dynamic"][self.flavor as usize];
        let site = Site {
            label: format!("window {} (from MPI_Win_{call})", self.wishes[0].made),
            name: None,
            group: self.comm.group().clone(),
            rank,
            members,
            locals: Vec::new(),
            place: (self.place, self.locals.len()),
            regions,
            epoch: Default::default(),
            exposure: None,
            touched: Vec::new(),
            petitions: Vec::new(),
            waits: Vec::new(),
            is_served: false,
            is_crowded: self.comm.runtime().is_crowded() || self.comm.is_mixed(),
            log: self.comm.is_checked().then(Default::default),
            loss: None,
            holdings,
        };
        (site, card)
    }

    fn verdict(&self, cards: &[Card]) -> Result<()> {
        let Some(rank) = cards.iter().position(|card| card.fortune == HAS_NOTHING) else { return Ok(()) };
        let shared = if self.flavor == Flavor::Shared { " that the other ranks can map" } else { "" };
        Err(error!(
            NoMem,
            "rank {rank} cannot get {} bytes for the window{shared}; see its limits (`ulimit -v`, vm.max_map_count)",
            self.wishes[rank].size
        ))
    }

    /// Chooses the way to each member.
    fn introduce(&self, site: &mut Site, wire: &mut Wire, cards: &[Card]) {
        let (is_checked, is_new) =
            (site.log.is_some(), matches!(self.flavor, Flavor::Allocate | Flavor::Shared));
        for (rank, (member, card)) in site.members.iter_mut().zip(cards).enumerate() {
            let place = self.locals.binary_search(&rank).ok();
            let side = usize::from(place.is_none());
            let common = site.holdings.common.as_ref().zip(place).filter(|_| card.fortune == HAS_PLOT);
            let key = (card.is_exposed[side] != 0).then_some(Key(card.keys[side]));
            let mut remote = key.zip(wire.remote(member.peer));
            if let Some((common, place)) = common {
                member.control = NonNull::new(common.at(control_offset(place)).cast()).map(Shared);
                site.locals.push(rank);
                let offset = counts_offset(self.locals.len(), (place.max(self.place), place.min(self.place)));
                let counts =
                    Shared(NonNull::new(common.at(offset).cast::<Counts>()).expect("a plot is not at 0"));
                let side = |is_higher| Shared(NonNull::from_ref(&counts.by[usize::from(is_higher)]));
                member.counts = (self.locals.len() <= PAIRS_UP_TO)
                    .then(|| [place > self.place, self.place > place].map(side));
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
                _ if is_checked || self.flavor == Flavor::Dynamic => Way::Packets,
                (Some(start), _) => Way::Direct(start),
                (_, Some((key, remote))) if remote.is_last_resort() => Way::LastResort(key),
                (_, Some((key, _))) => Way::Adapter(key),
                _ => Way::Packets,
            };
            let sides = if matches!(member.way, Way::Adapter(_)) { 1 << side } else { !0 };
            (member.slot, member.base, member.has_atomics) =
                (card.slot, card.base, card.has_atomics & sides != 0);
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
