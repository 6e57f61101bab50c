/* A library that starts MPI for itself, as many do. */
#include <mpi.h>

void solver_start(void) { MPI_Init(0, 0); }

void solver_end(void) { MPI_Finalize(); }

int solver_total(MPI_Comm comm, int value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    return value;
}
