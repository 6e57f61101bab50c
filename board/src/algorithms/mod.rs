//! Which algorithm does a step. The choice looks only at what is the same on every member.

mod allgather;
mod alltoall;
mod bcast;
mod chain;
mod heads;
mod shares;

use std::mem::MaybeUninit;

use shrimpi_core::collective::{Kind, Step, Team};
use shrimpi_core::op::Kernel;
use shrimpi_core::{Buffer, Result};

use crate::Plot;
use crate::board::LONGEST;
use crate::turn::{Call, Seat, put};

/// Vectors are cut at multiples of this: whole lines, and whole elements of every predefined type.
const UNIT: usize = 960;

/// Up to so many ranks with CPUs of their own, messages are quicker for vectors and blocks longer than
/// this. Two ranks pass the same lines back and forth, where a post must first take them from its readers.
const FEW_TO_REDUCE: (usize, usize) = (4, UNIT);
const FEW_TO_SWAP: (usize, usize) = (16, 256);

/// Whether `step` is to be done here, and not with messages: if it can be, and `is_chosen` or better.
/// A user's operation may call MPI and need not commute; and each long block of an alltoall has one
/// reader, so that posting it saves nothing.
#[inline(always)]
pub fn serves(team: Team<'_>, step: Step<'_>, is_chosen: bool) -> bool {
    let pays = |len, (few, short)| len <= short || team.size() > few || is_chosen || is_crowded(team);
    match step {
        Step::Barrier { .. } | Step::Bcast { .. } | Step::Allgather(_) => true,
        Step::Reduce { reducer, input, .. } => {
            reducer.as_builtin().is_some() && pays(input.len(), FEW_TO_REDUCE)
        }
        Step::Alltoall(call) => {
            call.receive.even_len().is_some_and(|len| len * team.size() <= LONGEST && pays(len, FEW_TO_SWAP))
        }
        _ => false,
    }
}

#[inline(always)]
fn is_crowded(team: Team<'_>) -> bool {
    team.comm().runtime().is_crowded()
}

/// Whether the result of `step` may depend on the order of its operands.
pub fn rounds(step: Step<'_>) -> bool {
    matches!(step, Step::Reduce { reducer, .. } if reducer.packed_kernel().is_some_and(|(_, is_exact)| !is_exact))
}

/// Does a step that it [`serves`], and returns true; or declines.
#[inline(always)]
pub fn run(seat: &mut Seat<impl Plot>, team: Team<'_>, step: Step<'_>) -> bool {
    let seat_of = |member: usize| seat.tree.seats[member];
    match step {
        Step::Barrier { root } => {
            let (root, none) = (root.map(seat_of), &Buffer::empty());
            let operands = Operands { input: none, output: none, kernel: |_, _, _, _| (), root };
            seat.take_turn(team, Call::new(Kind::Barrier, root, 0), heads::STEPS, |turn| {
                heads::run(turn, operands)
            })
        }
        Step::Bcast { buffer, root } => {
            let (root, len) = (seat_of(root), buffer.len());
            let call = Call::new(Kind::Bcast, Some(root), len);
            seat.take_turn(team, call, bcast::steps(len), |turn| bcast::run(turn, buffer, root))
        }
        Step::Reduce { input, output, reducer, root } => {
            let Some((kernel, _)) = reducer.packed_kernel() else { return false };
            let operands = Operands { input, output, kernel, root: root.map(seat_of) };
            let call = Call::new(Kind::Reduce, operands.root, input.len());
            match input.len() {
                ..=UNIT => seat.take_turn(team, call, heads::STEPS, |turn| heads::run(turn, operands)),
                len if len >= chain::SHORTEST && is_crowded(team) && seat.tree.levels.len() == 1 => {
                    seat.take_turn(team, call, chain::steps(len), |turn| chain::run(turn, operands))
                }
                len => seat.take_turn(team, call, shares::steps(&seat.tree, len), |turn| {
                    shares::run(turn, operands)
                }),
            }
        }
        Step::Allgather(call) => allgather::run(seat, team, call),
        Step::Alltoall(call) => alltoall::run(seat, team, call),
        _ => false,
    }
}

/// A reduction, to the seat `root` or to all. Operands combine in the order of their seats, domain by
/// domain, whatever the root and the length.
#[derive(Clone, Copy)]
struct Operands<'a> {
    input: &'a Buffer,
    /// The same memory as `input`, or apart from it.
    output: &'a Buffer,
    kernel: Kernel,
    root: Option<usize>,
}

/// Computes `out = left op right`, for dense buffers. `out` is one of the others, or apart from both.
#[inline(always)]
fn fold(kernel: Kernel, out: &Buffer, left: &Buffer, right: &Buffer) {
    assert!(out.len() == left.len() && out.len() == right.len());
    let [to, left, right] = [out, left, right].map(|buffer| buffer.as_ptr().expect("operands are dense"));
    // SAFETY: each has that many bytes, and they overlap only as a kernel allows.
    unsafe { kernel(to, left, right, out.len()) }
}

/// Fills `out` with what `compute` gives for each offset, in private memory that stays in the first-level
/// cache. A kernel's own stores would each wait for a line that a reader of the last post still holds.
#[inline(always)]
fn in_chunks(out: &Buffer, mut compute: impl FnMut(usize, Buffer) -> Result<Buffer>) -> Result<()> {
    #[repr(C, align(64))]
    struct Chunk([u8; 8 * UNIT]);
    let mut memory = MaybeUninit::<Chunk>::uninit();
    for at in (0..out.len()).step_by(size_of::<Chunk>()) {
        let len = size_of::<Chunk>().min(out.len() - at);
        // SAFETY: the array has room for that, and the buffer is not used after the copy.
        put(&out.slice(at, len), &compute(at, unsafe { Buffer::bytes(memory.as_mut_ptr().cast(), len) })?);
    }
    Ok(())
}

/// Copies `data` to a buffer of the same length.
#[inline(always)]
fn get(target: &Buffer, data: &Buffer) {
    target.copy_from(data).expect("the lengths were compared");
}
