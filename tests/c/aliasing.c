/* A collective refuses one buffer for both sides, and takes every call that only looks like that.
 * ranks: 1 2 3 */
#include "collectives.h"

#define WORLD MPI_COMM_WORLD
enum { ROOM = 8 * MOST_RANKS, HALF = ROOM / 2 };
static int data[ROOM], ones[MOST_RANKS], zeros[MOST_RANKS], places[MOST_RANKS], bytes[MOST_RANKS];
static int far_places[MOST_RANKS], far_bytes[MOST_RANKS];
/* An int with a gap after it, and the gap alone. */
static MPI_Datatype even, odd, ints[MOST_RANKS];

static void fill(void) {
    for (int i = 0; i < ROOM; i++) data[i] = item(rank, i);
}

static void refused(int line, const char *remedy, int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    check_class(__FILE__, line, "the call", code, MPI_ERR_BUFFER);
    MPI_Error_string(code, text, &length);
    if (!strstr(text, remedy)) check_failed(__FILE__, line, "\"%s\" does not say \"%s\"", text, remedy);
    for (int i = 0; i < ROOM; i++) CHECK_EQ(data[i], item(rank, i));
}

#define REFUSED(remedy, name, immediate, ...) refused(__LINE__, remedy, TRY(name, immediate, , __VA_ARGS__))
#define TAKEN(name, immediate, ...) CHECK_OK(TRY(name, immediate, , __VA_ARGS__))
#define SEND "pass MPI_IN_PLACE as the send buffer"
#define RECEIVE "pass MPI_IN_PLACE as the receive buffer"
#define TWO "cannot take MPI_IN_PLACE"

/* Only the root is refused. The others, whose second buffer does not count, are served when it tries again. */
static void rooted(int root) {
    for (int own = 0; own < 2; own++) {
        int *mine = own ? data + root : data;
        fill();
        if (rank == root) {
            REFUSED(SEND, Gather, Igather, mine, 1, MPI_INT, data, 1, MPI_INT, root, WORLD);
            REFUSED(SEND, Gather, Igather, mine, sizeof(int), MPI_BYTE, data, 1, MPI_INT, root, WORLD);
            REFUSED(SEND, Gatherv, Igatherv, mine, 1, MPI_INT, data, ones, places, MPI_INT, root, WORLD);
            REFUSED(RECEIVE, Scatter, Iscatter, data, 1, MPI_INT, mine, 1, MPI_INT, root, WORLD);
            REFUSED(RECEIVE, Scatterv, Iscatterv, data, ones, places, MPI_INT, mine, 1, MPI_INT, root, WORLD);
            REFUSED(SEND, Reduce, Ireduce, data, data, 1, MPI_INT, MPI_SUM, root, WORLD);
        }
    }
    void *mine = rank == root ? MPI_IN_PLACE : data;
    TAKEN(Gather, Igather, mine, 1, MPI_INT, data, 1, MPI_INT, root, WORLD);
    if (rank == root) CHECK_EQ(data[left], item(left, left == root ? root : 0));
    fill();
    TAKEN(Scatterv, Iscatterv, data, ones, places, MPI_INT, mine, 1, MPI_INT, root, WORLD);
    CHECK_EQ(data[0], item(root, rank == root ? 0 : rank));
    fill();
    TAKEN(Reduce, Ireduce, mine, data, 1, MPI_INT, MPI_MAX, root, WORLD);
    if (rank == root) CHECK_EQ(data[0], item(size - 1, 0));
}

