"""A suite's medians, and the ratios that follow from them."""

import math
import statistics

# What shrimpi is measured against: the other MPIs, or hand-written loops.
PEERS = ("impi", "mpich", "ompi", "hand")
# Ends the name of a row that is no time, and so has no ratio.
SHARE = " %"

# Microseconds by row or by column, and a table of them by row, then by column. A row is "pattern/bytes".
Times = dict[str, float]
Table = dict[str, Times]


def columns_of(table: Table) -> list[str]:
    return list(dict.fromkeys(column for times in table.values() for column in times))


def ratios_of(table: Table) -> Times:
    """shrimpi's time over the best peer's, in the rows that have both."""
    best = {row: min(times.get(peer, math.inf) for peer in PEERS) for row, times in table.items()}
    # IMB prints two decimals, so a very short time can read as zero.
    return {
        row: times["shrimpi"] / best[row]
        for row, times in table.items()
        if not row.endswith(SHARE) and 0 < best[row] < math.inf and times["shrimpi"] > 0
    }


def summary(ratios: Times) -> tuple[float, str]:
    """The geometric mean, and the worst row."""
    return statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.__getitem__)
