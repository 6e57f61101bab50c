/* Collectives between rank 0 and 1 of the world, or just rank 0, and the rest.
 * ranks: 2 5 */
#include "collectives.h"

static void between(MPI_Comm comm, int gives) {
    int me = rank_in(comm), ours = size_of(comm), theirs, own = 10 + me, got = UNSET;
    int out[MOST_RANKS], in[MOST_RANKS], ones[MOST_RANKS], places[MOST_RANKS];
    MPI_Comm_remote_size(comm, &theirs);
    for (int r = 0; r < MOST_RANKS; r++) out[r] = 100 * me + r, ones[r] = 1, places[r] = theirs - 1 - r;
    int sum = 10 * theirs + theirs * (theirs - 1) / 2;

    /* The root is the last of its group. The others there pass nothing that makes sense. */
    int root = !gives ? theirs - 1 : me == ours - 1 ? MPI_ROOT : MPI_PROC_NULL, idle = root == MPI_PROC_NULL;
    MPI_Datatype type = idle ? MPI_DATATYPE_NULL : MPI_INT;
    CHECK_OK(TRY(Barrier, Ibarrier, , comm));
    DO(Bcast, Ibcast, idle ? NULL : gives ? &own : &got, 1, type, root, comm);
    CHECK_EQ(got, gives ? UNSET : 10 + root);
    DO(Reduce, Ireduce, gives ? NULL : &own, root == MPI_ROOT ? &got : NULL, 1, type, MPI_SUM, root, comm);
    if (root == MPI_ROOT) CHECK_EQ(got, sum);
    DO(Gather, Igather, gives ? NULL : &own, 1, type, in, 1, type, root, comm);
    for (int r = 0; r < theirs && root == MPI_ROOT; r++) CHECK_EQ(in[r], 10 + r);
    CHECK_OK(TRY(Scatterv, Iscatterv, , out, ones, places, type, gives ? NULL : &got, 1, type, root, comm));
    if (!gives) CHECK_EQ(got, 100 * root + ours - 1 - me);

    DO(Allreduce, Iallreduce, &own, &got, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(got, sum);
    CHECK_OK(TRY(Allgatherv, Iallgatherv, , &own, 1, MPI_INT, in, ones, places, MPI_INT, comm));
    for (int r = 0; r < theirs; r++) CHECK_EQ(in[places[r]], 10 + r);
    DO(Alltoall, Ialltoall, out, 1, MPI_INT, in, 1, MPI_INT, comm);
    for (int r = 0; r < theirs; r++) CHECK_EQ(in[r], 100 * r + me);
    DO(Reduce_scatter_block, Ireduce_scatter_block, out, in, theirs, MPI_INT, MPI_MAX, comm);
    for (int i = 0; i < theirs; i++) CHECK_EQ(in[i], 100 * (theirs - 1) + me * theirs + i);

    /* Data may go one way only. */
    unset(in, MOST_RANKS);
    DO(Allgather, Iallgather, &own, gives, MPI_INT, in, !gives, MPI_INT, comm);
    for (int r = 0; r < theirs; r++) CHECK_EQ(in[r], gives ? UNSET : 10 + r);

    CHECK_CLASS(TRY(Allreduce, Iallreduce, , MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_CLASS(TRY(Scan, Iscan, , &own, &got, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_COMM);
    CHECK_CLASS(TRY(Bcast, Ibcast, , &own, 1, MPI_INT, theirs, comm), MPI_ERR_ROOT);
}

int main(void) {
    MPI_Comm half, comm;
    start_returning(MPI_THREAD_SINGLE);
    int first = size_of(MPI_COMM_WORLD) > 2 ? 2 : 1, is_first = rank_in(MPI_COMM_WORLD) < first;
    CHECK(size_of(MPI_COMM_WORLD) <= MOST_RANKS / 2);
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, is_first, 0, &half));
    CHECK_OK(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, is_first ? first : 0, 0, &comm));
    for (form = 0; form < FORMS; form++)
        for (large = 0; large < 2; large++) between(comm, is_first == large);
    MPI_Comm_free(&half), MPI_Comm_free(&comm);
    return MPI_Finalize();
}
