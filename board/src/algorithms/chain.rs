//! The reduction of a long vector among ranks that share CPUs, where the sum of their work is all that
//! counts. Each combines its input with the post of the seat before, and the last seat's is the result.
//!
//! Cost: p steps in a row, which a few pieces take at once; one pass over n bytes at every rank, and one
//! copy where the result is wanted.

use shrimpi_core::{Buffer, Result};

use super::{Operands, UNIT, fold, get, in_chunks};
use crate::Plot;
use crate::board::{BODY, LONGEST};
use crate::turn::{Turn, put};

/// For a shorter vector, the steps would cost more than the passes that they save.
pub const SHORTEST: usize = 256 << 10;
const PIECE: usize = LONGEST / UNIT * UNIT;
/// A rank collects the result of a piece when it has posted so many more. A body has room for them.
const LAG: usize = BODY / PIECE - 1;

/// Each round has two: one for a piece on its way, and one for the result of an earlier piece.
pub fn steps(len: usize) -> usize {
    2 * (len.div_ceil(PIECE) + LAG)
}

pub fn run(
    turn: &mut Turn<'_, impl Plot>,
    Operands { input, output, kernel, root }: Operands<'_>,
) -> Result<()> {
    let (me, last, pieces) = (turn.tree.me, turn.tree.size() - 1, input.len().div_ceil(PIECE));
    let piece = |buffer: &Buffer, number: usize| {
        buffer.slice(number * PIECE, PIECE.min(input.len() - number * PIECE))
    };
    let (takers, result_step) =
        (root.map_or(0..last + 1, |root| root..root + 1), |number| 2 * (number + LAG) + 1);
    let lag = if me == last { 0 } else { LAG };
    for round in 0..pieces + lag {
        if round < pieces {
            let own = piece(input, round);
            let (step, readers) =
                if me == last { (result_step(round), takers.clone()) } else { (2 * round, me + 1..me + 2) };
            let post = turn.reserve(step, own.len(), readers)?;
            if me == 0 {
                put(&post, &own);
            } else {
                let before = turn.read(me - 1, 2 * round, own.len())?;
                in_chunks(&post, |at, sum| {
                    let mut right = own.slice(at, sum.len());
                    if right.as_ptr().is_none() {
                        get(&sum, &right);
                        right = sum.clone();
                    }
                    fold(kernel, &sum, &before.slice(at, sum.len()), &right);
                    Ok(sum)
                })?;
            }
            turn.publish(step);
        }
        turn.pass(2 * round + 1);
        if let Some(number) = round.checked_sub(lag).filter(|_| takers.contains(&me)) {
            let result = piece(output, number);
            get(&result, &turn.read(last, result_step(number), result.len())?);
        }
        turn.pass(2 * round + 2);
    }
    Ok(())
}