static void among_all(void) {
    fill();
    for (int own = 0; own < 2; own++) {
        REFUSED(SEND, Allgather, Iallgather, data + 2 * own * rank, 2, MPI_INT, data, 2, MPI_INT, WORLD);
        REFUSED(SEND, Allgather, Iallgather, data + 2 * own * rank, 1, MPI_INT, data, 1, even, WORLD);
        REFUSED(SEND, Allgatherv, Iallgatherv, data + own * rank, 1, MPI_INT, data, ones, places, MPI_INT, WORLD);
    }
    REFUSED(SEND, Allgatherv, Iallgatherv, data + HALF + rank, 1, MPI_INT, data, ones, far_places, MPI_INT, WORLD);
    REFUSED(SEND, Alltoall, Ialltoall, data, 2, even, data, 2, even, WORLD);
    REFUSED(SEND, Alltoallv, Ialltoallv, data, ones, places, MPI_INT, data, ones, places, MPI_INT, WORLD);
    REFUSED(SEND, Alltoallw, Ialltoallw, data, ones, bytes, ints, data, ones, bytes, ints, WORLD);
    REFUSED(SEND, Allreduce, Iallreduce, data, data, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(SEND, Scan, Iscan, data, data, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(SEND, Exscan, Iexscan, data, data, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(SEND, Reduce_scatter, Ireduce_scatter, data, data, ones, MPI_INT, MPI_SUM, WORLD);
    REFUSED(SEND, Reduce_scatter_block, Ireduce_scatter_block, data, data, 1, MPI_INT, MPI_SUM, WORLD);
    refused(__LINE__, SEND, TRY(Allgather, Iallgather, _c, data, 1, MPI_INT, data, 1, MPI_INT, WORLD));
}

static void no_data(void) {
    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty), MPI_Type_commit(&empty);
    for (large = 0; large < 2; large++) DO(Gather, Igather, data, 0, MPI_INT, data, 0, MPI_INT, 0, WORLD);
    TAKEN(Scatter, Iscatter, data, 1, empty, data, 1, empty, 0, WORLD);
    TAKEN(Allgather, Iallgather, data, 0, MPI_DATATYPE_NULL, data, 0, MPI_DATATYPE_NULL, WORLD);
    TAKEN(Allgatherv, Iallgatherv, data, 0, MPI_INT, data, zeros, zeros, MPI_INT, WORLD);
    TAKEN(Alltoallv, Ialltoallv, data, zeros, zeros, MPI_INT, data, zeros, zeros, MPI_INT, WORLD);
    TAKEN(Exscan, Iexscan, data, data, 0, MPI_INT, MPI_SUM, WORLD);
    MPI_Type_free(&empty);

    /* The root gives nothing of its own. */
    int counts[MOST_RANKS], before[MOST_RANKS];
    for (int r = 0; r < size; r++) counts[r] = r > 0, before[r] = r ? r - 1 : 0;
    fill();
    TAKEN(Gatherv, Igatherv, data, counts[rank], MPI_INT, data, counts, before, MPI_INT, 0, WORLD);
    if (!rank && size > 1) CHECK_EQ(data[0], item(1, 0));
}

/* The second half holds item `index` of each rank. Wipes it. */
static void check_far(int index) {
    for (int r = 0; r < size; r++) CHECK_EQ(data[HALF + r], item(r, index));
    fill();
}

static MPI_Datatype int_at(int *place) {
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Get_address(place, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type), MPI_Type_commit(&type);
    return type;
}

static void kept_apart(void) {
    fill();
    TAKEN(Allgatherv, Iallgatherv, data, 1, MPI_INT, data, ones, far_places, MPI_INT, WORLD);
    check_far(0);
    TAKEN(Alltoallv, Ialltoallv, data, ones, places, MPI_INT, data, ones, far_places, MPI_INT, WORLD);
    check_far(rank);
    TAKEN(Alltoallw, Ialltoallw, data, ones, bytes, ints, data, ones, far_bytes, ints, WORLD);
    check_far(rank);

    MPI_Datatype near = int_at(data), far = int_at(data + HALF);
    TAKEN(Alltoall, Ialltoall, MPI_BOTTOM, 1, near, MPI_BOTTOM, 1, far, WORLD);
    check_far(rank);
    TAKEN(Allgather, Iallgather, MPI_BOTTOM, 1, near, MPI_BOTTOM, 1, far, WORLD);
    check_far(0);
    MPI_Type_free(&near), MPI_Type_free(&far);

    TAKEN(Alltoall, Ialltoall, data, 2, even, data, 2, odd, WORLD);
    for (int r = 0; r < size; r++) CHECK_EQ(data[4 * r + 3], item(r, 4 * rank + 2));
}

static void neighbours(void) {
    MPI_Comm ring, line;
    MPI_Aint offsets[2] = {0, sizeof(int)};
    MPI_Cart_create(WORLD, 1, &size, ones, 0, &ring), MPI_Cart_create(WORLD, 1, &size, zeros, 0, &line);
    fill();
    REFUSED(TWO, Neighbor_allgather, Ineighbor_allgather, data, 1, MPI_INT, data, 1, MPI_INT, ring);
    REFUSED(TWO, Neighbor_allgatherv, Ineighbor_allgatherv, data, 1, MPI_INT, data, ones, places, MPI_INT, ring);
    REFUSED(TWO, Neighbor_alltoall, Ineighbor_alltoall, data, 1, MPI_INT, data, 1, MPI_INT, ring);
    REFUSED(TWO, Neighbor_alltoallv, Ineighbor_alltoallv, data, ones, places, MPI_INT, data, ones, places, MPI_INT, ring);
    REFUSED(TWO, Neighbor_alltoallw, Ineighbor_alltoallw, data, ones, offsets, ints, data, ones, offsets, ints, ring);

    /* A halo exchange in one array. At the ends of the line, the block of the missing neighbour is anywhere. */
    int first = rank == 0, last = rank == size - 1, inner[2] = {1, 2}, halo[2] = {first ? 2 : 0, last ? 1 : 3};
    TAKEN(Neighbor_alltoallv, Ineighbor_alltoallv, data, ones, inner, MPI_INT, data, ones, halo, MPI_INT, line);
    CHECK_EQ(data[0], first ? item(rank, 0) : item(left, 2));
    CHECK_EQ(data[3], last ? item(rank, 3) : item(right, 1));
    MPI_Comm_free(&ring), MPI_Comm_free(&line);
}

static void between_groups(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, rank > 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !rank, 0, &inter);
    fill();
    REFUSED(TWO, Allgather, Iallgather, data, 1, MPI_INT, data, 1, MPI_INT, inter);
    REFUSED(TWO, Alltoallv, Ialltoallv, data, ones, places, MPI_INT, data, ones, places, MPI_INT, inter);
    REFUSED(TWO, Allreduce, Iallreduce, data, data, 1, MPI_INT, MPI_SUM, inter);
    /* No rank uses both of its buffers. */
    TAKEN(Gather, Igather, data, 1, MPI_INT, data, 1, MPI_INT, rank ? 0 : MPI_ROOT, inter);
    if (!rank) CHECK_EQ(data[0], item(1, 0));
    MPI_Comm_free(&inter), MPI_Comm_free(&half);
}

int main(void) {
    MPI_Datatype second;
    start_returning(MPI_THREAD_SINGLE);
    for (int r = 0; r < MOST_RANKS; r++) {
        ones[r] = 1, ints[r] = MPI_INT, places[r] = r, far_places[r] = HALF + r;
        bytes[r] = places[r] * sizeof(int), far_bytes[r] = far_places[r] * sizeof(int);
    }
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &even);
    /* Its first block, at the address of `even`, is empty. */
    MPI_Type_indexed(2, (int[]){0, 1}, places, MPI_INT, &second);
    MPI_Type_create_resized(second, 0, 2 * sizeof(int), &odd);
    MPI_Type_commit(&even), MPI_Type_commit(&odd), MPI_Type_free(&second);
    for (form = 0; form < FORMS; form++) {
        rooted(0), rooted(size - 1);
        among_all();
        no_data();
        kept_apart();
        neighbours();
        if (size > 1) between_groups();
    }
    MPI_Type_free(&even), MPI_Type_free(&odd);
    return MPI_Finalize();
}
