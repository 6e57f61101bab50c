/* One rank after another sends to the last. */
#include "check.h"

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int last = size - 1, turn = 0;
    for (int peer = 0; rank == last && peer < last; peer++) {
        MPI_Recv(&turn, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(turn, peer);
    }
    if (rank < last) {
        if (rank > 0) MPI_Recv(&turn, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Ssend(&turn, 1, MPI_INT, last, 0, MPI_COMM_WORLD);
        if (++turn < last) MPI_Send(&turn, 1, MPI_INT, turn, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
