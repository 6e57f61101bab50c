/* A collective refuses bad arguments with the standard's class, writes nothing that it should not,
 * and leaves the communicator usable. */
#include "collectives.h"

#define WORLD MPI_COMM_WORLD
static int out[4 * MOST_RANKS], in[4 * MOST_RANKS], me, ranks;

static void still_works(void) {
    int one = 1, sum = 0;
    DO(Allreduce, Iallreduce, &one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, ranks);
}

static void refusals(void) {
    int negative[MOST_RANKS] = {-1}, ones[MOST_RANKS];
    MPI_Datatype raw;
    MPI_Type_contiguous(2, MPI_INT, &raw);
    for (int r = 0; r < MOST_RANKS; r++) ones[r] = 1;
    unset(in, LENGTH(in));

    CHECK_CLASS(TRY(Bcast, Ibcast, , in, 1, MPI_INT, ranks, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(TRY(Bcast, Ibcast, , in, 0, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(TRY(Gather, Igather, , out, 1, MPI_INT, in, 1, MPI_INT, -99, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(TRY(Reduce, Ireduce, , out, in, 1, MPI_INT, MPI_SUM, MPI_PROC_NULL, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(TRY(Bcast, Ibcast, , in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(TRY(Allgatherv, Iallgatherv, , out, 1, MPI_INT, in, negative, ones, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(TRY(Reduce_scatter, Ireduce_scatter, , out, in, negative, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(TRY(Alltoall, Ialltoall, _c, out, 1LL << 62, MPI_INT, in, 1LL << 62, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(TRY(Allgather, Iallgather, , out, 1, MPI_INT, in, 1, MPI_DATATYPE_NULL, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(TRY(Bcast, Ibcast, , in, 1, raw, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(TRY(Allreduce, Iallreduce, , out, in, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_CLASS(TRY(Scan, Iscan, , out, in, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_CLASS(TRY(Allreduce, Iallreduce, , out, in, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_CLASS(TRY(Allreduce, Iallreduce, , in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(TRY(Alltoall, Ialltoall, , in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(TRY(Allreduce, Iallreduce, , out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(TRY(Allgatherv, Iallgatherv, , out, 1, MPI_INT, NULL, ones, ones, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(TRY(Allgatherv, Iallgatherv, , out, 1, MPI_INT, in, NULL, ones, MPI_INT, WORLD), MPI_ERR_ARG);
    CHECK_CLASS(TRY(Barrier, Ibarrier, , MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Ibarrier(WORLD, NULL), MPI_ERR_ARG);
    /* A rank that alone is refused can try again. */
    if (me) CHECK_CLASS(TRY(Gather, Igather, , MPI_IN_PLACE, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    for (int i = 0; i < LENGTH(in); i++) CHECK_EQ(in[i], UNSET);
    DO(Gather, Igather, &me, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    if (!me) CHECK_EQ(in[ranks - 1], ranks - 1);
    MPI_Type_free(&raw);
}

/* The call has failed as `want` says, with only `room` items written. */
static void cut_short(int code, int want, int room) {
    CHECK_CLASS(code, want);
    for (int i = room; i < LENGTH(in); i++) CHECK_EQ(in[i], UNSET);
    unset(in, LENGTH(in));
    still_works();
}

static void small_buffers(void) {
    int last = ranks - 1;
    unset(in, LENGTH(in));
    cut_short(TRY(Gather, Igather, , out, 3, MPI_INT, in, 2, MPI_INT, 0, WORLD), me ? MPI_SUCCESS : MPI_ERR_TRUNCATE,
              me ? 0 : 2 * ranks);
    cut_short(TRY(Scatter, Iscatter, , out, 3, MPI_INT, in, 2, MPI_INT, 0, WORLD), MPI_ERR_TRUNCATE, 2);
    cut_short(TRY(Allgather, Iallgather, , out, 3, MPI_INT, in, 2, MPI_INT, WORLD), MPI_ERR_TRUNCATE, 2 * ranks);
    cut_short(TRY(Alltoall, Ialltoall, , out, 3, MPI_INT, in, 2, MPI_INT, WORLD), MPI_ERR_TRUNCATE, 2 * ranks);
    if (last) {
        int count = me == last ? 2 : 3;
        cut_short(TRY(Bcast, Ibcast, , in, count, MPI_INT, 0, WORLD), me == last ? MPI_ERR_TRUNCATE : MPI_SUCCESS, count);
    }
}

int main(void) {
    start_returning(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    me = rank_in(WORLD), ranks = size_of(WORLD);
    CHECK(ranks <= 8);
    for (form = 0; form < FORMS; form++) {
        refusals();
        still_works();
        small_buffers();
    }
    return MPI_Finalize();
}
