"""Sends light down a waveguide with Meep, and prints the energy in the fields."""

import importlib

meep, MPI = (importlib.import_module(name) for name in ("meep", "mpi4py.MPI"))
meep.verbosity(0)

guide = meep.Block(meep.Vector3(meep.inf, 1), material=meep.Medium(epsilon=12))
light = meep.Source(meep.ContinuousSource(frequency=0.15), component=meep.Ez, center=meep.Vector3(-7, 0))
cell = meep.Vector3(16, 8)
simulation = meep.Simulation(
    cell_size=cell, boundary_layers=[meep.PML(1)], geometry=[guide], sources=[light], resolution=10
)
simulation.run(until=50)
energy = simulation.field_energy_in_box(center=meep.Vector3(), size=cell)
if meep.am_master():
    print(
        f"energy {energy:.8g} from {meep.count_processors()} ranks on {MPI.Get_library_version().split()[0]}"
    )
