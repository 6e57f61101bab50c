/* Usage: verbs_traffic MEMORY BYTES ROUNDS BUFFERS
 *
 * In each round every rank sends BYTES to each higher rank, which checks them. The rounds take turns
 * among BUFFERS buffers, from "malloc", from MPI_Alloc_mem ("mpi") or from one "static" array.
 * Rank 0 prints "running" after the first round. */
#include <stdint.h>

#include "check.h"

enum { STATIC_BYTES = 1 << 20 };

static uint64_t *allocate(const char *memory, size_t bytes) {
    static uint64_t array[STATIC_BYTES / sizeof(uint64_t)];
    uint64_t *buffer = array;
    if (!strcmp(memory, "malloc")) buffer = malloc(bytes);
    if (!strcmp(memory, "mpi")) MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &buffer);
    CHECK(buffer && (buffer != array || bytes <= STATIC_BYTES));
    return buffer;
}

static uint64_t first_word(int sender, int round) { return (uint64_t)sender << 56 | (uint64_t)round << 32; }

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQ(argc, 5);
    int words = atoi(argv[2]) / 8, rounds = atoi(argv[3]), count = atoi(argv[4]);
    uint64_t *buffers[count];
    for (int i = 0; i < count; i++) buffers[i] = allocate(argv[1], (size_t)words * 8);

    for (int round = 0; round < rounds; round++) {
        uint64_t *buffer = buffers[round % count];
        for (int peer = 0; peer < rank; peer++) {
            MPI_Recv(buffer, words, MPI_UINT64_T, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            uint64_t first = first_word(peer, round);
            for (int i = 0; i < words; i++)
                if (buffer[i] != first + i) FAIL("word %d from rank %d is wrong in round %d", i, peer, round);
        }
        uint64_t first = first_word(rank, round);
        for (int i = 0; i < words && rank + 1 < size; i++) buffer[i] = first + i;
        for (int peer = rank + 1; peer < size; peer++)
            MPI_Send(buffer, words, MPI_UINT64_T, peer, 0, MPI_COMM_WORLD);
        if (round == 0 && rank == 0) {
            puts("running");
            fflush(stdout);
        }
    }
    MPI_Finalize();
}
