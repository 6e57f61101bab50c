//! In a checked job, ranks compare their arguments before each collective.
//!
//! Each tells the next round a ring what it is about to do, and a barrier keeps all back until all
//! agree. Where sizes may differ from pair to pair, the pairs then compare theirs.

use std::any::Any;

use bytemuck::{Pod, Zeroable};

use super::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Collective, Gather, Kind, Reduce, ReduceScatter, Root,
    Scan, Scatter, Team,
};
use crate::contents::Contents;
use crate::op::{Builtin, Reducer};
use crate::{Buffer, Comm};

type AnyCall = dyn Any + Send + Sync;

/// What one rank's arguments say about its dealings with one other.
#[derive(Default)]
struct Terms<'a> {
    /// Tells `MPI_Exscan` from `MPI_Scan`, and the `v` forms from the others.
    is_variant: bool,
    root: Option<Root>,
    reducer: Option<&'a Reducer>,
    sends: Option<Buffer>,
    expects: Option<Buffer>,
}

impl<'a> Terms<'a> {
    /// Of a call in which every rank that takes part has the same amount of data.
    fn uniform(data: &Buffer, root: Option<Root>, reducer: Option<&'a Reducer>) -> Self {
        let data = (root != Some(Root::Elsewhere)).then(|| data.clone());
        let reducer = reducer.filter(|_| data.is_some());
        Self { is_variant: false, root, reducer, sends: data.clone(), expects: data }
    }

    fn of(call: &'a AnyCall, comm: &Comm, peer: usize) -> Self {
        let none = Self::default();
        if let Some(Bcast { buffer, root }) = call.downcast_ref() {
            Self::uniform(buffer, Some(*root), None)
        } else if let Some(Reduce { send, receive, reducer, root }) = call.downcast_ref() {
            let data = send.as_ref().filter(|_| !root.is_here(comm)).unwrap_or(receive);
            Self::uniform(data, Some(*root), Some(reducer))
        } else if let Some(Allreduce { receive, reducer, .. }) = call.downcast_ref() {
            Self::uniform(receive, None, Some(reducer))
        } else if let Some(Scan { send, receive, reducer, exclusive }) = call.downcast_ref() {
            Self {
                is_variant: *exclusive,
                ..Self::uniform(send.as_ref().unwrap_or(receive), None, Some(reducer))
            }
        } else if let Some(ReduceScatter { send, reducer, .. }) = call.downcast_ref() {
            let share = |rank| if comm.is_inter() { send.whole().cloned() } else { Some(send.get(rank)) };
            Self { reducer: Some(reducer), sends: share(peer), expects: share(comm.rank()), ..none }
        } else if let Some(Gather { send, receive, root }) = call.downcast_ref() {
            let sends = send.clone().filter(|_| *root == Root::Rank(peer));
            let expects = root.is_here(comm).then(|| receive.get(peer));
            Self { is_variant: receive.even_len().is_none(), root: Some(*root), sends, expects, ..none }
        } else if let Some(Scatter { send, receive, root }) = call.downcast_ref() {
            let sends = root.is_here(comm).then(|| send.get(peer));
            let expects = receive.clone().filter(|_| *root == Root::Rank(peer));
            Self { is_variant: send.even_len().is_none(), root: Some(*root), sends, expects, ..none }
        } else if let Some(Allgather { send, receive }) = call.downcast_ref() {
            let sends = Some(send.clone().unwrap_or_else(|| receive.get(comm.rank())));
            Self { is_variant: receive.even_len().is_none(), sends, expects: Some(receive.get(peer)), ..none }
        } else if let Some(Alltoall { send, receive }) = call.downcast_ref() {
            let sends = Some(send.as_ref().unwrap_or(receive).get(peer));
            Self { is_variant: receive.even_len().is_none(), sends, expects: Some(receive.get(peer)), ..none }
        } else {
            none
        }
    }
}

/// Stands in a [`Claim`] for an argument that the call does not have.
const ABSENT: u64 = u64::MAX;
const HERE: u64 = ABSENT - 1;
const ELSEWHERE: u64 = ABSENT - 2;
const USER_OP: u64 = ABSENT - 1;

/// One rank's terms, on their way to the other.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Claim {
    /// The application's call, padded with zeros.
    call: [u8; 64],
    kind: u64,
    root: u64,
    op: u64,
    has_data: u64,
    data: Contents,
}

impl Claim {
    fn new(comm: &Comm, kind: Kind, terms: &Terms<'_>, data: Option<&Buffer>) -> Self {
        let mut call = [0; 64];
        let name = comm.runtime().current_call().map_or_else(|| kind.to_string(), |call| call.0.into());
        call.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
        let root = terms.root.map_or(ABSENT, |root| match root {
            Root::Rank(rank) => rank as u64,
            Root::Here => HERE,
            Root::Elsewhere => ELSEWHERE,
        });
        Self {
            call,
            kind: (kind as u64) << 1 | u64::from(terms.is_variant && !comm.is_inter()),
            root,
            op: terms.reducer.map_or(ABSENT, |it| it.as_builtin().map_or(USER_OP, |op| op as u64)),
            has_data: data.is_some().into(),
            data: data.map_or(Contents::zeroed(), Contents::of),
        }
    }

