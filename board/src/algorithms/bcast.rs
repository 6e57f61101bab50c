//! The root posts the data piece by piece, and each head posts a copy for its children.
//!
//! Cost: h line transfers in a row, and two copies of n bytes at a head, which overlap those of its
//! children. Each line enters a domain once.

use shrimpi_core::{Buffer, Result};

use super::get;
use crate::Plot;
use crate::board::{BODY, SLOTS};
use crate::tree::head;
use crate::turn::Turn;

const PIECE: usize = BODY / SLOTS;

pub fn steps(len: usize) -> usize {
    len.div_ceil(PIECE).max(1)
}

#[inline(always)]
pub fn run(turn: &mut Turn<'_, impl Plot>, buffer: &Buffer, root: usize) -> Result<()> {
    let (tree, height) = (turn.tree, turn.tree.height(root));
    let (parent, children) =
        (tree.levels.get(height).map(|it| head(&it.seats, root)), tree.children(height, root));
    for step in 0..steps(buffer.len()) {
        let own = buffer.slice(step * PIECE, PIECE.min(buffer.len() - step * PIECE));
        let heard = parent.map(|parent| turn.read(parent, step, own.len())).transpose()?;
        if children.clone().next().is_some() {
            turn.post(step, heard.as_ref().unwrap_or(&own), children.clone())?;
        }
        heard.inspect(|heard| get(&own, heard));
        turn.pass(step + 1);
    }
    Ok(())
}
