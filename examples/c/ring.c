/* A list goes once round the ranks, and each adds its name: mpicc ring.c -o ring && mpiexec -n 4 ./ring */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    int *visited = malloc(size * sizeof *visited);
    if (!visited) return MPI_Abort(MPI_COMM_WORLD, 1);

    if (rank == 0) {
        /* Both at once, so that the ring also works when rank 0 is its own neighbour. */
        MPI_Sendrecv(&rank, 1, MPI_INT, right, 0, visited, size, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("the message has visited [0");
        for (int i = 1; i < size; i++) printf(", %d", visited[i]);
        printf("]\n");
    } else {
        MPI_Recv(visited, rank, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        visited[rank] = rank;
        MPI_Send(visited, rank + 1, MPI_INT, right, 0, MPI_COMM_WORLD);
    }
    free(visited);
    return MPI_Finalize();
}
