/* First messages, for which a rank needs another host's addresses.
 *
 * Without an argument, each rank passes its number to the next in a ring, and prints "ok".
 *
 * With `late`, on three ranks, the test holds up the launcher. Once the file `go` exists, rank 0 starts a
 * send to rank 2 and prints "tested" if MPI_Test comes back. It then stays outside MPI until rank 2,
 * which only sleeps meanwhile, has the message. Last it sends to rank 1, which is in MPI_Finalize. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "check.h"

static void say(const char *word) {
    puts(word);
    fflush(stdout);
}

static void await(const char *file) {
    while (access(file, F_OK) != 0) usleep(10000);
}

int main(int argc, char **argv) {
    static volatile int in = -1;
    int rank, size, out = 42, done = 0;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 1) {
        int next = (rank + 1) % size, last = (rank + size - 1) % size;
        MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, (int *)&in, 1, MPI_INT, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(in, last);
        say("ok");
        return MPI_Finalize();
    }

    if (rank > 0) MPI_Irecv((int *)&in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    say("ready");
    if (rank == 0) {
        await("go");
        MPI_Isend(&out, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, &request);
        for (int i = 0; i < 1000; i++) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK_EQ(done, 0);
        say("tested");
        await("got");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Ssend(&out, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        MPI_Request_free(&request);
    } else {
        while (in != out) usleep(10000);
        fclose(fopen("got", "w"));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    if (rank > 0) CHECK_EQ(in, out);
    return 0;
}