    /// What is wrong, if this rank's claim and that of `peer` contradict each other.
    fn conflict(&self, theirs: &Self, comm: &Comm, peer: usize) -> Option<(&'static str, [String; 2])> {
        let both = |detail: fn(&Self) -> String| [self, theirs].map(detail);
        let roots_agree = match (self.root, theirs.root) {
            (ours, theirs) if !comm.is_inter() || ours == ABSENT => ours == theirs,
            (HERE, named) => named == comm.rank() as u64,
            (named, HERE) => named == peer as u64,
            (ELSEWHERE, named) => named < ELSEWHERE && named != comm.rank() as u64,
            (named, other) => other == ELSEWHERE && named != peer as u64,
        };
        let has_data = self.has_data & theirs.has_data != 0;
        if self.kind != theirs.kind {
            Some(("kind", both(|_| String::new())))
        } else if !roots_agree {
            Some(("root", both(Self::describe_root)))
        } else if self.op != theirs.op && self.op.max(theirs.op) != ABSENT {
            let name =
                |it: &Self| Builtin::ALL.get(it.op as usize).map_or("a user operation", |op| op.name());
            Some(("operation", [self, theirs].map(|claim| format!(" with {}", name(claim)))))
        } else if has_data && !(self.data.has_size_of(&theirs.data) && self.data.has_types_of(&theirs.data)) {
            let what = if self.data.has_size_of(&theirs.data) { "type" } else { "size" };
            Some((what, both(|claim| format!(" with {}", claim.data))))
        } else {
            None
        }
    }

    fn describe_root(&self) -> String {
        match self.root {
            HERE => " with root MPI_ROOT".into(),
            ELSEWHERE => " with root MPI_PROC_NULL".into(),
            rank => format!(" with root {rank}"),
        }
    }

    fn describe(&self, job_rank: usize, detail: &str) -> String {
        let call = String::from_utf8_lossy(&self.call);
        format!("rank {job_rank} calls {}{detail}", call.trim_end_matches('\0'))
    }
}

/// Returns once the ranks are known to agree on `call`, and ends the job if they do not.
pub(super) async fn run(team: Team<'_>, kind: Kind, call: &AnyCall) {
    let comm = team.comm();
    if comm.is_inter() {
        let everyone: Vec<_> = (0..comm.peers().size()).collect();
        return compare(team.remote(), kind, call, &everyone, &everyone).await;
    }
    compare(team, kind, call, &[team.after(1)], &[team.before(1)]).await;
    Barrier.within(team).await;
    let partners: Vec<_> = match (kind, Terms::of(call, comm, 0).root) {
        (Kind::Gather | Kind::Scatter, Some(root)) if !root.is_here(comm) => vec![root.rank()],
        (Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::Alltoall | Kind::ReduceScatter, _) => {
            (0..team.size()).collect()
        }
        _ => return,
    };
    compare(team, kind, call, &partners, &partners).await;
    Barrier.within(team).await;
}

/// Tells the members `to` what this rank sends them, and judges what those in `from` say.
async fn compare(team: Team<'_>, kind: Kind, call: &AnyCall, to: &[usize], from: &[usize]) {
    let comm = team.comm();
    let claim = |peer: usize, is_outgoing: bool| {
        let terms = Terms::of(call, comm, peer);
        Claim::new(comm, kind, &terms, if is_outgoing { &terms.sends } else { &terms.expects }.as_ref())
    };
    let told: Vec<_> = to.iter().map(|&peer| claim(peer, true)).collect();
    let expected: Vec<_> = from.iter().map(|&peer| claim(peer, false)).collect();
    let mut heard = vec![Claim::zeroed(); from.len()];
    let mut batch = team.batch();
    // SAFETY: the batch is finished before the claims are touched again, and any bytes make one.
    let buffer = |claim: *const Claim| unsafe { Buffer::bytes(claim.cast(), size_of::<Claim>()) };
    for (&peer, claim) in from.iter().zip(&mut heard) {
        batch.add(team.receive(peer, buffer(std::ptr::from_mut(claim))));
    }
    for (&peer, claim) in to.iter().zip(&told) {
        batch.add(team.send(peer, &buffer(claim)));
    }
    batch.finish().await;
    if team.exchange().has_failed() {
        return;
    }
    for ((&peer, ours), theirs) in from.iter().zip(&expected).zip(&heard) {
        let Some((what, [here, there])) = ours.conflict(theirs, comm, peer) else { continue };
        let runtime = team.runtime();
        let name = runtime.lock().comm_name(comm.context());
        runtime.object(&format!(
            "collectives differ in {what}: on {name}, {}, and {}; every rank must make the same \
             collective calls in the same order, with arguments that agree",
            theirs.describe(team.job_rank(peer), &there),
            ours.describe(runtime.rank(), &here),
        ));
    }
}
