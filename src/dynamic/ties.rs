//! Which processes of other jobs this one knows, how it comes to, and when it forgets them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use shrimpi_core::collective::Barrier;
use shrimpi_core::comm::Context;
use shrimpi_core::group::Group;
use shrimpi_core::transport::Transport;
use shrimpi_core::{Comm, Result, Runtime, digest, ensure, error, lock, random};
use shrimpi_meeting::{Card, encode};

use super::crossing::{Crossing, Line};
use super::guests::{Bridge, Guests};
use super::{Stamp, bridge};
use crate::start::meeting::Meeting;
use crate::start::plan::{Plan, Terms};

use crate::start::{Process, card};

/// A process: its job, and its rank there.
type Id = (u64, usize);

/// What a process tells those that it meets.
#[derive(Serialize, Deserialize)]
struct Pass {
    id: Id,
    card: Card,
    /// Later than any of its ties.
    time: u64,
    /// Those of the first member count.
    context: u64,
    secret: [u8; 32],
}

/// What is left of a meeting that has brought guests. All its members undo it together.
#[derive(Clone)]
struct Tie {
    members: Group,
    /// The guests that its bridge carries.
    guests: Vec<usize>,
    crossing: Arc<Mutex<Option<Crossing>>>,
}

/// Lock it before the engine.
struct Ties {
    transport: Option<Guests>,
    /// The engine's numbers.
    known: BTreeMap<Id, usize>,
    all: BTreeMap<Stamp, Tie>,
}

static TIES: Mutex<Ties> = Mutex::new(Ties { transport: None, known: BTreeMap::new(), all: BTreeMap::new() });

/// Whether this process is connected to another job.
pub fn any() -> bool {
    !lock(&TIES).all.is_empty()
}

/// The guests' transport, which the first meeting adds.
fn open_up(process: &Process, card: &Card) -> Result<Guests> {
    let (runtime, mut ties) = (process.world.runtime(), lock(&TIES));
    if let Some(guests) = &ties.transport {
        return Ok(guests.clone());
    }
    let guests = Guests::new()?;
    let place = digest((&card.kernel, &card.place)) >> 1;
    runtime.open_up(place, random(), super::parent_port().is_some());
    runtime.lock().guest_transport(|| guests.clone());
    process.restart_helper();
    Ok(ties.transport.insert(guests).clone())
}

