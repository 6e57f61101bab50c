/* Sessions: alone, side by side, beside the world, and again after the last has ended. ranks: 1 3 */
#include "check.h"

static MPI_Session begin(void) {
    MPI_Session session;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    return session;
}

/* Adds up the ranks of a process set, and returns its size. */
static int use(MPI_Session session, const char *pset) {
    MPI_Group group;
    MPI_Comm comm;
    int rank, size, sum;
    CHECK_OK(MPI_Group_from_session_pset(session, pset, &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    CHECK_OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(sum, size * (size - 1) / 2);
    CHECK_CLASS(MPI_Send(&sum, 1, MPI_INT, size, 0, comm), MPI_ERR_RANK);
    MPI_Group_free(&group);
    CHECK_OK(MPI_Comm_disconnect(&comm));
    return size;
}

static void process_sets(MPI_Session session) {
    char name[MPI_MAX_PSET_NAME_LEN], value[20];
    int count, length, found;
    MPI_Info info;
    MPI_Group group;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK(count >= 2);
    for (int i = 0; i < count; i++) {
        length = 0;
        CHECK_OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &length, NULL));
        CHECK_OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &length, name));
        CHECK_EQ(length, strlen(name) + 1);
        CHECK_OK(MPI_Session_get_pset_info(session, name, &info));
        MPI_Info_get_string(info, "mpi_size", &(int){sizeof value}, value, &found);
        CHECK(found && atoi(value) == use(session, name));
        MPI_Info_free(&info);
    }
    CHECK_CLASS(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, count, &length, name), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_from_session_pset(session, "mpi://NOBODY", &group), MPI_ERR_ARG);
}

int main(void) {
    MPI_Session first, second;
    MPI_Info info;
    int flag, size;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK_CLASS(MPI_Session_init(info, MPI_ERRORS_RETURN, &first), MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);

    first = begin(), second = begin();
    CHECK(!MPI_Initialized(&flag) && !flag);
    process_sets(first);
    CHECK_OK(MPI_Session_finalize(&first));
    CHECK(first == MPI_SESSION_NULL);
    CHECK_EQ(use(second, "mpi://SELF"), 1);
    CHECK_OK(MPI_Session_finalize(&second));

    first = begin();
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQ(use(first, "mpi://WORLD"), size);
    MPI_Finalize();
    CHECK_EQ(use(first, "mpi://WORLD"), size);
    CHECK_OK(MPI_Session_finalize(&first));

    first = begin();
    CHECK_EQ(use(first, "mpi://WORLD"), size);
    CHECK_OK(MPI_Session_finalize(&first));
    return 0;
}
