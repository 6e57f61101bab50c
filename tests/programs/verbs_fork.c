/* Rank 0 sends a buffer of the heap to rank 1. Then each forks, and its child reads the bytes around it. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { LEN = 50000 };

int main(int argc, char **argv) {
    int rank, status;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    volatile char *bytes = memset(malloc(LEN + 2), 7, LEN + 2);
    for (int round = 0; round < 2; round++) MPI_Bcast((char *)bytes + 1, LEN, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (!fork()) _exit(bytes[0] + bytes[LEN + 1] - 14);
    wait(&status);
    CHECK_EQ(status, 0);
    return MPI_Finalize();
}
