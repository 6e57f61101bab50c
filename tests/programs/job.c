/* A job for the launcher's tests. Without an argument, every rank exchanges a megabyte with every
 * other and prints where it ran. With `until FILE`, the ranks print "ready" and go on exchanging
 * until FILE exists. With `busy`, all first call rank 0, which is away for 7 s.
 * With any other argument, rank 1 ends in that way while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = 1 << 18 };
static int rank, size;

static void exchange(int count) {
    static int out[COUNT], in[COUNT];
    for (int step = 1; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        for (int i = 0; i < count; i++) out[i] = i ^ rank;
        MPI_Sendrecv(out, count, MPI_INT, to, 0, in, count, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) CHECK_EQ(in[i], i ^ from);
    }
}

static void exchange_until(const char *file) {
    exchange(1);
    puts("ready");
    fflush(stdout);
    for (int stop = 0; !stop; usleep(20000)) {
        exchange(1000);
        stop = access(file, F_OK) == 0;
        if (rank > 0) MPI_Recv(&stop, 1, MPI_INT, rank - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank + 1 < size) MPI_Send(&stop, 1, MPI_INT, rank + 1, 1, MPI_COMM_WORLD);
    }
}

static void end_badly(const char *how) {
    exchange(1);
    /* The others then exit at once, and may well reach mpiexec before rank 1 does. */
    if (strstr(how, "echo")) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (rank != 1) exit(MPI_Recv(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ? 3 : 4);
    printf("last words of %d\n", rank);
    if (strcmp(how, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 19);
    if (strcmp(how, "signal") == 0) raise(SIGSEGV);
    exit(strstr(how, "exit") ? 7 : 0);
}

static void call_a_busy_rank(void) {
    if (rank > 0) MPI_Ssend(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    if (rank == 0) sleep(7);
    for (int peer = 1; rank == 0 && peer < size; peer++) MPI_Recv(NULL, 0, MPI_INT, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 3) exchange_until(argv[2]);
    if (argc == 2) strcmp(argv[1], "busy") ? end_badly(argv[1]) : call_a_busy_rank();
    exchange(COUNT);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    printf("%d/%d %s\n", rank, size, host);
    return MPI_Finalize();
}
