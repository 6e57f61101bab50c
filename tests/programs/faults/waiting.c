/* Three ranks wait 3 s for rank 0, each in its own way, and use under 0.5 s of CPU between them. */
#include <time.h>
#include <unistd.h>

#include "ring.h"

#define WORLD MPI_COMM_WORLD

int main(void) {
    static char long_message[1 << 20];
    MPI_Init(NULL, NULL);
    join_ring();
    CHECK_EQ(size, 4);
    MPI_Barrier(WORLD);
    clock_t before = clock();
    if (rank == 0) {
        sleep(3);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
        MPI_Recv(long_message, sizeof long_message, MPI_BYTE, 2, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 2) MPI_Send(long_message, sizeof long_message, MPI_BYTE, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    double used = rank ? (double)(clock() - before) / CLOCKS_PER_SEC : 0;
    MPI_Allreduce(MPI_IN_PLACE, &used, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    if (used >= 0.5) FAIL("waiting took %.2f s of CPU", used);
    if (rank == 0) printf("waiting took %.3f s of CPU\n", used);
    return MPI_Finalize();
}
