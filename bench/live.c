/* Times MPI as applications use it, on two ranks: every byte is written before it is sent and read after it
 * arrives, buffers come from malloc, and the calls are the less famous ones. */
#include "work.h"
#include "world.h"

enum { EDGE = 64 };

static double *a, *b;
static MPI_Datatype face[3], particle;
struct particle { double position[3]; int id; char kind; };

static int bounce(double *out, double *in, int n) {
    for (int turn = 0; turn < 2; turn++) {
        if (rank == turn) produce(out, n, stamp + turn), MPI_Send(out, n, MPI_DOUBLE, peer, 0, WORLD);
        else MPI_Recv(in, n, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE), consume(in, n, stamp + turn);
    }
    return 2;
}
static int pingpong(int n) { return bounce(a, b, n); }

/* The same, in buffers that have left the caches. */
static int cold(int n) {
    long place = cold_place(n);
    return bounce(a + place, b + place, n);
}

static int halo(int n) {
    MPI_Request requests[2 * FACES];
    for (int f = 0; f < FACES; f++) MPI_Irecv(b + f * n, n, MPI_DOUBLE, peer, f, WORLD, requests + f);
    for (int f = 0; f < FACES; f++) {
        produce(a + f * n, n, stamp + f + rank);
        MPI_Isend(a + f * n, n, MPI_DOUBLE, peer, f, WORLD, requests + FACES + f);
    }
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    for (int f = 0; f < FACES; f++) consume(b + f * n, n, stamp + f + peer);
    return 1;
}

/* The three faces of a cube, as subarrays. */
static int faces(int n) {
    (void)n;
    for (int d = 0; d < 3; d++) {
        a[0] = stamp + d + rank;
        MPI_Sendrecv(a, 1, face[d], peer, d, b, 1, face[d], peer, d, WORLD, MPI_STATUS_IGNORE);
        CHECK(b[0] == stamp + d + peer);
    }
    return 1;
}

/* Records with padding, whose number the receiver learns by probing. */
static int particles(int n) {
    struct particle *out = (void *)a, *in = (void *)b;
    int count = n * 8 / sizeof *out, got;
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < count; i++) out[i] = (struct particle){{stamp, 0, 0}, i, rank};
    MPI_Isend(out, count, particle, peer, 0, WORLD, &request);
    MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, &status);
    MPI_Get_count(&status, particle, &got);
    MPI_Recv(in, got, particle, status.MPI_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) CHECK(in[i].id == i && in[i].position[0] == stamp && in[i].kind == peer);
    return 1;
}

static int allreduce(int n) {
    produce(a, n, stamp + rank);
    MPI_Allreduce(MPI_IN_PLACE, a, n, MPI_DOUBLE, MPI_SUM, WORLD);
    consume(a, n, 2 * stamp + 1);
    return 1;
}

static int alltoallv(int n) {
    int counts[2] = {n, n}, places[2] = {0, n};
    produce(a, 2 * n, stamp + rank);
    MPI_Alltoallv(a, counts, places, MPI_DOUBLE, b, counts, places, MPI_DOUBLE, WORLD);
    for (int from = 0; from < 2; from++) consume(b + from * n, n, stamp + from);
    return 1;
}

static int split(int n) {
    (void)n;
    MPI_Comm part;
    int place;
    MPI_Comm_split(WORLD, 0, -rank, &part);
    MPI_Comm_rank(part, &place);
    CHECK(place == peer);
    MPI_Comm_free(&part);
    return 1;
}

static void compute(double seconds) {
    for (double until = now() + seconds; now() < until;) {}
}

/* Each rank in turn starts a send and computes for 2 ms, while the other receives and then computes for 1 ms.
 * A turn takes 2 ms where the message moves without its sender, and over 3 ms where it waits for MPI_Wait. */
static int overlap(int n) {
    for (int turn = 0; turn < 2; turn++) {
        MPI_Request request;
        if (rank == turn) {
            a[0] = a[n - 1] = stamp;
            MPI_Isend(a, n, MPI_DOUBLE, peer, 0, WORLD, &request);
            compute(0.002);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(b, n, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(b[0] == stamp && b[n - 1] == stamp);
            compute(0.001);
        }
        MPI_Barrier(WORLD);
    }
    return 2;
}

static void make_types(void) {
    for (int d = 0; d < 3; d++) {
        int whole[3] = {EDGE, EDGE, EDGE}, part[3] = {EDGE, EDGE, EDGE}, corner[3] = {0, 0, 0};
        part[d] = 1;
        MPI_Type_create_subarray(3, whole, part, corner, MPI_ORDER_C, MPI_DOUBLE, face + d);
        MPI_Type_commit(face + d);
    }
    MPI_Datatype fields[] = {MPI_DOUBLE, MPI_INT, MPI_CHAR};
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, (MPI_Aint[]){0, 24, 28}, fields, &particle);
    MPI_Type_commit(&particle);
}

int main(int argc, char **argv) {
    join_world(&argc, &argv);
    CHECK(size == 2);
    a = memset(malloc(MOST), 1, MOST);
    b = memset(malloc(MOST), 1, MOST);
    make_types();
    MEASURE(pingpong, 1024, 16384, 262144, 4194304);
    MEASURE(cold, 16384, 262144);
    MEASURE(halo, 64, 4096, 131072);
    MEASURE(faces, 98304);
    MEASURE(particles, 2048, 262144);
    MEASURE(allreduce, 64, 65536, 4194304);
    MEASURE(alltoallv, 512, 524288);
    MEASURE(split, 0);
    MEASURE(overlap, 1048576);
    for (int d = 0; d < 3; d++) MPI_Type_free(face + d);
    MPI_Type_free(&particle);
    return MPI_Finalize();
}