/// The intercommunicator between `comm` and the group that its rank `leader` reaches by `dial`. Collective.
pub fn unite(
    process: &Process,
    comm: &Comm,
    leader: usize,
    dial: impl FnOnce() -> Result<Line>,
) -> Result<Comm> {
    let (runtime, settings) = (comm.runtime(), &process.settings);
    ensure!(!runtime.is_simulated(), UnsupportedOperation, "a simulated job cannot spawn or meet another");
    let crossing = Crossing::new(comm, leader, dial)?;
    let (mut card, socket) = card::own(settings.barred, false);
    card.cpus.clear();
    let mut guests = open_up(process, &card)?;
    let (id, time) =
        ((process.job, runtime.rank()), lock(&TIES).all.last_key_value().map_or(0, |(last, _)| last.0 + 1));
    let ([first, second], side) =
        crossing.cross(&Pass { id, card, time, context: Context::fresh(runtime).0, secret: random() })?;
    let border = first.len();
    let passes = Vec::from_iter(first.into_iter().chain(second));
    let are_apart = BTreeSet::from_iter(passes.iter().map(|pass| pass.id)).len() == passes.len();
    ensure!(are_apart, Comm, "the two groups must not overlap, but a process is in both");

    let cards = Vec::from_iter(passes.iter().map(|pass| pass.card.clone()));
    let plan = Plan::new(&cards, Terms { secret: passes[0].secret, ..Terms::default() });
    let meeting = Meeting::new(side * border + comm.rank(), plan, None);
    let seats = [0..border, border..passes.len()];
    let opened = bridge::open(&meeting, seats[1 - side].clone(), settings, socket);
    let find =
        |ties: &Ties, id: Id| if id.0 == process.job { Some(id.1) } else { ties.known.get(&id).copied() };
    let has_strangers = passes.iter().any(|pass| find(&lock(&TIES), pass.id).is_none());
    let report = opened.as_ref().map(|(_, card)| (card.clone(), has_strangers)).map_err(ToString::to_string);
    let reports: Result<Vec<_>, _> = crossing.cross(&report)?.0.into_iter().flatten().collect();
    let (addresses, needs): (Vec<_>, Vec<_>) =
        reports.map_err(|text| error!(Other, "{text}"))?.into_iter().unzip();
    let published = addresses.iter().map(|card| encode(&vec![(shrimpi_tcp::NAME, card)]));
    meeting.rosters.get_or_init(|| meeting.rosters_of(published));

    let stream = crossing.line.iter().flatten().find_map(|line| line.stream.try_clone().ok());
    let mut bridge = Bridge { transports: opened?.0, peers: Vec::new(), carried: BTreeMap::new(), stream };
    let (mut ties, mut engine) = (lock(&TIES), runtime.lock());
    for (seat, pass) in passes.iter().enumerate() {
        if find(&ties, pass.id).is_none() {
            let route = meeting.route(seat, &bridge.transports);
            let mut limits = bridge.transports[route].limits();
            limits.offer_from = usize::MAX;
            let guest = engine.admit(limits)?;
            ties.known.insert(pass.id, guest);
            bridge.carried.insert(guest, (route, seat));
        }
        bridge.peers.extend(find(&ties, pass.id));
    }
    let groups = seats.map(|seats| Group::of(bridge.peers[seats].iter().copied()));
    if needs.contains(&true) {
        let stamp = (passes.iter().map(|pass| pass.time).max().unwrap_or(0), passes[0].context);
        let (members, carried) = (groups[0].union(&groups[1]), bridge.carried.keys().copied().collect());
        ties.all.insert(stamp, Tie { members, guests: carried, crossing: Arc::new(Some(crossing).into()) });
        guests.bridges().all.insert(stamp, bridge);
        guests.door();
    }
    drop((engine, ties));
    let (ours, theirs) = (groups[side].clone(), groups[1 - side].clone());
    Ok(Comm::assemble(runtime, Context(passes[0].context), ours, Some(theirs)).expect("a member"))
}

/// Ends `comm` once every member is done with it, and with it the ties among its members that no
/// other communicator, window or file of theirs needs. Collective.
pub fn disconnect(comm: Comm) -> Result<()> {
    let outcome = comm.run(&Barrier);
    let (runtime, members) = (comm.runtime().clone(), comm.group().union(comm.peers()));
    if comm.is_mixed() {
        drop(comm);
        let is_needed = |tie: &Tie| {
            let has_guest = |comm: &Comm| {
                tie.guests.iter().any(|&it| comm.group().contains(it) || comm.peers().contains(it))
            };
            runtime.mixed_comms().iter().any(has_guest)
        };
        undo(&runtime, |tie| tie.members.members().all(|it| members.contains(it)).then(|| is_needed(tie)));
    }
    outcome
}

/// Waits for every connected process to finalize too.
pub fn undo_all(runtime: &Runtime) {
    undo(runtime, |_| Some(false));
}

/// Puts each tie to the vote for which this process has one: whether it is still needed. The latest comes
/// first, as it may stand on others. Its members have then all come, so no message is left that matters.
fn undo(runtime: &Runtime, vote: impl Fn(&Tie) -> Option<bool>) {
    let all = lock(&TIES).all.clone();
    for (stamp, tie) in all.into_iter().rev() {
        let Some(is_needed) = vote(&tie) else { continue };
        // A job that has ended needs nothing.
        let is_over =
            |it: &mut Crossing| !it.cross(&is_needed).is_ok_and(|(votes, _)| votes.concat().contains(&true));
        if lock(&tie.crossing).take_if(is_over).is_some() {
            let (mut ties, mut engine) = (lock(&TIES), runtime.lock());
            ties.all.remove(&stamp);
            ties.known.retain(|_, guest| tie.guests.binary_search(guest).is_err());
            ties.transport.iter().for_each(|guests| drop(guests.bridges().all.remove(&stamp)));
            tie.guests.iter().for_each(|&guest| engine.dismiss(guest));
        }
    }
}
