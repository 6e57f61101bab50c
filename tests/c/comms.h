/* What the tests of communicators and topologies share. */
#ifndef COMMS_H
#define COMMS_H

#include "ring.h"

/* Starts MPI with errors returned. */
static inline void start_returning(int level) {
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    join_ring();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

static inline int rank_in(MPI_Comm comm) {
    int answer;
    CHECK_OK(MPI_Comm_rank(comm, &answer));
    return answer;
}

static inline int size_of(MPI_Comm comm) {
    int answer;
    CHECK_OK(MPI_Comm_size(comm, &answer));
    return answer;
}

static inline int likeness(MPI_Comm a, MPI_Comm b) {
    int answer;
    CHECK_OK(MPI_Comm_compare(a, b, &answer));
    return answer;
}

/* Each rank of `comm` reaches the process that its group says, and wildcards catch nothing else. Frees it. */
static inline void use_and_free(MPI_Comm *comm) {
    int inter, peers, got, want;
    MPI_Group group, world;
    MPI_Status status;
    CHECK_OK(MPI_Comm_test_inter(*comm, &inter));
    CHECK_OK(inter ? MPI_Comm_remote_group(*comm, &group) : MPI_Comm_group(*comm, &group));
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &peers);
    MPI_Request *sends = malloc(peers * sizeof *sends);
    for (int to = 0; to < peers; to++) CHECK_OK(MPI_Isend(&rank, 1, MPI_INT, to, 77, *comm, &sends[to]));
    for (int i = 0; i < peers; i++) {
        CHECK_OK(MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, *comm, &status));
        MPI_Group_translate_ranks(group, 1, &status.MPI_SOURCE, world, &want);
        CHECK(got == want && status.MPI_TAG == 77);
    }
    for (int to = 0; to < peers; to++) CHECK_OK(MPI_Wait(&sends[to], MPI_STATUS_IGNORE));
    free(sends), MPI_Group_free(&group), MPI_Group_free(&world);
    CHECK_OK(MPI_Comm_free(comm));
    CHECK(*comm == MPI_COMM_NULL);
}

#endif
