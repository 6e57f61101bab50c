/* Rank 0 prints the bytes that it has allocated, after it has begun a collective and a send to the
 * job's last rank. Neither ends: the test only pretends that there are ranks on other hosts. */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, done;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    struct mallinfo2 heap = mallinfo2();
    if (rank == 0) printf("%d %zu\n", size, heap.uordblks + heap.hblkhd);
    fflush(stdout);
    return pause();
}
