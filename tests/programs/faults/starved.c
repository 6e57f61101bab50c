/* Ranks run out of something. Each prints "ok", or the first error that is returned to it.
 * Usage: starved space|mappings|files before|after SPARE RANK [quit]
 * RANK (-1 for all) may use only SPARE more KiB, mappings or descriptors, from before or after MPI_Init.
 * With "quit", ranks 0 and 1 must lose each other; they then finalize, and leave the others waiting. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "comms.h"

static void limit(int resource, long most) { CHECK_EQ(setrlimit(resource, &(struct rlimit){most, most}), 0); }

static void starve(const char *what, long spare) {
    long page = sysconf(_SC_PAGESIZE), pages;
    if (!strcmp(what, "space")) {
        FILE *sizes = fopen("/proc/self/statm", "r");
        CHECK_EQ(fscanf(sizes, "%ld", &pages), 1);
        fclose(sizes);
        limit(RLIMIT_AS, pages * page + spare * 1024);
    } else if (!strcmp(what, "files")) {
        limit(RLIMIT_NOFILE, 256);
        while (open("/dev/null", O_RDONLY) >= 0) continue;
        for (int fd = 256 - spare; fd < 256; fd++) close(fd);
    } else {
        /* Neighbours with different protections are not merged. */
        static void *latest[64];
        long count = 0;
        for (void *next; (next = mmap(NULL, page, count % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED;)
            latest[count++ % LENGTH(latest)] = next;
        while (spare--) munmap(latest[--count % LENGTH(latest)], page);
    }
}

int main(int argc, char **argv) {
    static int mine[64], theirs[64];
    char text[MPI_MAX_ERROR_STRING] = "ok";
    int sum, length;
    CHECK(argc >= 5);
    int is_starved = atoi(argv[4]) < 0 || atoi(argv[4]) == atoi(getenv("PMI_RANK"));
    setvbuf(stdout, NULL, _IONBF, 0);
    if (is_starved && !strcmp(argv[2], "before")) starve(argv[1], atol(argv[3]));
    start_returning(MPI_THREAD_SINGLE);
    if (is_starved && !strcmp(argv[2], "after")) starve(argv[1], atol(argv[3]));

    if (argc > 5 && rank < 2) {
        /* Rank 0's packet is never read. */
        if (rank == 0) CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD));
        CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
        return MPI_Finalize();
    }
    if (argc > 5) MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < size; i++) mine[i] = item(rank, i);
    int first = MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    int second = MPI_Alltoall(mine, 1, MPI_INT, theirs, 1, MPI_INT, MPI_COMM_WORLD);
    if (!first) CHECK_EQ(sum, size * (size - 1) / 2);
    for (int i = 0; i < size && !second; i++) CHECK_EQ(theirs[i], item(i, rank));
    if (first || second) MPI_Error_string(first ? first : second, text, &length);
    printf("%d: %s\n", rank, text);
    return MPI_Finalize();
}
