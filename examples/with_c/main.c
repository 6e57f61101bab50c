/* A C program that calls Rust. Link it with -lexample_with_c, which mpicc puts before its own library. */
#include <mpi.h>
#include <stdio.h>

int largest_rank(MPI_Comm comm);

int main(int argc, char **argv) {
    int rank;
    MPI_Comm half;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    printf("the largest in the half of rank %d is %d\n", rank, largest_rank(half));
    MPI_Comm_free(&half);
    return MPI_Finalize();
}
