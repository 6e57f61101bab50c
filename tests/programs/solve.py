"""Solves Poisson's equation in three ways with PETSc, and says which MPI it ran on."""

import importlib

MPI, PETSc = (importlib.import_module(name) for name in ("mpi4py.MPI", "petsc4py.PETSc"))
SIDE = 40

matrix = PETSc.Mat().createAIJ((SIDE * SIDE, SIDE * SIDE), nnz=5)
for row in range(*matrix.getOwnershipRange()):
    y, x = divmod(row, SIDE)
    matrix[row, row] = 4
    for near_y, near_x in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
        if 0 <= near_y < SIDE and 0 <= near_x < SIDE:
            matrix[row, near_y * SIDE + near_x] = -1
matrix.assemble()
wanted, right_side = matrix.createVecs()
wanted.setArray(range(*wanted.getOwnershipRange()))
matrix.mult(wanted, right_side)

for method, preconditioner in (("cg", "jacobi"), ("cg", "hypre"), ("preonly", "lu")):
    solver, found = PETSc.KSP().create(), wanted.duplicate()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-12)
    solver.getPC().setType(preconditioner)
    if preconditioner == "lu":
        solver.getPC().setFactorSolverType("superlu_dist")
    solver.solve(right_side, found)
    error = (found - wanted).norm() / wanted.norm()
    PETSc.Sys.Print(f"{method} with {preconditioner}: {'right' if error < 1e-8 else error}")
PETSc.Sys.Print("on", MPI.Get_library_version().split()[0])
