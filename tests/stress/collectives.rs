//! Random collectives, blocking and not, each with the result that a serial program would get.

use shrimpi_core::collective::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Blocks, Collective, Gather, Reduce, ReduceScatter, Root,
    Scan, Scatter,
};
use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Op;
use shrimpi_core::{Buffer, Call, Comm, Request};

use crate::Dice;
use crate::memory::{Memory, content};

/// A collective that has begun.
pub struct Started {
    comm: Comm,
    blocks: bool,
    name: &'static str,
    request: Request,
    /// Each memory of the call, with what it must hold at the end.
    memories: Vec<(Memory, Vec<u8>)>,
}

impl Started {
    /// Waits for the end, and checks the input and the output.
    pub fn check(self) {
        drop(self.comm.runtime().wait(self.request).ok().unwrap());
        self.memories.iter().for_each(|(memory, due)| memory.check(due, self.name));
    }

    /// Memory that holds `before`, and must hold `after` in the end; either may be cut short.
    fn memory(&mut self, before: &[u8], after: &[u8], may_scatter: bool, dice: &mut Dice) -> &Memory {
        let mut memory = Memory::new(&self.comm, before.len().max(after.len()), may_scatter, &mut dice.own);
        memory.set(before);
        self.memories.push((memory, after.to_vec()));
        &self.memories[self.memories.len() - 1].0
    }

    fn begin<C: Collective + Send + Sync + 'static>(&mut self, call: C) {
        self.name = std::any::type_name::<C>();
        match self.blocks {
            true => self.comm.run(&call).unwrap(),
            false => self.request = self.comm.start(call).unwrap(),
        }
    }
}

pub fn start(comm: &Comm, dice: &mut Dice) -> Started {
    let _span = comm.runtime().enter(&Call("a collective"));
    let blocks = dice.plan.bool();
    let mut started =
        Started { comm: comm.clone(), blocks, name: "", request: Request::DONE, memories: Vec::new() };
    if dice.plan.bool() {
        reduction(&mut started, dice)
    } else {
        movement(&mut started, dice)
    }
    started
}

fn movement(call: &mut Started, dice: &mut Dice) {
    let (me, size) = (call.comm.rank(), call.comm.size());
    let (root, name, most, even) = (dice.plan.usize(..size), dice.plan.u64(..), dice.len(), dice.plan.bool());
    // What `from` has for `to`.
    let part = |from: usize, to: usize| {
        let name = name.wrapping_add((from * size + to) as u64);
        content(name, if even { most } else { fastrand::Rng::with_seed(name).usize(..=most) })
    };
    let column = |to| (0..size).map(|from| part(from, to)).collect::<Vec<_>>();
    let row = |from| (0..size).map(|to| part(from, to)).collect::<Vec<_>>();
    let kind = dice.plan.u8(..6);
    let mut buffer =
        |bytes: &[u8], is_input| call.memory(if is_input { bytes } else { &[] }, bytes, true, dice).buffer();
    let split = |whole, parts: &[Vec<u8>]| match even {
        true => Blocks::even(whole, most),
        false => Blocks::packed(whole, parts.iter().map(Vec::len)),
    };
    let none = || if even { Blocks::even(Buffer::empty(), 0) } else { Blocks::listed([]) };
    match kind {
        0 => call.begin(Barrier),
        1 => {
            let buffer = buffer(&part(root, 0), me == root);
            call.begin(Bcast { buffer, root: Root::Rank(root) });
        }
        2 => {
            let (send, parts) = (Some(buffer(&part(me, root), true)), column(root));
            let receive = if me == root { split(buffer(&parts.concat(), false), &parts) } else { none() };
            call.begin(Gather { send, receive, root: Root::Rank(root) });
        }
        3 => {
            let (receive, parts) = (Some(buffer(&part(root, me), false)), row(root));
            let send = if me == root { split(buffer(&parts.concat(), true), &parts) } else { none() };
            call.begin(Scatter { send, receive, root: Root::Rank(root) });
        }
        4 => {
            let (send, parts) = (Some(buffer(&part(me, 0), true)), column(0));
            let receive = split(buffer(&parts.concat(), false), &parts);
            call.begin(Allgather { send, receive });
        }
        _ => {
            let (ours, theirs) = (row(me), column(me));
            let send = Some(split(buffer(&ours.concat(), true), &ours));
            let receive = split(buffer(&theirs.concat(), false), &theirs);
            call.begin(Alltoall { send, receive });
        }
    }
}

/// Composes two maps `x -> high * x + low`, which is associative and not commutative.
fn compose(left: u64, right: u64) -> u64 {
    let high = (left >> 32 | 1) as u32;
    let low = high.wrapping_mul(right as u32).wrapping_add(left as u32);
    u64::from(high.wrapping_mul((right >> 32 | 1) as u32)) << 32 | u64::from(low)
}

fn compose_all(input: *const u8, inout: *mut u8, count: usize) {
    for (left, right) in
        (0..count).map(|nth| (input.cast::<u64>().wrapping_add(nth), inout.cast::<u64>().wrapping_add(nth)))
    {
        // SAFETY: a user's operation is given `count` items at each pointer.
        unsafe { right.write_unaligned(compose(left.read_unaligned(), right.read_unaligned())) };
    }
}

fn reduction(call: &mut Started, dice: &mut Dice) {
    let (me, size, datatype) = (call.comm.rank(), call.comm.size(), Datatype::basic(Basic::Uint64));
    let (op, model): (_, fn(u64, u64) -> u64) = match dice.plan.u8(..3) {
        0 => (Op::SUM, u64::wrapping_add),
        1 => (Op::MAX, u64::max),
        _ => (Op::user(false, compose_all), compose),
    };
    let (reducer, len) = (op.bind(&datatype).unwrap(), dice.len() / 8 * 8);
    let inputs: Vec<_> = (0..size).map(|_| content(dice.plan.u64(..), len)).collect();
    // The result over the first `ranks` ranks.
    let fold = |ranks: usize| -> Vec<u8> {
        let word = |input: &Vec<u8>, at: usize| bytemuck::pod_read_unaligned(&input[at..at + 8]);
        let result =
            |at| inputs[..ranks].iter().map(|input| word(input, at)).reduce(model).unwrap().to_ne_bytes();
        (0..len).step_by(8).flat_map(result).collect()
    };
    let (kind, root, in_place) = (dice.plan.u8(..4), dice.plan.usize(..size), dice.plan.bool());
    let mut cuts: Vec<_> = (1..size).map(|_| dice.plan.usize(..=len / 8) * 8).chain([0, len]).collect();
    cuts.sort();
    let (result, in_place) = match kind {
        0 => (fold(size), in_place),
        1 if me == root => (fold(size), in_place),
        1 => (Vec::new(), false),
        2 => (fold(me + 1), in_place),
        _ => (fold(size)[cuts[me]..cuts[me + 1]].to_vec(), false),
    };
    let send = (!in_place).then(|| call.memory(&inputs[me], &inputs[me], false, dice).items(&datatype));
    let receive =
        call.memory(if in_place { &inputs[me] } else { &[] }, &result, false, dice).items(&datatype);
    match kind {
        0 => call.begin(Allreduce { send, receive, reducer }),
        1 => call.begin(Reduce { send, receive, reducer, root: Root::Rank(root) }),
        2 => call.begin(Scan { send, receive, reducer, exclusive: false }),
        _ => {
            let send = Blocks::packed(send.unwrap(), cuts.windows(2).map(|cut| cut[1] - cut[0]));
            call.begin(ReduceScatter { send, receive: Some(receive), reducer });
        }
    }
}
