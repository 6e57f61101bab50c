//! Recursive doubling: in round i, ranks whose numbers differ in bit i swap their partial results
//! and both combine them. If p is r more than a power of two, the first 2 r ranks pair up beforehand,
//! and one of each pair stands for both.
//!
//! Cost: ⌊log₂ p⌋ (α + n β), and two more such rounds unless p is a power of two. On two ranks it is
//! one exchange.

use crate::collective::select::DOUBLING_PIECE;
use crate::collective::{Operands, Partial, Side, Team};

#[inline(always)]
pub async fn run(team: Team<'_>, operands: Operands<'_>) {
    let (rank, players) = (team.rank(), 1 << team.size().ilog2());
    let pairs = team.size() - players;
    let paired = rank < 2 * pairs;
    if paired && rank & 1 == 0 {
        team.send_alone(rank + 1, operands.input).await;
        return team.receive(rank + 1, operands.output.clone()).await;
    }
    let mut partial = Partial::new(team, operands);
    if paired {
        partial.fold((rank - 1, Side::Left), false).await;
    }
    let number = if paired { rank / 2 } else { rank - pairs };
    let mut bit = 1;
    while bit < players {
        let partner = if number ^ bit < pairs { (number ^ bit) * 2 + 1 } else { (number ^ bit) + pairs };
        let send = team.send(partner, partial.buffer());
        partial.fold((partner, team.side_of(partner)), !send.is_done()).await;
        send.await;
        bit *= 2;
    }
    partial.settle();
    if paired {
        team.send_alone(rank - 1, operands.output).await;
    }
}

pub async fn run_in_pieces(team: Team<'_>, operands: Operands<'_>) {
    for (team, piece) in operands.pieces(team, DOUBLING_PIECE) {
        run(team, operands.on(&operands.piece(piece))).await;
    }
}
