//! Each rank reduces a share of the vector, and all gather the shares (Rabenseifner's allreduce).
//! A long vector goes in pieces, so that a share is still in the cache when it is sent on.
//!
//! Cost: 2 ⌈log₂ p⌉ α for each piece, and 2 n β (p − 1) / p.

use crate::collective::reduce_scatter::shares::{into_shares, pieces};
use crate::collective::{Allgather, Operands, Team};

pub async fn run(team: Team<'_>, operands: Operands<'_>) {
    for (team, piece) in pieces(team, operands) {
        let shares = into_shares(team, operands.on(&operands.piece(piece))).await;
        team.run(Allgather { send: None, receive: shares }).await;
    }
}
