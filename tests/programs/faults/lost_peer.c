/* Rank 2 turns into another program, so its peers lose it while mpiexec sees no exit. What needs it
 * fails, ranks 0 and 1 still talk, and the job ends with status 42. */
#include <unistd.h>

#include "comms.h"

#define WORLD MPI_COMM_WORLD
#define CHECK_LOST(call) CHECK_CLASS(call, MPI_ERR_PROC_ABORTED)

int main(void) {
    static char long_message[1 << 20];
    int word, words[3] = {0}, got[3];
    MPI_Request requests[3];
    start_returning(MPI_THREAD_SINGLE);
    if (rank != 2) {
        CHECK_OK(MPI_Irecv(&word, 1, MPI_INT, 2, 1, WORLD, &requests[0]));
        CHECK_OK(MPI_Isend(long_message, sizeof long_message, MPI_BYTE, 2, 1, WORLD, &requests[1]));
        CHECK_OK(MPI_Issend(&rank, 1, MPI_INT, 2, 1, WORLD, &requests[2]));
    }
    CHECK_OK(MPI_Alltoall(words, 1, MPI_INT, got, 1, MPI_INT, WORLD));
    if (rank == 2) {
        for (int to = 0; to < 2; to++) CHECK_OK(MPI_Ssend(&rank, 1, MPI_INT, to, 2, WORLD));
        execlp("sleep", "sleep", "300", NULL);
        FAIL("sleep does not start");
    }
    CHECK_OK(MPI_Recv(&word, 1, MPI_INT, 2, 2, WORLD, MPI_STATUS_IGNORE));

    for (int i = 0; i < 3; i++) CHECK_LOST(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    CHECK_LOST(MPI_Send(&rank, 1, MPI_INT, 2, 0, WORLD));
    CHECK_LOST(MPI_Recv(&word, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK_LOST(MPI_Probe(MPI_ANY_SOURCE, 3, WORLD, MPI_STATUS_IGNORE));
    CHECK(MPI_Allreduce(&rank, &word, 1, MPI_INT, MPI_SUM, WORLD) != MPI_SUCCESS);
    CHECK(MPI_Barrier(WORLD) != MPI_SUCCESS);
    CHECK_OK(MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 0, &word, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(word, 1 - rank);
    if (rank == 1) pause();
    return MPI_Abort(WORLD, 42);
}
