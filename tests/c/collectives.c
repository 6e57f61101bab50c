/* Every collective on an intracommunicator, in every form, in place and not. */
#include "collectives.h"

/* The long count is past every transport's eager limit when the ranks' blocks are joined. */
enum { LONG = 20011, ROOM = 2 * MOST_RANKS * LONG };
static int *out, *in, me, ranks, n, in_place;
static MPI_Comm comm;

static int value(int from, int to, int i) { return from * 1000003 + to * 1009 + i; }

static void fill(int *block, int count, int from, int to) {
    for (int i = 0; i < count; i++) block[i] = value(from, to, i);
}

static void expect(const int *block, int count, int from, int to) {
    for (int i = 0; i < count; i++) CHECK_EQ(block[i], value(from, to, i));
}

/* The sum of items `first` on of the vectors of the first `owners` ranks. */
static void expect_sum(int count, int first, int owners) {
    for (int i = 0; i < count; i++) CHECK_EQ(in[i], owners * (first + i) + value(owners * (owners - 1) / 2, 0, 0));
}

/* The input of a reduction. */
static const void *operand(int count, int here) {
    unset(in, count + 1);
    fill(here ? in : out, count, me, 0);
    return here ? MPI_IN_PLACE : out;
}

static void reductions(int root) {
    const void *send = operand(n, in_place && me == root);
    DO(Reduce, Ireduce, send, me == root ? in : NULL, n, MPI_INT, MPI_SUM, root, comm);
    if (me == root) expect_sum(n, 0, ranks);
    send = operand(n, in_place);
    DO(Allreduce, Iallreduce, send, in, n, MPI_INT, MPI_SUM, comm);
    expect_sum(n, 0, ranks);
    CHECK_EQ(in[n], UNSET);
    send = operand(n, in_place);
    DO(Scan, Iscan, send, in, n, MPI_INT, MPI_SUM, comm);
    expect_sum(n, 0, me + 1);
    send = operand(n, in_place);
    DO(Exscan, Iexscan, send, me || in_place ? in : NULL, n, MPI_INT, MPI_SUM, comm);
    if (me) expect_sum(n, 0, me);
    send = operand(n * ranks, in_place);
    DO(Reduce_scatter_block, Ireduce_scatter_block, send, in, n, MPI_INT, MPI_SUM, comm);
    expect_sum(n, me * n, ranks);
}

static void even_blocks(int root) {
    int here = in_place && me == root;
    DO(Bcast, Ibcast, (fill(in, n, me, 0), in), n, MPI_INT, root, comm);
    expect(in, n, root, 0);

    /* What a rank ignores may be anything. */
    MPI_Datatype at_root = me == root ? MPI_INT : MPI_DATATYPE_NULL, own = here ? MPI_DATATYPE_NULL : MPI_INT;
    unset(in, n * ranks);
    fill(here ? in + me * n : out, n, me, 0);
    DO(Gather, Igather, here ? MPI_IN_PLACE : out, here ? -1 : n, own, in, me == root ? n : -1, at_root, root, comm);
    for (int r = 0; r < ranks && me == root; r++) expect(in + r * n, n, r, 0);
    DO(Scatter, Iscatter, in, n, at_root, here ? MPI_IN_PLACE : (unset(out, n), out), n, own, root, comm);
    if (!here) expect(out, n, me, 0);

    unset(in, n * ranks);
    fill(in_place ? in + me * n : out, n, me, 0);
    DO(Allgather, Iallgather, in_place ? MPI_IN_PLACE : out, n, MPI_INT, in, n, MPI_INT, comm);
    for (int r = 0; r < ranks; r++) expect(in + r * n, n, r, 0);
    for (int r = 0; r < ranks; r++) fill((in_place ? in : out) + r * n, n, me, r);
    DO(Alltoall, Ialltoall, in_place ? MPI_IN_PLACE : out, n, MPI_INT, in, n, MPI_INT, comm);
    for (int r = 0; r < ranks; r++) expect(in + r * n, n, r, me);
}

/* Blocks in reverse order, with gaps, of which some are empty. */
static int counts[MOST_RANKS], places[MOST_RANKS], bytes[MOST_RANKS];
static MPI_Count counts_c[MOST_RANKS];
static MPI_Aint places_c[MOST_RANKS], bytes_c[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];

static void lay_out(int shift) {
    for (int r = 0; r < ranks; r++) {
        counts_c[r] = counts[r] = (r + shift + 1) % 3 * n / 2;
        places_c[r] = places[r] = (ranks - 1 - r) * (n + 1);
        bytes_c[r] = bytes[r] = places[r] * (int)sizeof(int);
        types[r] = counts[r] ? MPI_INT : MPI_DATATYPE_NULL;
    }
    unset(in, ranks * (n + 1));
}

static void expect_blocks(int to) {
    for (int r = 0; r < ranks; r++) {
        expect(in + places[r], counts[r], r, to);
        CHECK_EQ(in[places[r] + counts[r]], UNSET);
    }
}

