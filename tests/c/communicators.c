/* Communicator constructors, names and hints, also from several threads at once. */
#include <pthread.h>

#include "comms.h"

#define WORLD MPI_COMM_WORLD

static MPI_Group everyone, parity; /* The latter: the ranks as odd as this one, backwards. */

static void duplicates(void) {
    MPI_Comm parent, copies[8];
    MPI_Request requests[LENGTH(copies)];
    CHECK_OK(MPI_Comm_dup(WORLD, &parent));
    CHECK_EQ(likeness(parent, parent), MPI_IDENT);
    CHECK_EQ(likeness(parent, WORLD), MPI_CONGRUENT);
    /* Rank 0 starts last, so the others' calls must not wait for it; and the parent goes first. */
    for (int other = 1; rank == 0 && other < size; other++)
        MPI_Recv(NULL, 0, MPI_INT, other, 1, parent, MPI_STATUS_IGNORE);
    for (int i = 0; i < LENGTH(copies); i++) CHECK_OK(MPI_Comm_idup(parent, &copies[i], &requests[i]));
    if (rank > 0) MPI_Send(NULL, 0, MPI_INT, 0, 1, parent);
    MPI_Comm_free(&parent);
    for (int i = LENGTH(copies); i--;) CHECK_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE)), use_and_free(&copies[i]);
    MPI_Comm_dup(WORLD, &parent);
    CHECK_OK(MPI_Comm_disconnect(&parent));
    CHECK(parent == MPI_COMM_NULL);
}

static void subsets(void) {
    MPI_Comm split, made;
    CHECK_OK(MPI_Comm_split(WORLD, rank % 2 ? 0x7fffffff : 0, -rank, &split));
    CHECK_EQ(rank_in(split), (size - 1 - rank) / 2);
    MPI_Comm_group(split, &parity);
    CHECK_OK(MPI_Comm_create(WORLD, parity, &made));
    CHECK_EQ(likeness(made, split), MPI_CONGRUENT), use_and_free(&made);
    CHECK_OK(MPI_Comm_create_group(WORLD, parity, 77, &made));
    CHECK_EQ(likeness(made, split), MPI_CONGRUENT), use_and_free(&made);
    CHECK_OK(MPI_Comm_create_from_group(parity, "org.example", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made));
    CHECK_EQ(likeness(made, split), MPI_CONGRUENT);
    CHECK_CLASS(MPI_Comm_split(made, -2, 0, &split), MPI_ERR_ARG);
    use_and_free(&made), use_and_free(&split);

    CHECK_OK(MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &made));
    CHECK(made == MPI_COMM_NULL);
    CHECK_OK(MPI_Comm_split(WORLD, rank ? 3 : MPI_UNDEFINED, 0, &made));
    if (rank == 0) CHECK(made == MPI_COMM_NULL);
    else CHECK_EQ(rank_in(made), rank - 1), use_and_free(&made);
}

static void by_hardware(void) {
    MPI_Comm made;
    MPI_Info info;
    CHECK_OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &made));
    CHECK_EQ(likeness(made, WORLD), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT), use_and_free(&made);
    MPI_Info_create(&info);
    int no_communicator[] = {MPI_UNDEFINED, MPI_COMM_TYPE_HW_GUIDED, MPI_COMM_TYPE_HW_UNGUIDED};
    for (int i = 0; i < LENGTH(no_communicator); i++) {
        CHECK_OK(MPI_Comm_split_type(WORLD, no_communicator[i], 0, info, &made));
        CHECK(made == MPI_COMM_NULL);
    }
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    CHECK_OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &made));
    CHECK_EQ(size_of(made), size), use_and_free(&made);
    MPI_Info_free(&info);
}

static void expect_hint(MPI_Comm comm, const char *key, const char *want) {
    MPI_Info used;
    char value[16] = "unset";
    int found;
    MPI_Comm_get_info(comm, &used);
    MPI_Info_get(used, key, sizeof value - 1, value, &found);
    CHECK_STR(value, want);
    MPI_Info_free(&used);
}

static void names_and_hints(void) {
    char name[MPI_MAX_OBJECT_NAME], long_name[2 * MPI_MAX_OBJECT_NAME] = "";
    int length;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Comm_get_name(MPI_COMM_SELF, name, &length);
    CHECK_STR(name, "MPI_COMM_SELF");
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true"), MPI_Info_set(info, "flavour", "true");
    CHECK_OK(MPI_Comm_dup_with_info(WORLD, info, &comm));
    expect_hint(comm, "mpi_assert_no_any_tag", "true"), expect_hint(comm, "flavour", "unset");
    MPI_Info_set(info, "mpi_assert_no_any_tag", "false"), MPI_Comm_set_info(comm, info), MPI_Info_free(&info);
    expect_hint(comm, "mpi_assert_no_any_tag", "false");
    MPI_Comm_get_name(comm, name, &length);
    CHECK_EQ(length, 0);
    MPI_Comm_set_name(comm, memset(long_name, 'x', sizeof long_name - 1));
    MPI_Comm_get_name(comm, name, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && name[length] == 0);
    MPI_Comm_free(&comm);
    CHECK_OK(MPI_Comm_get_parent(&comm));
    CHECK(comm == MPI_COMM_NULL);
}

static void bad_input(void) {
    MPI_Comm made = WORLD;
    int count;
    CHECK_CLASS(MPI_Comm_dup(MPI_COMM_NULL, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_dup(WORLD, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_split_type(WORLD, 12345, 0, MPI_INFO_NULL, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_create(WORLD, MPI_GROUP_NULL, &made), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Comm_create_group(WORLD, everyone, MPI_ANY_TAG, &made), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Comm_remote_size(WORLD, &count), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_merge(WORLD, 0, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_free(&made), MPI_ERR_COMM);
    CHECK(made == WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (size > 1) CHECK_CLASS(MPI_Comm_create(MPI_COMM_SELF, everyone, &made), MPI_ERR_GROUP);
}

static void *construct(void *tag) {
    MPI_Comm own, made;
    CHECK_OK(MPI_Comm_create_group(WORLD, everyone, *(int *)tag, &own));
    for (int round = 0; round < 5; round++) {
        CHECK_OK(MPI_Comm_create_group(WORLD, parity, *(int *)tag, &made)), use_and_free(&made);
        CHECK_OK(MPI_Comm_dup(own, &made)), use_and_free(&made);
        CHECK_OK(MPI_Comm_split(own, rank / 2, 0, &made)), use_and_free(&made);
    }
    use_and_free(&own);
    return NULL;
}

int main(void) {
    int stray, cancelled, tags[] = {0, 1, 2};
    pthread_t threads[LENGTH(tags)];
    MPI_Request wildcard;
    MPI_Status status;
    start_returning(MPI_THREAD_MULTIPLE);
    MPI_Comm_group(WORLD, &everyone);
    /* Nothing that a constructor sends, and nothing on a new communicator, may land here. */
    MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);

    duplicates();
    subsets();
    by_hardware();
    names_and_hints();
    bad_input();
    for (int i = 0; i < LENGTH(tags); i++) pthread_create(&threads[i], NULL, construct, &tags[i]);
    for (int i = 0; i < LENGTH(tags); i++) pthread_join(threads[i], NULL);

    MPI_Cancel(&wildcard), MPI_Wait(&wildcard, &status), MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Group_free(&everyone), MPI_Group_free(&parity);
    return MPI_Finalize();
}
