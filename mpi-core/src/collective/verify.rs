//! In a checked job, ranks compare their arguments before each collective.
//!
//! Each tells the next round a ring what it is about to do, and a barrier keeps all back until all
//! agree. Where sizes may differ from pair to pair, the pairs then compare theirs.

use bytemuck::{Pod, Zeroable};

use super::{AnyCall, Barrier, Blocks, Collective, Kind, Root, Team};
use crate::contents::Contents;
use crate::op::Builtin;
use crate::{Buffer, Comm};

/// Whether `call` is `MPI_Exscan` or a `v` form; what it sends to `peer`; and what it expects from that.
fn terms(call: AnyCall<'_>, comm: &Comm, peer: usize) -> (bool, Option<Buffer>, Option<Buffer>) {
    let root = call.root();
    let (is_root, is_roots_peer) = (root.is_some_and(|it| it.is_here(comm)), root == Some(Root::Rank(peer)));
    let uniform = |is_variant, data: &Buffer| {
        let data = (root != Some(Root::Elsewhere)).then(|| data.clone());
        (is_variant, data.clone(), data)
    };
    let uneven = |blocks: &Blocks| blocks.even_len().is_none();
    let own = |buffer: &Option<Buffer>| buffer.clone().filter(|_| is_roots_peer);
    match call {
        AnyCall::Bcast(it) => uniform(false, &it.buffer),
        AnyCall::Reduce(it) => uniform(false, it.send.as_ref().filter(|_| !is_root).unwrap_or(&it.receive)),
        AnyCall::Allreduce(it) => uniform(false, &it.receive),
        AnyCall::Scan(it) => uniform(it.exclusive, it.send.as_ref().unwrap_or(&it.receive)),
        AnyCall::ReduceScatter(it) if comm.is_inter() => uniform(false, it.input()),
        AnyCall::ReduceScatter(it) => (false, Some(it.send.get(peer)), Some(it.send.get(comm.rank()))),
        AnyCall::Gather(it) => (uneven(&it.receive), own(&it.send), is_root.then(|| it.receive.get(peer))),
        AnyCall::Scatter(it) => (uneven(&it.send), is_root.then(|| it.send.get(peer)), own(&it.receive)),
        AnyCall::Allgather(it) => {
            (uneven(&it.receive), Some(it.own(comm.rank())), Some(it.receive.get(peer)))
        }
        AnyCall::Alltoall(it) => {
            (uneven(&it.receive), Some(it.outgoing().get(peer)), Some(it.receive.get(peer)))
        }
        AnyCall::Barrier(_) | AnyCall::Neighbours(_) => (false, None, None),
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
    /// Of what this rank sends to `peer` if it `is_outgoing`, or else of what it expects from that.
    fn new(comm: &Comm, kind: Kind, arguments: AnyCall<'_>, peer: usize, is_outgoing: bool) -> Self {
        let (is_variant, sends, expects) = terms(arguments, comm, peer);
        let data = if is_outgoing { sends } else { expects };
        let reducer = arguments.reducer().filter(|_| data.is_some());
        let mut call = [0; 64];
        let name = comm.runtime().current_call().map_or_else(|| kind.to_string(), |call| call.0.into());
        call.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
        let root = arguments.root().map_or(ABSENT, |root| match root {
            Root::Rank(rank) => rank as u64,
            Root::Here => HERE,
            Root::Elsewhere => ELSEWHERE,
        });
        Self {
            call,
            kind: (kind as u64) << 1 | u64::from(is_variant && !comm.is_inter()),
            root,
            op: reducer.map_or(ABSENT, |it| it.as_builtin().map_or(USER_OP, |op| op as u64)),
            has_data: data.is_some().into(),
            data: data.as_ref().map_or(Contents::zeroed(), Contents::of),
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
pub(super) async fn run(team: Team<'_>, kind: Kind, call: AnyCall<'_>) {
    let comm = team.comm();
    if comm.is_inter() {
        let everyone: Vec<_> = (0..comm.peers().size()).collect();
        return compare(team.remote(), kind, call, &everyone, &everyone).await;
    }
    compare(team, kind, call, &[team.after(1)], &[team.before(1)]).await;
    Barrier.within(team).await;
    let partners: Vec<_> = match (kind, call.root()) {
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
async fn compare(team: Team<'_>, kind: Kind, call: AnyCall<'_>, to: &[usize], from: &[usize]) {
    let comm = team.comm();
    let claim = |peer, is_outgoing| Claim::new(comm, kind, call, peer, is_outgoing);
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
