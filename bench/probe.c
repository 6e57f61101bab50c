/* Times common MPI patterns with any MPI. Every round sends fresh values and checks what arrives.
 * Usage: probe pair|wire|crowd|start|sweep */
#include "world.h"

enum { MOST = 16 << 20, WINDOW = 64, DEPTH = 4096 };

static double *a, *b;
static MPI_Request requests[DEPTH];
static MPI_Datatype every_other;

static int bounce(int count, MPI_Datatype type, int last) {
    if (rank == 0) {
        a[0] = a[last] = stamp;
        MPI_Send(a, count, type, peer, 0, WORLD);
    }
    MPI_Recv(a, count, type, peer, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(a[0] == stamp + !rank && a[last] == stamp + !rank);
    if (rank == 1) {
        a[0] = a[last] = stamp + 1;
        MPI_Send(a, count, type, peer, 0, WORLD);
    }
    return 2;
}
static int pingpong(int n) { return bounce(n, MPI_DOUBLE, n - 1); }
static int strided(int n) { return bounce(1, every_other, 2 * (n - 1)); }

static int stream(int n) {
    for (int i = 0; i < WINDOW; i++) {
        double *slot = a + i * n;
        if (rank == 0) slot[n - 1] = stamp + i, MPI_Isend(slot, n, MPI_DOUBLE, 1, 0, WORLD, requests + i);
        else MPI_Irecv(slot, n, MPI_DOUBLE, 0, 0, WORLD, requests + i);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < WINDOW; i++) CHECK(a[i * n + n - 1] == stamp + i);
    if (rank == 0) MPI_Recv(b, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(b, 0, MPI_BYTE, 0, 1, WORLD);
    return WINDOW;
}

/* DEPTH receives are posted, and their messages come in the opposite order. */
static int deep_posted(int n) {
    (void)n;
    if (rank == 1) for (int i = 0; i < DEPTH; i++) MPI_Irecv(a + i, 1, MPI_DOUBLE, 0, i, WORLD, requests + i);
    MPI_Barrier(WORLD);
    if (rank == 0) for (int i = DEPTH; i--;) a[i] = stamp + i, MPI_Send(a + i, 1, MPI_DOUBLE, 1, i, WORLD);
    else MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < DEPTH; i++) CHECK(a[i] == stamp + i);
    return DEPTH;
}

static int ring(int n) {
    int left = (rank + size - 1) % size;
    a[n - 1] = stamp + rank;
    MPI_Sendrecv(a, n, MPI_DOUBLE, (rank + 1) % size, 0, b, n, MPI_DOUBLE, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(b[n - 1] == stamp + left);
    return 1;
}

static int allreduce(int n) {
    a[0] = a[n - 1] = stamp + rank;
    MPI_Allreduce(a, b, n, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(b[0] == size * stamp + size * (size - 1) / 2 && b[n - 1] == b[0]);
    return 1;
}

static int iallreduce(int n) {
    a[n - 1] = stamp + rank;
    MPI_Iallreduce(a, b, n, MPI_DOUBLE, MPI_SUM, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    CHECK(b[n - 1] == size * stamp + size * (size - 1) / 2);
    return 1;
}

static int bcast(int n) {
    int root = (long)stamp % size;
    if (rank == root) a[0] = a[n - 1] = stamp;
    MPI_Bcast(a, n, MPI_DOUBLE, root, WORLD);
    CHECK(a[0] == stamp && a[n - 1] == stamp);
    return 1;
}

static int allgather(int n) {
    a[n - 1] = stamp + rank;
    MPI_Allgather(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, WORLD);
    for (int from = 0; from < size; from++) CHECK(b[from * n + n - 1] == stamp + from);
    return 1;
}

static int alltoall(int n) {
    for (int to = 0; to < size; to++) a[to * n + n - 1] = stamp + rank * size + to;
    MPI_Alltoall(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, WORLD);
    for (int from = 0; from < size; from++) CHECK(b[from * n + n - 1] == stamp + from * size + rank);
    return 1;
}

static int barrier(int n) { (void)n; MPI_Barrier(WORLD); return 1; }

int main(int argc, char **argv) {
    join_world(&argc, &argv);
    const char *suite = argc > 1 ? argv[1] : "pair";
    if (!strcmp(suite, "start")) return MPI_Barrier(WORLD), MPI_Finalize();
    a = memset(malloc(MOST), 0, MOST);
    b = memset(malloc(MOST), 0, MOST);

    if (!strcmp(suite, "pair")) {
        CHECK(size == 2);
        MPI_Type_vector(32768, 1, 2, MPI_DOUBLE, &every_other);
        MPI_Type_commit(&every_other);
        MEASURE(pingpong, 8, 256, 4096, 32768, 262144, 4194304);
        MEASURE(strided, 262144);
        MEASURE(stream, 8, 1024, 262144);
        MEASURE(deep_posted, 8);
        MEASURE(ring, 8, 65536);
        MEASURE(barrier, 0);
        MEASURE(allreduce, 8, 4096, 65536, 1048576, 16777216);
        MEASURE(iallreduce, 8);
        MEASURE(bcast, 8, 65536, 4194304);
        MEASURE(allgather, 4096);
        MEASURE(alltoall, 8, 65536);
        MPI_Type_free(&every_other);
    } else if (!strcmp(suite, "wire")) {
        CHECK(size == 2);
        MEASURE(pingpong, 8, 4096, 262144, 4194304);
        MEASURE(stream, 8, 262144);
        MEASURE(ring, 65536);
    } else if (!strcmp(suite, "sweep")) {
        CHECK(size == 2);
        for (int bytes = 8; bytes <= MOST; bytes *= 2) measure("pingpong", pingpong, bytes);
    } else {
        MEASURE(barrier, 0);
        MEASURE(ring, 4096);
        MEASURE(allreduce, 8, 1048576);
        MEASURE(bcast, 65536);
        MEASURE(alltoall, 1024);
    }
    return MPI_Finalize();
}
