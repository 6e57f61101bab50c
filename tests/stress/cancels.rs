//! A round in which cancels race with messages around a ring. Each message must arrive once, or be
//! cancelled at its sender and not arrive at all.

use shrimpi_core::collective::Barrier;
use shrimpi_core::{Buffer, Call, Comm, SendMode};

use crate::Dice;
use crate::memory::{Memory, content};

/// The messages from each rank. Their tags count from 0, and this one follows for the report.
const COUNT: usize = 6;

pub fn round(comm: &Comm, dice: &mut Dice) {
    let _span = comm.runtime().enter(&Call("a round of cancels"));
    let (runtime, shift) = (comm.runtime(), dice.plan.usize(..comm.size()));
    let (to, from) = ((comm.rank() + shift) % comm.size(), (comm.rank() + comm.size() - shift) % comm.size());
    let messages = [0; COUNT].map(|_| content(dice.plan.u64(..), dice.len()));
    let sources = messages.each_ref().map(|bytes| Memory::holding(comm, bytes, true, &mut dice.own));
    let targets = messages.each_ref().map(|bytes| Memory::new(comm, bytes.len(), true, &mut dice.own));
    let post = |tag: usize| comm.irecv(targets[tag].buffer(), Some(from), Some(tag as i32)).unwrap();
    let cancel = |request| {
        runtime.lock().cancel(request);
        runtime.wait(request).ok().unwrap().cancelled
    };

    let mut receives: [_; COUNT] = std::array::from_fn(|tag| dice.own.bool().then(|| post(tag)));
    let mut sends: [_; COUNT] = std::array::from_fn(|tag| {
        let mode = if dice.own.bool() { SendMode::Standard } else { SendMode::Synchronous };
        Some(comm.isend(&sources[tag].buffer(), to, tag as i32, mode).unwrap())
    });
    let (mut taken_back, mut arrived) = ([0u8; COUNT], [false; COUNT]);
    for _ in 0..COUNT {
        let tag = dice.own.usize(..COUNT);
        match dice.own.u8(..3) {
            0 => sends[tag].take().into_iter().for_each(|send| taken_back[tag] = cancel(send).into()),
            1 => receives[tag].take().into_iter().for_each(|receive| arrived[tag] = !cancel(receive)),
            _ => drop(runtime.try_once(|_| None::<()>)),
        }
    }

    let mut never_coming = [0u8; COUNT];
    // SAFETY: both arrays outlive the blocking call.
    let (ours, theirs) = unsafe {
        (Buffer::bytes(taken_back.as_ptr(), COUNT), Buffer::bytes(never_coming.as_mut_ptr(), COUNT))
    };
    drop(
        comm.sendrecv((&ours, to, COUNT as i32), (theirs, Some(from), Some(COUNT as i32)))
            .unwrap()
            .ok()
            .unwrap(),
    );
    for tag in 0..COUNT {
        if never_coming[tag] != 0 {
            assert!(
                !arrived[tag] && receives[tag].is_none_or(cancel),
                "cancelled message {tag} was received"
            );
            targets[tag].check(&[], "a cancelled message");
        } else {
            if !arrived[tag] {
                drop(runtime.wait(receives[tag].unwrap_or_else(|| post(tag))).ok().unwrap());
            }
            targets[tag].check(&messages[tag], "a message that was not cancelled");
        }
    }
    sends.into_iter().flatten().for_each(|send| assert!(!runtime.wait(send).ok().unwrap().cancelled));
    assert!(comm.iprobe(None, None).unwrap().is_none(), "a message is left over");
    comm.run(&Barrier).unwrap();
}
