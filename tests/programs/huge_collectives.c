/* Collectives on two ranks whose blocks exceed 2 GiB, and whose totals exceed 4 GiB. */
#include "../c/check.h"

#include <stdint.h>

#define BLOCK ((MPI_Count)(1 << 28) + 1001) /* words */
#define WORLD MPI_COMM_WORLD

/* Word i of `count` at `words` is `scale` * (first + i) + `offset`. */
static void expect(const int64_t *words, MPI_Count count, int64_t scale, MPI_Count first, int64_t offset) {
    for (MPI_Count i = 0; i < count; i++)
        if (words[i] != scale * (first + i) + offset) FAIL("word %lld is %lld", (long long)i, (long long)words[i]);
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    int64_t *words = calloc(2 * BLOCK, sizeof *words);
    CHECK(words);
    for (MPI_Count i = rank * BLOCK; i < (rank + 1) * BLOCK; i++) words[i] = i;

    /* An int count, and a total that no int holds. */
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, words, (int)BLOCK, MPI_INT64_T, WORLD);
    expect(words, 2 * BLOCK, 1, 0, 0);
    MPI_Allreduce_c(MPI_IN_PLACE, words, 2 * BLOCK, MPI_INT64_T, MPI_SUM, WORLD);
    expect(words, 2 * BLOCK, 2, 0, 0);
    if (rank == 0) memset(words, 0xff, 2 * BLOCK * sizeof *words);
    MPI_Bcast_c(words, 2 * BLOCK * sizeof *words, MPI_BYTE, 1, WORLD);
    expect(words, 2 * BLOCK, 2, 0, 0);

    /* Rank 1's second block lands on rank 0's first. */
    MPI_Count counts[] = {0, BLOCK * sizeof *words};
    MPI_Aint places[] = {0, 0};
    MPI_Gatherv_c(rank ? words + BLOCK : MPI_IN_PLACE, counts[rank], MPI_BYTE, words, counts, places, MPI_BYTE, 0, WORLD);
    expect(words, BLOCK, 2, rank ? 0 : BLOCK, 0);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, words, (int)BLOCK, MPI_INT64_T, MPI_SUM, WORLD);
    expect(words, BLOCK, 4, rank * BLOCK, rank ? 0 : 2 * BLOCK);
    free(words);
    return MPI_Finalize();
}
