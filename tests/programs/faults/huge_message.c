/* One message of over 4 GiB. Its buffers are cheap, as most of their tiles are the same memory. The
 * first, the last and those at 2 and 4 GiB are their own, and have their own contents. */
#define _GNU_SOURCE
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ring.h"

#define TILE (3L << 20) /* No power of two, so that an offset which wraps lands out of step. */
#define TILES ((1L << 32) / TILE + 3)
#define BYTES (TILES * TILE - 8)

static int is_own(long tile) {
    return tile == 0 || tile == (1L << 31) / TILE || tile == (1L << 32) / TILE || tile == TILES - 1;
}

static int64_t *tiled(void) {
    char *start = mmap(NULL, TILES * TILE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int file = memfd_create("tile", 0);
    CHECK(start != MAP_FAILED && !ftruncate(file, TILE));
    for (long tile = 0; tile < TILES; tile++)
        if (!is_own(tile))
            CHECK(mmap(start + tile * TILE, TILE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    return (int64_t *)start;
}

/* Rank 0 writes every word that is distinct, and rank 1 checks it. Tile 1 stands for the shared ones. */
static void write_or_check(int64_t *words) {
    for (long tile = 0; tile < TILES; tile++) {
        if (tile != 1 && !is_own(tile)) continue;
        for (long i = tile * TILE / 8; i < (tile + 1) * TILE / 8; i++)
            if (rank == 0) words[i] = ~i;
            else CHECK_EQ(words[i], i < BYTES / 8 ? ~i : 0);
    }
}

static void check_counts(const MPI_Status *status) {
    int count;
    MPI_Count large;
    MPI_Get_count(status, MPI_BYTE, &count), CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(status, MPI_BYTE, &count), CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_count(status, MPI_INT64_T, &count), CHECK_EQ(count, BYTES / 8);
    MPI_Get_count_c(status, MPI_BYTE, &large), CHECK_EQ(large, BYTES);
    MPI_Get_elements_x(status, MPI_BYTE, &large), CHECK_EQ(large, BYTES);
}

int main(void) {
    MPI_Status status;
    MPI_Datatype whole;
    int whole_size;
    MPI_Init(NULL, NULL);
    join_ring();
    int64_t *words = tiled();
    if (rank == 0) {
        write_or_check(words);
        MPI_Type_contiguous(BYTES / 8, MPI_INT64_T, &whole), MPI_Type_commit(&whole);
        MPI_Type_size(whole, &whole_size), CHECK_EQ(whole_size, MPI_UNDEFINED);
        MPI_Send(words, 1, whole, 1, 0, MPI_COMM_WORLD);
        MPI_Type_free(&whole);
    } else {
        MPI_Probe(0, 0, MPI_COMM_WORLD, &status), check_counts(&status);
        MPI_Recv_c(words, BYTES / 8 + 1, MPI_INT64_T, 0, 0, MPI_COMM_WORLD, &status), check_counts(&status);
        write_or_check(words);
    }
    return MPI_Finalize();
}
