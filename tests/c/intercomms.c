/* Intercommunicators between the even ranks and the odd ones.
 * ranks: 2 5 */
#include "comms.h"

static MPI_Comm side, inter;
static int odd, others;

static int remote_size(MPI_Comm comm) {
    int answer;
    CHECK_OK(MPI_Comm_remote_size(comm, &answer));
    return answer;
}

static void copies(void) {
    MPI_Comm made;
    MPI_Request request;
    MPI_Group local, remote;
    CHECK_OK(MPI_Comm_dup(inter, &made));
    CHECK_EQ(likeness(made, inter), MPI_CONGRUENT), use_and_free(&made);
    CHECK_OK(MPI_Comm_idup(inter, &made, &request)), MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(likeness(made, side), MPI_UNEQUAL), use_and_free(&made);
    MPI_Comm_group(inter, &local), MPI_Comm_remote_group(inter, &remote);
    CHECK_OK(MPI_Intercomm_create_from_groups(local, 0, remote, 0, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made));
    CHECK_EQ(likeness(made, inter), MPI_CONGRUENT), use_and_free(&made);
    MPI_Group_free(&local), MPI_Group_free(&remote);
}

static void subsets(void) {
    MPI_Comm made;
    MPI_Group local, last;
    CHECK_OK(MPI_Comm_split(inter, rank_in(inter), 0, &made));
    if (rank_in(inter) >= others) CHECK(made == MPI_COMM_NULL);
    else CHECK(size_of(made) == 1 && remote_size(made) == 1), use_and_free(&made);

    MPI_Comm_group(inter, &local);
    MPI_Group_incl(local, 1, (int[]){size_of(side) - 1}, &last);
    CHECK_OK(MPI_Comm_create(inter, last, &made));
    if (rank < size - 2) CHECK(made == MPI_COMM_NULL);
    else use_and_free(&made);
    CHECK_OK(MPI_Comm_create(inter, odd ? local : MPI_GROUP_EMPTY, &made));
    CHECK(made == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Comm_create_group(inter, local, 0, &made), MPI_ERR_COMM);
    MPI_Group_free(&local), MPI_Group_free(&last);
}

static void merges(void) {
    MPI_Comm made;
    CHECK_OK(MPI_Intercomm_merge(inter, odd ? 0 : 5, &made));
    CHECK_EQ(rank_in(made), rank / 2 + (odd ? 0 : others)), use_and_free(&made);
    CHECK_OK(MPI_Intercomm_merge(inter, 1, &made));
    CHECK_EQ(size_of(made), size), use_and_free(&made);
}

/* What only the leader can see to be wrong fails its whole group, and leaves nobody waiting. */
static void bad_input(void) {
    MPI_Comm made;
    CHECK_CLASS(MPI_Intercomm_create(side, -1, MPI_COMM_WORLD, !odd, 0, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Intercomm_create(inter, 0, MPI_COMM_WORLD, !odd, 0, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, odd, 0, &made), MPI_ERR_COMM);
    CHECK(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, size, 0, &made) != MPI_SUCCESS);
    CHECK(MPI_Intercomm_create(side, 0, MPI_COMM_NULL, !odd, 0, &made) != MPI_SUCCESS);
    CHECK_CLASS(MPI_Cart_create(inter, 0, NULL, NULL, 0, &made), MPI_ERR_COMM);
}

int main(void) {
    start_returning(MPI_THREAD_SINGLE);
    odd = rank % 2;
    MPI_Comm_split(MPI_COMM_WORLD, odd, 0, &side);
    others = size - size_of(side);
    /* The leaders are the last two ranks, and only they name a peer. */
    int leads = rank >= size - 2, other = rank == size - 1 ? size - 2 : size - 1;
    CHECK_OK(MPI_Intercomm_create(side, size_of(side) - 1, leads ? MPI_COMM_WORLD : MPI_COMM_NULL, other, 9, &inter));
    CHECK(rank_in(inter) == rank / 2 && remote_size(inter) == others);
    bad_input();
    copies();
    subsets();
    merges();
    use_and_free(&side), use_and_free(&inter);
    return MPI_Finalize();
}
