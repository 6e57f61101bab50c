/* Prints the largest proportional set size of any rank, in KiB: after start-up, and after alltoalls
 * with blocks of so many bytes. The program's own buffers are freed before it looks.
 * Usage: scale [BYTES]... */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;

static void report(void) {
    char line[256];
    long kib = -1;
    MPI_Barrier(WORLD);
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (file && fgets(line, sizeof line, file)) sscanf(line, "Pss: %ld", &kib);
    if (kib < 0) fputs("scale: cannot read /proc/self/smaps_rollup\n", stderr), MPI_Abort(WORLD, 1);
    fclose(file);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_MAX, WORLD);
    if (rank == 0) printf("%ld\n", kib);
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
