"""The suites: what each runs, on which peers, and how its output is read."""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpis import BANNERS, Mpi
from results import SHARE, Times

HERE = Path(__file__).resolve().parent
IMB_SIZES = (8, 1024, 16384, 262144, 4194304)
IMB_TIMES = ("t[usec]", "t_max[usec]")
IMB_NAMES = (
    *("PingPong", "PingPing", "Sendrecv", "Exchange", "Allreduce", "Reduce", "Reduce_scatter"),
    *("Allgather", "Gather", "Scatter", "Alltoall", "Bcast", "Barrier"),
)
NBC_SIZES = (16384, 4194304)
NBC_NAMES = ("Ibcast", "Iallreduce", "Iallgather", "Ialltoall")
# 108 atoms, of whose time on 2 ranks about a third is communication.
LAMMPS_CELLS = 3
# Steps by ranks. Where ranks share a core, MPICH takes milliseconds for a step.
LAMMPS_STEPS = {2: 5000, 8: 200}


@dataclass
class Turn:
    """What one implementation needs to run a suite once."""

    suite: str
    mpi: Mpi
    program: Path
    wheels: Path

    def imb(self, program: str, sizes: tuple[int, ...], *arguments: str) -> str:
        listed = self.program.with_name("sizes")
        listed.write_text("".join(f"{size}\n" for size in sizes))
        return self.mpi.run(2, self.wheels / "imb" / program, *arguments, "-msglen", listed)


def read_rows(text: str) -> list[tuple[str, float]]:
    return [(row, float(value)) for row, value in re.findall(r"^(\S+/\d+) ([\d.]+)$", text, re.M)]


def read_imb(text: str, wanted: tuple[str, ...]) -> Times:
    """The first of the `wanted` columns that each row has."""
    times, benchmark, columns = {}, "", []
    for line in text.splitlines():
        fields = line.split()
        if line.startswith("# Benchmarking"):
            benchmark = fields[2]
        elif "#repetitions" in fields:
            columns = fields
        elif fields and fields[0].isdigit():
            row = dict(zip(columns, fields, strict=False))
            times[f"{benchmark}/{row.get('#bytes', 0)}"] = float(next(row[it] for it in wanted if it in row))
    return times


def last_cache() -> str:
    """The largest cache as IMB wants it: MiB, and bytes in a line. sysconf may count a whole socket's."""
    caches = [
        (int((cache / "size").read_text().rstrip("K\n")), int((cache / "coherency_line_size").read_text()))
        for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")
        if (cache / "size").exists()
    ]
    if not caches:
        sys.exit("the cold suite needs the size of the caches, which /sys/devices/system/cpu does not give")
    kib, line = max(caches)
    return f"{kib / 1024:g},{line}"


def pair(turn: Turn) -> Times:
    return dict(read_rows(turn.mpi.run(2, turn.program, turn.suite)))


def types(turn: Turn) -> Times:
    return dict(read_rows(turn.mpi.run(2, turn.program)))


def crowd(turn: Turn) -> Times:
    return dict(read_rows(turn.mpi.run(8, turn.program, turn.suite)))


def start(turn: Turn) -> Times:
    began = time.perf_counter()
    turn.mpi.run(16, turn.program, turn.suite)
    return {"launch-to-exit/0": (time.perf_counter() - began) * 1e6}


def imb(turn: Turn) -> Times:
    return read_imb(turn.imb("IMB-MPI1", IMB_SIZES, *IMB_NAMES), IMB_TIMES)


def cold(turn: Turn) -> Times:
    return read_imb(turn.imb("IMB-MPI1", IMB_SIZES, "-off_cache", last_cache()), IMB_TIMES)


def nbc(turn: Turn) -> Times:
    text = turn.imb("IMB-NBC", NBC_SIZES, *NBC_NAMES)
    shares = {f"{row} overlap{SHARE}": share for row, share in read_imb(text, ("overlap[%]",)).items()}
    return read_imb(text, ("t_ovrl[usec]",)) | shares


def lammps(turn: Turn) -> Times:
    # The wheel's bin/lmp would start a Python for every rank.
    program = next(turn.wheels.glob("lammps/lib/python*/site-packages/lammps/lmp"))
    loaded = re.findall(r"^MPI v[\d.]+: (.*)", turn.mpi.run(1, program, "-help"), re.M)
    if not loaded or not loaded[0].startswith(BANNERS[turn.mpi.name]):
        sys.exit(f"LAMMPS was to run on {turn.mpi.name}, but loads {loaded}; is LD_PRELOAD set?")
    times: Times = {}
    for ranks, steps in LAMMPS_STEPS.items():
        arguments = ["-log", "none", "-in", f"{HERE.parent}/tests/programs/melt.lammps"]
        for variable, value in {"cells": LAMMPS_CELLS, "steps": steps, "report": 100}.items():
            arguments += ["-var", variable, str(value)]
        text = turn.mpi.run(ranks, program, *arguments)
        loop = re.search(rf"^Loop time of (\S+) on {ranks} procs for {steps} steps", text, re.M)
        share = re.search(r"^Comm +\|.*\| *([\d.]+)$", text, re.M)
        if not loop or not share:
            sys.exit(f"{text[-800:]}\nLAMMPS on {turn.mpi.name} gave no times for {ranks} ranks")
        row = f"{ranks} ranks, {steps} steps/0"
        times |= {row: float(loop[1]) * 1e6, f"{row} communication{SHARE}": float(share[1])}
    return times


@dataclass
class Suite:
    run: Callable[[Turn], Times] | None
    peers: tuple[str, ...] = ()
    source: str | None = None
    wheels: tuple[str, ...] = ()
    tcp: bool = False
    # Whether floor/main.c has rows for it. A suite that runs no MPI has a column for each means there.
    has_floor: bool = False


# Open MPI cannot load the prebuilt IMB or LAMMPS. MPICH is left out on TCP, which its wheel cannot run
# between local ranks, and mostly where it spins for milliseconds (more ranks than cores).
ALL = ("impi", "mpich", "ompi")
SUITES = {
    "pair": Suite(pair, ALL, "probe.c", has_floor=True),
    "live": Suite(pair, ALL, "live.c", has_floor=True),
    "mechanisms": Suite(None, has_floor=True),
    "imb": Suite(imb, ("impi", "mpich"), wheels=("imb",)),
    "cold": Suite(cold, ("impi",), wheels=("imb",)),
    "nbc": Suite(nbc, ("impi",), wheels=("imb",)),
    "rma": Suite(pair, ALL, "rma.c"),
    "file": Suite(pair, ALL, "file.c"),
    "wire": Suite(pair, ("impi", "ompi"), "probe.c", tcp=True, has_floor=True),
    "live-wire": Suite(pair, ("impi", "ompi"), "live.c", tcp=True, has_floor=True),
    "crowd": Suite(crowd, ("impi", "ompi"), "probe.c"),
    "lammps": Suite(lammps, ("impi", "mpich"), wheels=("lammps",)),
    "start": Suite(start, ALL, "probe.c"),
    "types": Suite(types, source="types.c"),
    "sweep": Suite(pair, ALL, "probe.c"),
}
