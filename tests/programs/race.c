/* Rank 0 takes two results from any source, and wrongly counts on their order: rank 2's comes by a long way round.
 * Each rank also has a global of its own. */
#include <mpi.h>
#include <stdio.h>

static int rank;

int main(int argc, char **argv) {
    int first, second;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(&first, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(&second, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("%d then %d at %.9f\n", first, second, MPI_Wtime());
        if (first != 1) MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (rank == 1) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    for (int round = 0; rank > 0 && round < 3; round++)
        MPI_Sendrecv(&rank, 1, MPI_INT, 3 - rank, 1, &first, 1, MPI_INT, 3 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 2) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
