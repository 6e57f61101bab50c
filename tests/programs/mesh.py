"""Partitions and refines a mesh with DOLFINx, writes it with HDF5 and ADIOS2, and reads it back."""

import importlib
from typing import Any

MPI, io, meshes = (importlib.import_module(name) for name in ("mpi4py.MPI", "dolfinx.io", "dolfinx.mesh"))
world = MPI.COMM_WORLD


def describe(mesh: Any) -> str:
    """Its triangles, the ranks that own some, and their area."""
    owned = mesh.topology.index_map(2).size_local
    corners = mesh.geometry.x[mesh.geometry.dofmap[:owned]]
    first, second = (corners[:, corner] - corners[:, 0] for corner in (1, 2))
    area = abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]).sum() / 2
    cells, ranks, area = (world.allreduce(own) for own in (owned, int(owned > 0), area))
    return f"{cells} cells on {ranks} ranks, area {area:.9f}"


coarse = meshes.create_unit_square(world, 32, 32)
coarse.topology.create_entities(1)
fine = meshes.refine(coarse)[0]
with io.XDMFFile(world, "mesh.xdmf", "w") as file:
    file.write_mesh(fine)
with io.VTXWriter(world, "mesh.bp", fine) as writer:
    writer.write(0.0)
with io.XDMFFile(world, "mesh.xdmf", "r") as file:
    lines = [describe(mesh) for mesh in (coarse, fine, file.read_mesh(name=fine.name))]
if world.rank == 0:
    print(*lines, "on " + MPI.Get_library_version().split()[0], sep="\n")
