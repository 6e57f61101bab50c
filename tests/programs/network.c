/* Usage: network CASE [FOLDER [RANK]]
 *
 * finalize          4 ranks. Rank 2 frees its part of a broadcast and finalizes, before the data comes
 *                   that it must pass on to a rank that it has never spoken to.
 * descriptors       2 ranks. RANK has used up its descriptors when rank 0 first sends to rank 1.
 * deaf              2 ranks. Rank 1 may have no descriptor at all when rank 0 first sends to it.
 * memory            2 ranks. Rank 1 has used up its address space when a long packet comes.
 * streams           2 ranks, which close their standard streams and then connect.
 *
 * Under a limit, a rank prints the error that it gets. The making of FOLDER shows that the limit is set. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 200 << 10 };

static int rank;
static char bytes[LONG];

static void forward_in_finalize(void) {
    static int value;
    MPI_Request request;
    if (rank == 0) value = 42, usleep(300000);
    MPI_Ibcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
    if (rank == 2) {
        MPI_Request_free(&request);
        return;
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 42);
}

static void show(int error) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    CHECK(error != MPI_SUCCESS);
    MPI_Error_string(error, text, &len);
    printf("%d: %s\n", rank, text);
}

/* A meeting that takes neither a connection nor a descriptor. */
static void wait_for(int victim, const char *folder) {
    if (rank == victim) CHECK_EQ(mkdir(folder, 0700), 0);
    while (access(folder, F_OK)) usleep(1000);
}

static void lack_descriptors(const char *folder, int victim) {
    if (rank == victim) {
        CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), 0);
        while (open("/dev/null", O_RDONLY) >= 0) {}
    }
    wait_for(victim, folder);
    if (rank == 0) show(MPI_Ssend(bytes, 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD));
    if (rank == 1) show(MPI_Recv(bytes, 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void be_deaf(const char *folder) {
    if (rank == 1) CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}), 0);
    wait_for(1, folder);
    if (rank == 0) show(MPI_Ssend(bytes, 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD));
}

static void lack_memory(void) {
    /* A thread cannot start without memory, so let the helper do that first. */
    usleep(200000);
    if (rank == 1) {
        /* Small blocks stay to be had: those between the ones that are kept. */
        static void *blocks[256];
        for (int i = 0; i < 256; i++) blocks[i] = malloc(32 << 10);
        CHECK_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){1, 1}), 0);
        while (malloc(64 << 10)) {}
        for (int i = 0; i < 256; i += 2) free(blocks[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Send(bytes, LONG, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    show(MPI_Recv(bytes, 1, MPI_CHAR, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void close_streams(void) {
    for (int fd = 0; fd < 3; fd++) close(fd);
    static char received[LONG];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(received, LONG, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(bytes, LONG, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    for (int done = 0; !done; usleep(1000)) MPI_Testall(2, requests, &done, statuses);
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) != -1 && !(fcntl(fd, F_GETFL) & O_PATH)) MPI_Abort(MPI_COMM_WORLD, 10 + fd);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(argc >= 2);
    if (!strcmp(argv[1], "finalize")) forward_in_finalize();
    if (!strcmp(argv[1], "streams")) close_streams();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (!strcmp(argv[1], "descriptors")) lack_descriptors(argv[2], atoi(argv[3]));
    if (!strcmp(argv[1], "deaf")) be_deaf(argv[2]);
    if (!strcmp(argv[1], "memory")) lack_memory();
    return MPI_Finalize();
}
