/* Times MPI-IO through the page cache, in the current folder. Each round writes fresh values and reads them back. */
#include "world.h"
#include <unistd.h>

enum { MOST = 16 << 20 };

static double *a, *b;
static MPI_File file;
static char path[64];

static void fill(int n) { for (int i = 0; i < n; i += 61) a[i] = stamp + rank + i; }
static void verify(int n) { for (int i = 0; i < n; i += 61) CHECK(b[i] == stamp + rank + i); }

static int block(int n) {
    MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
    fill(n);
    MPI_File_write_at_all(file, (MPI_Offset)rank * n, a, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, (MPI_Offset)rank * n, b, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
    verify(n);
    return 1;
}

/* The ranks' runs of `run` doubles alternate in the file. */
static int interleave(int n, int run, int together) {
    MPI_Datatype mine;
    MPI_Type_create_subarray(2, (int[]){n / run, run * size}, (int[]){n / run, run}, (int[]){0, run * rank}, MPI_ORDER_C, MPI_DOUBLE, &mine);
    MPI_Type_commit(&mine);
    MPI_File_set_view(file, 0, MPI_DOUBLE, mine, "native", MPI_INFO_NULL);
    fill(n);
    (together ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, a, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
    (together ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, b, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
    verify(n);
    MPI_Type_free(&mine);
    return 1;
}
static int cyclic(int n) { return interleave(n, 1, 1); }
static int rows(int n) { return interleave(n, 128, 1); }
static int rows_alone(int n) { return interleave(n, 128, 0); }

static int reopen(int n) {
    (void)n;
    MPI_File_close(&file);
    CHECK(MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    return 1;
}

int main(int argc, char **argv) {
    join_world(&argc, &argv);
    a = calloc(MOST, 1), b = calloc(MOST, 1);
    snprintf(path, sizeof path, "bench-%d.dat", getpid());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    CHECK(MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MEASURE(block, 4096, 16777216);
    MEASURE(cyclic, 1048576);
    MEASURE(rows, 65536, 16777216);
    MEASURE(rows_alone, 1048576);
    MEASURE(reopen, 0);
    MPI_File_close(&file);
    if (rank == 0) unlink(path);
    return MPI_Finalize();
}
