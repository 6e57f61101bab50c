/* Makes the mistake that its argument names, under the default error handler. */
#include "check.h"

int main(int argc, char **argv) {
    int rank, pair[2] = {0, 0};
    const char *mistake = argv[argc - 1];
    MPI_Request request;

    if (!strcmp(mistake, "early")) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1 && !strcmp(mistake, "rank")) MPI_Send(pair, 1, MPI_INT, 7, 0, MPI_COMM_WORLD);
    if (rank == 1 && !strcmp(mistake, "port")) MPI_Close_port("x");
    if (rank == 0 && !strcmp(mistake, "truncate")) MPI_Send(pair, 2, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1 && !strcmp(mistake, "truncate")) {
        MPI_Irecv(pair, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    if (!strcmp(mistake, "late")) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return 0;
}
