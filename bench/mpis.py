"""Runs programs on shrimpi or on one of its peers, with all traffic on loopback."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

RUN_SECONDS = 120
# How each implementation's MPI_Get_library_version begins.
BANNERS = {"shrimpi": "shrimpi", "impi": "Intel(R) MPI", "mpich": "MPICH Version", "ompi": "Open MPI"}


def output_of(command: list[str], env: dict[str, str] | None = None) -> str:
    # SIGTERM from `timeout` lets a launcher end its ranks; Python's own time-out would not.
    bounded = ["timeout", "--foreground", "--kill-after=5", str(RUN_SECONDS), *command]
    done = subprocess.run(bounded, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout[-800:]}{done.stderr[-800:]}\nexit {done.returncode}: {shlex.join(command)}")
    return done.stdout


class Mpi:
    """One implementation, set up for shared memory or for TCP."""

    def __init__(self, name: str, prefix: Path, tcp: bool) -> None:
        env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{prefix}/lib"}
        flags: list[str] = []
        if name == "impi":
            env |= {"I_MPI_ROOT": str(prefix), "I_MPI_FABRICS": "ofi" if tcp else "shm"}
            env |= {"FI_PROVIDER_PATH": f"{prefix}/lib", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
            if tcp:  # Otherwise its short collectives go through shared memory all the same.
                env["I_MPI_COLL_INTRANODE"] = "pt2pt"
            flags = ["-hosts", "localhost", "-iface", "lo"]
        elif name == "mpich":
            env["UCX_TLS"] = "self,sm"
            flags = ["-hosts", "localhost", "-iface", "lo"]
        elif name == "ompi":
            flags = ["--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
            flags += ["--mca", "btl_tcp_if_include", "lo", "--mca", "btl", "self,tcp" if tcp else "self,sm"]
        elif tcp:
            env["SHRIMPI_TRANSPORTS"] = "tcp"
        self.name = name
        self.prefix = prefix
        self.env = {**os.environ, **env, "OMP_NUM_THREADS": "1"}
        self.launcher = [f"{prefix}/bin/mpiexec", *flags]

    def compile(self, source: Path, program: Path) -> None:
        output_of([f"{self.prefix}/bin/mpicc", "-O3", str(source), "-o", str(program)], self.env)

    def run(self, ranks: int, *command: str | Path) -> str:
        binding = ["-bind-to", "core"] if self.name == "mpich" and ranks == 2 else []
        return output_of([*self.launcher, *binding, "-n", str(ranks), *map(str, command)], self.env)
