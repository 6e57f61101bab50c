/* Prints a line after start-up, and after alltoalls with blocks of so many bytes: the largest proportional
 * set size of any rank, and the allocated size of shrimpi's shared file over the number of ranks, in KiB.
 * The program's own buffers are freed before it looks.
 * Usage: scale [BYTES]... */
#include <glob.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;

/* Pages of the file count whether or not a rank still maps them, which the set size would miss. */
static long shared_kib(void) {
    glob_t open_files;
    struct stat file = {.st_blocks = -1};
    glob("/proc/self/fd/*", 0, NULL, &open_files);
    for (size_t i = 0; i < open_files.gl_pathc; i++) {
        char *path = open_files.gl_pathv[i], target[64] = "";
        if (readlink(path, target, sizeof target - 1) > 0 && !strcmp(target, "/memfd:shrimpi (deleted)"))
            stat(path, &file);
    }
    globfree(&open_files);
    if (file.st_blocks < 0) fputs("scale: shrimpi's shared file is not open\n", stderr), MPI_Abort(WORLD, 1);
    return file.st_blocks / 2;
}

static void report(void) {
    char line[256];
    long kib = -1;
    MPI_Barrier(WORLD);
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (file && fgets(line, sizeof line, file)) sscanf(line, "Pss: %ld", &kib);
    if (kib < 0) fputs("scale: cannot read /proc/self/smaps_rollup\n", stderr), MPI_Abort(WORLD, 1);
    fclose(file);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_MAX, WORLD);
    if (rank == 0) printf("%ld %ld\n", kib, shared_kib() / size);
    MPI_Barrier(WORLD); /* No rank starts on the next step while rank 0 looks. */
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (argc > 1) report();
    for (int i = 1; i < argc; i++) {
        int block = atoi(argv[i]);
        size_t all = (size_t)block * size;
        char *memory = mmap(NULL, 2 * all, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) perror("scale"), MPI_Abort(WORLD, 1);
        memset(memory, rank, all);
        MPI_Alltoall(memory, block, MPI_BYTE, memory + all, block, MPI_BYTE, WORLD);
        munmap(memory, 2 * all);
        report();
    }
    return MPI_Finalize();
}
