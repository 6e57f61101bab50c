// Callbacks and attributes by way of MPICH's own libmpicxx and libmpifort. It is built with MPICH's
// header, and calls the Fortran routines as a Fortran compiler would.
#include "check.h"

extern "C" {
void mpi_comm_create_keyval_(void (*)(int *, int *, MPI_Aint *, MPI_Aint *, MPI_Aint *, int *, int *),
                             void (*)(int *, int *, MPI_Aint *, MPI_Aint *, int *), int *, MPI_Aint *, int *);
void mpi_comm_set_attr_(int *, int *, MPI_Aint *, int *);
void mpi_comm_get_attr_(int *, int *, MPI_Aint *, int *, int *);
void mpi_win_get_attr_(int *, int *, MPI_Aint *, int *, int *);
void mpi_op_create_(void (*)(int *, int *, int *, int *), int *, int *, int *);
void mpi_grequest_start_(void (*)(MPI_Aint *, int *, int *), void (*)(MPI_Aint *, int *),
                         void (*)(MPI_Aint *, int *, int *), MPI_Aint *, int *, int *);
}

static int calls, ierror, flag, yes = 1;

static void add_code(MPI::Comm &, int *code, ...) { calls += *code; }

static void in_cxx() {
    MPI::Op op;
    op.Init([](const void *in, void *inout, int, const MPI::Datatype &) { *(int *)inout += 10 * *(const int *)in; }, false);
    int mine = MPI::COMM_WORLD.Get_rank() + 1, both;
    MPI::COMM_WORLD.Allreduce(&mine, &both, 1, MPI::INT, op);
    op.Free();
    CHECK_EQ(both, 12);

    int key = MPI::Comm::Create_keyval(
        [](const MPI::Comm &, int, void *, void *value, void *copy, bool &keep) { return *(char **)copy = (char *)value + 1, keep = true, 0; },
        [](MPI::Comm &, int, void *, void *) { return calls++, 0; }, nullptr);
    char text[] = "ab", *found;
    MPI::COMM_WORLD.Set_attr(key, text);
    MPI::Intracomm twin = MPI::COMM_WORLD.Dup();
    CHECK(twin.Get_attr(key, &found) && found == text + 1);
    MPI::Errhandler handler = MPI::Comm::Create_errhandler(add_code);
    twin.Set_errhandler(handler);
    handler.Free();
    twin.Call_errhandler(MPI_ERR_RANK);
    twin.Free();
    CHECK_EQ(calls, MPI_ERR_RANK + 1);
    MPI::COMM_WORLD.Delete_attr(key);
}

static void in_fortran() {
    int world = MPI_COMM_WORLD, twin, key, op, request, window, pair[] = {3, 4};
    MPI_Aint value = 1L << 40, state = 5;
    calls = 0;
    mpi_comm_create_keyval_(
        [](int *, int *, MPI_Aint *state, MPI_Aint *in, MPI_Aint *out, int *keep, int *code) { *out = *in + *state, *keep = 1, *code = 0; },
        [](int *, int *, MPI_Aint *, MPI_Aint *, int *code) { calls++, *code = 0; }, &key, &state, &ierror);
    mpi_comm_set_attr_(&world, &key, &value, &ierror);
    MPI_Comm_dup(world, &twin);
    mpi_comm_get_attr_(&twin, &key, &value, &flag, &ierror);
    MPI_Comm_free(&twin);
    CHECK(flag && value == (1L << 40) + 5 && calls == 1);
    MPI_Comm_delete_attr(world, key);

    mpi_comm_get_attr_(&world, &(key = MPI_TAG_UB + 1), &value, &flag, &ierror);
    CHECK(flag && value == 0x7fffffff);
    MPI_Win_create(pair, sizeof pair, 1, MPI_INFO_NULL, world, &window);
    mpi_win_get_attr_(&window, &(key = MPI_WIN_SIZE + 1), &value, &flag, &ierror);
    CHECK(flag && value == sizeof pair);
    MPI_Win_free(&window);

    mpi_op_create_([](int *in, int *inout, int *, int *) { *inout *= *in; }, &yes, &op, &ierror);
    MPI_Reduce_local(pair, pair + 1, 1, MPI_INT, op);
    MPI_Op_free(&op);
    CHECK_EQ(pair[1], 12);

    MPI_Status status;
    mpi_grequest_start_([](MPI_Aint *state, int *status, int *code) { ((MPI_Status *)status)->MPI_TAG = *state, *code = 0; },
                        [](MPI_Aint *state, int *code) { *state = 0, *code = 0; },
                        [](MPI_Aint *state, int *complete, int *code) { *state += 1 + *complete, *code = 0; }, &state, &request, &ierror);
    CHECK_OK(MPI_Cancel(&request));
    CHECK(!MPIX_Request_is_complete(request));
    MPI_Grequest_complete(request);
    CHECK(MPIX_Request_is_complete(request));
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK(status.MPI_TAG == 6 && state == 0);
}

int main() {
    MPI_Init(nullptr, nullptr);
    in_cxx();
    in_fortran();
    CHECK(!MPIX_Query_cuda_support());
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 3; i++) CHECK_CLASS(MPIX_Comm_revoke(MPI_COMM_WORLD), MPI_ERR_UNSUPPORTED_OPERATION);
    return MPI_Finalize();
}
