/* Collectives in shared memory, as real processes. The argument says which case:
 *   memory  prints the shared file's KiB for each rank, after long collectives of every kind
 *   late    one rank after another keeps the others waiting until they sleep
 *   absent  rank 1 leaves out a barrier
 *   lost    rank 2 turns into another program, and the job ends with status 42 */
#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "comms.h"

#define WORLD MPI_COMM_WORLD

static long shared_bytes(void) {
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char name[64] = "";
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, name, sizeof name - 1) > 0 && strstr(name, "memfd:shrimpi"))
            return fstatat(dirfd(folder), entry->d_name, &file, 0) ? -1 : file.st_blocks * 512;
    }
    return -1;
}

static void memory(void) {
    enum { BLOCK = (64 << 10) / sizeof(int), VECTOR = 1 << 17, STRIDE = 251 };
    int *blocks = malloc(sizeof(int) * BLOCK * size);
    /* A few words of every page: all of them would be 600 million checks. */
    for (int to = 0; to < size; to++)
        for (int i = 0; i < BLOCK; i += STRIDE) blocks[to * BLOCK + i] = rank * 1000 + to + i;
    CHECK_OK(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, blocks, BLOCK, MPI_INT, WORLD));
    for (int from = 0; from < size; from++)
        for (int i = 0; i < BLOCK; i += STRIDE) CHECK_EQ(blocks[from * BLOCK + i], from * 1000 + rank + i);
    for (int i = 0; i < VECTOR; i++) blocks[i] = i + rank;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, blocks, VECTOR, MPI_INT, MPI_SUM, WORLD));
    CHECK_OK(MPI_Bcast(blocks, VECTOR, MPI_INT, size / 3, WORLD));
    for (int i = 0; i < VECTOR; i++) CHECK_EQ(blocks[i], i * size + size * (size - 1) / 2);
    CHECK_OK(MPI_Barrier(WORLD));
    if (rank == 0) printf("%ld\n", shared_bytes() / size / 1024);
    free(blocks);
}

static void late(void) {
    static int words[1 << 18];
    for (int turn = 0; turn < size; turn++) {
        int sum = rank;
        if (rank == turn) usleep(20000);
        CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD));
        CHECK_EQ(sum, size * (size - 1) / 2);
        /* The root runs out of room, and sleeps until the late rank has read. */
        if (rank == turn) usleep(20000);
        words[(1 << 18) - 1] = rank;
        CHECK_OK(MPI_Bcast(words, 1 << 18, MPI_INT, (turn + 1) % size, WORLD));
        CHECK_EQ(words[(1 << 18) - 1], (turn + 1) % size);
        /* A message that a waiting rank has started still moves. */
        MPI_Request send;
        if (rank != turn) CHECK_OK(MPI_Isend(words, 1 << 18, MPI_INT, turn, 0, WORLD, &send));
        for (int i = 1; rank == turn && i < size; i++)
            CHECK_OK(MPI_Recv(words, 1 << 18, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Barrier(WORLD));
        if (rank != turn) CHECK_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    }
}

int main(int argc, char **argv) {
    start_returning(MPI_THREAD_SINGLE);
    CHECK(argc == 2);
    for (int i = 0; i < 20; i++) CHECK_OK(MPI_Barrier(WORLD));
    if (!strcmp(argv[1], "memory")) memory();
    if (!strcmp(argv[1], "late")) late();
    if (!strcmp(argv[1], "absent") && rank != 1) MPI_Barrier(WORLD);
    if (!strcmp(argv[1], "lost")) {
        if (rank == 2) execlp("sleep", "sleep", "300", NULL);
        CHECK(MPI_Barrier(WORLD) != MPI_SUCCESS);
        if (rank != 0) CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD)), pause();
        for (int from = 1; from < size; from++)
            if (from != 2) CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE));
        MPI_Abort(WORLD, 42);
    }
    return MPI_Finalize();
}
