/* The limits of docs/limits.md that one rank can reach, and a million datatypes that leave nothing
 * behind. With an argument it also uses up the handles for requests, which takes 2 GiB. */
#include <limits.h>

#include "comms.h"
#include "heap.h"

static void tags(void) {
    int *most, found, got = 0;
    CHECK_OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &most, &found));
    CHECK(found && *most == INT_MAX);
    CHECK_OK(MPI_Sendrecv(most, 1, MPI_INT, 0, *most, &got, 1, MPI_INT, 0, *most, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(got, INT_MAX);
    CHECK_CLASS(MPI_Send(most, 1, MPI_INT, 0, INT_MIN, MPI_COMM_WORLD), MPI_ERR_TAG);
}

static void nesting(void) {
    MPI_Datatype type = MPI_INT, deeper;
    for (int depth = 0; depth < 1024; depth++) {
        CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){8, 0}, (MPI_Datatype[]){type, MPI_CHAR}, &deeper));
        if (depth) MPI_Type_free(&type);
        type = deeper;
    }
    CHECK_CLASS(MPI_Type_contiguous(1, type, &deeper), MPI_ERR_TYPE);
    CHECK_OK(MPI_Type_free(&type));
}

static void make_and_free_datatypes(int times) {
    for (int i = 0; i < times; i += 2) {
        MPI_Datatype inner, outer;
        MPI_Type_vector(3, 1, 2 + i % 5, MPI_INT, &inner);
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){8, 0}, (MPI_Datatype[]){inner, MPI_CHAR}, &outer);
        MPI_Type_free(&inner);
        CHECK_OK(MPI_Type_commit(&outer));
        MPI_Type_free(&outer);
    }
}

static void requests(void) {
    int count = 0, found, code;
    MPI_Request request, last = MPI_REQUEST_NULL;
    while (!(code = MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request))) count++, last = request;
    CHECK_CLASS(code, MPI_ERR_NO_MEM);
    CHECK_EQ(count, 8379392);
    /* A send that is refused is taken back. */
    CHECK_CLASS(MPI_Issend(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, &request), MPI_ERR_NO_MEM);
    for (int i = 0; i < 3; i++) MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    CHECK_OK(MPI_Cancel(&last)), CHECK_OK(MPI_Wait(&last, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request));
}

int main(int argc, char **argv) {
    (void)argv;
    start_returning(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    tags();
    nesting();
    make_and_free_datatypes(100);
    long before = heap();
    make_and_free_datatypes(1000000);
    if (heap() - before > 8000) FAIL("the heap grew by %ld bytes", heap() - before);
    if (argc > 1) requests();
    return MPI_Finalize();
}
