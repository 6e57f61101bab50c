//! Which algorithm does a step. The choice looks only at what is the same on every member.

mod allgather;
mod alltoall;
mod bcast;
mod heads;
mod shares;

use shrimpi_core::Buffer;
use shrimpi_core::collective::{Kind, Step, Team};
use shrimpi_core::op::Kernel;

use crate::Plot;
use crate::board::LONGEST;
use crate::turn::{Call, Seat};

/// Vectors are cut at multiples of this: whole lines, and whole elements of every predefined type.
const UNIT: usize = 960;

/// Whether `step` is better done here than with messages. A user's operation may call MPI and need not
/// commute; and each long block of an alltoall has one reader, so that posting it saves nothing.
#[inline(always)]
pub fn serves(team: Team<'_>, step: Step<'_>) -> bool {
    match step {
        Step::Barrier { .. } | Step::Bcast { .. } | Step::Allgather(_) => true,
        Step::Reduce { reducer, .. } => reducer.as_builtin().is_some(),
        Step::Alltoall(call) => call.receive.even_len().is_some_and(|len| len * team.size() <= LONGEST),
        _ => false,
    }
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

/// Copies `data` to a buffer of the same length.
#[inline(always)]
fn get(target: &Buffer, data: &Buffer) {
    target.copy_from(data).expect("the lengths were compared");
}
