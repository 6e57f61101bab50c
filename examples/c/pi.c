/* Pi as the area under 4 / (1 + x^2): each rank takes some of the strips, and a reduction adds them. */
#include <mpi.h>
#include <stdio.h>

enum { STRIPS = 1000000 };

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double width = 1.0 / STRIPS, share = 0, pi = 0;
    for (int strip = rank; strip < STRIPS; strip += size) {
        double x = (strip + 0.5) * width;
        share += width * 4 / (1 + x * x);
    }
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi is about %.9f\n", pi);
    return MPI_Finalize();
}
