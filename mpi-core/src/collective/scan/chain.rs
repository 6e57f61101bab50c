//! Each rank folds in the result of the rank before it, and passes its own on. The vector goes in
//! pieces of s bytes, so that all ranks work at once.
//!
//! Cost: (p − 2 + ⌈n / s⌉) (α + s β).

use crate::collective::select::CHAIN_PIECE;
use crate::collective::{Operands, Side, Team};

pub async fn inclusive(team: Team<'_>, operands: Operands<'_>) {
    let rank = team.rank();
    let mut sends = team.batch();
    for (team, piece) in operands.pieces(team.indirect(), CHAIN_PIECE) {
        let [input, output] = operands.piece(piece);
        if rank == 0 {
            team.copy(&input, &output);
        } else {
            team.fold((rank - 1, Side::Left), operands.reducer, &input, &output).await;
        }
        sends.finish().await;
        if rank + 1 < team.size() {
            sends.add(team.send(rank + 1, &output));
        }
    }
    sends.finish().await;
}

pub async fn exclusive(team: Team<'_>, operands: Operands<'_>) {
    let (rank, is_last) = (team.rank(), team.rank() + 1 == team.size());
    for (team, (offset, len)) in operands.pieces(team.indirect(), CHAIN_PIECE) {
        let input = operands.input.slice(offset, len);
        match (rank, is_last) {
            (0, true) => {}
            (0, false) => team.send_alone(1, &input).await,
            (_, true) => team.receive(rank - 1, operands.output.slice(offset, len)).await,
            (_, false) => {
                let (onward, output) = (team.scratch(len), operands.output.slice(offset, len));
                team.copy(&input, &onward);
                team.receive(rank - 1, output.clone()).await;
                team.combine(operands.reducer, &output, &onward);
                team.send_alone(rank + 1, &onward).await;
            }
        }
    }
}