static void uneven_blocks(int root) {
    int here = in_place && me == root, first = 0, total = 0;
    lay_out(0);
    fill(here ? in + places[me] : out, counts[me], me, 0);
    void *own = here ? MPI_IN_PLACE : out;
    CHECK_OK(large ? TRY(Gatherv, Igatherv, _c, own, counts[me], MPI_INT, in, counts_c, places_c, MPI_INT, root, comm)
                   : TRY(Gatherv, Igatherv, , own, counts[me], MPI_INT, in, me == root ? counts : NULL,
                         me == root ? places : NULL, MPI_INT, root, comm));
    if (me == root) expect_blocks(0);
    unset(out, n);
    CHECK_OK(large ? TRY(Scatterv, Iscatterv, _c, in, counts_c, places_c, MPI_INT, own, counts[me], MPI_INT, root, comm)
                   : TRY(Scatterv, Iscatterv, , in, counts, places, MPI_INT, own, counts[me], MPI_INT, root, comm));
    if (!here) expect(out, counts[me], me, 0);

    lay_out(0);
    fill(in_place ? in + places[me] : out, counts[me], me, 0);
    own = in_place ? MPI_IN_PLACE : out;
    CHECK_OK(large ? TRY(Allgatherv, Iallgatherv, _c, own, counts[me], MPI_INT, in, counts_c, places_c, MPI_INT, comm)
                   : TRY(Allgatherv, Iallgatherv, , own, counts[me], MPI_INT, in, counts, places, MPI_INT, comm));
    expect_blocks(0);

    for (int r = 0; r < ranks; r++) first += r < me ? counts[r] : 0, total += counts[r];
    const void *send = operand(total, in_place);
    CHECK_OK(large ? TRY(Reduce_scatter, Ireduce_scatter, _c, send, in, counts_c, MPI_INT, MPI_SUM, comm)
                   : TRY(Reduce_scatter, Ireduce_scatter, , send, in, counts, MPI_INT, MPI_SUM, comm));
    expect_sum(counts[me], first, ranks);

    for (int typed = 0; typed < 2; typed++) {
        lay_out(me);
        for (int r = 0; r < ranks; r++) fill((in_place ? in : out) + places[r], counts[r], me, r);
        if (typed)
            CHECK_OK(large ? TRY(Alltoallw, Ialltoallw, _c, own, counts_c, bytes_c, types, in, counts_c, bytes_c, types, comm)
                           : TRY(Alltoallw, Ialltoallw, , own, counts, bytes, types, in, counts, bytes, types, comm));
        else
            CHECK_OK(large ? TRY(Alltoallv, Ialltoallv, _c, own, counts_c, places_c, MPI_INT, in, counts_c, places_c, MPI_INT, comm)
                           : TRY(Alltoallv, Ialltoallv, , own, counts, places, MPI_INT, in, counts, places, MPI_INT, comm));
        expect_blocks(me);
    }
}

/* A range of ranks, with a hole in its struct. Joining two is only right in rank order. */
struct range {
    char first;
    double last;
};

static void join(void *left, void *right, int *count, MPI_Datatype *type) {
    struct range *a = left, *b = right;
    (void)type;
    for (int i = 0; i < *count; i++) b[i] = (struct range){a[i].first, a[i].last + 1 == b[i].first ? b[i].last : -9};
}

/* The call keeps its operation and datatype alive, and starts again with new data. */
static void user_operation(void) {
    enum { COUNT = 3000 };
    static struct range ranges[COUNT];
    MPI_Datatype type, fields[] = {MPI_CHAR, MPI_DOUBLE};
    MPI_Op op;
    MPI_Request request;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(double)}, fields, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(join, 0, &op);
    CHECK_OK(MPI_Allreduce_init(MPI_IN_PLACE, ranges, COUNT, type, op, comm, MPI_INFO_NULL, &request));
    MPI_Type_free(&type);
    MPI_Op_free(&op);
    for (int start = 0; start < 3; start++) {
        for (int i = 0; i < COUNT; i++) ranges[i] = (struct range){(char)(me + start + i % 50), me + start + i % 50};
        CHECK_OK(MPI_Start(&request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < COUNT; i++) CHECK(ranges[i].first == start + i % 50 && ranges[i].last == ranks - 1 + start + i % 50);
    }
    MPI_Request_free(&request);

    struct { double value; int rank; } best = {me % 2, me};
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, comm));
    CHECK(best.value == (ranks > 1) && best.rank == (ranks > 1));
}

/* Each rank's row becomes a column, and MPI_BOTTOM is a buffer. */
static void derived_types(void) {
    MPI_Datatype strided, column, absolute;
    MPI_Aint address;
    MPI_Type_vector(3, 1, ranks, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(int), &column);
    MPI_Type_commit(&column);
    MPI_Get_address(out, &address);
    MPI_Type_create_hindexed_block(1, 3, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    fill(out, 3, me, 0);
    CHECK_OK(MPI_Allgather(MPI_BOTTOM, 1, absolute, in, 1, column, comm));
    for (int i = 0; i < 3 * ranks; i++) CHECK_EQ(in[i], value(i % ranks, 0, i / ranks));
    MPI_Type_free(&strided), MPI_Type_free(&column), MPI_Type_free(&absolute);
}

int main(void) {
    start_returning(MPI_THREAD_SINGLE);
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -rank_in(MPI_COMM_WORLD), &comm));
    me = rank_in(comm), ranks = size_of(comm);
    CHECK(ranks <= MOST_RANKS);
    /* One buffer that peers can reach directly, and one that they cannot. */
    CHECK_OK(MPI_Alloc_mem(ROOM * sizeof(int), MPI_INFO_NULL, &out));
    CHECK((in = malloc(ROOM * sizeof(int))));

    for (int round = 0; round < 4 * FORMS + 4; round++) {
        form = round % FORMS, large = round / FORMS % 2, in_place = round / (2 * FORMS) % 2;
        n = 6;
        if (round >= 4 * FORMS) n = round % 4 ? LONG : 0, in_place = round % 2;
        CHECK_OK(TRY(Barrier, Ibarrier, , comm));
        reductions(round % ranks);
        even_blocks(round % ranks);
        uneven_blocks(round % ranks);
    }
    user_operation();
    derived_types();
    MPI_Free_mem(out), free(in);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
