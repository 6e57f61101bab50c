/* Error codes, strings and handlers. ranks: 1 2 */
#include "ring.h"

static int calls, last_code;
static MPI_Comm last_comm;

static void remember(MPI_Comm *comm, int *code, ...) {
    int ignored;
    calls++;
    last_comm = *comm;
    last_code = *code;
    CHECK_OK(MPI_Comm_size(*comm, &ignored)); /* A handler may call MPI. */
}

static const char *text_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_EQ(length, strlen(text));
    return text;
}

/* Starts a receive on `comm` that will be truncated. */
static MPI_Request too_short(MPI_Comm comm) {
    static int pair[2], one;
    MPI_Request request;
    MPI_Irecv(&one, 1, MPI_INT, rank, 0, comm, &request);
    MPI_Send(pair, 2, MPI_INT, rank, 0, comm);
    return request;
}

static void handlers(void) {
    MPI_Errhandler handler, got, stale;
    MPI_Comm comm, child;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &got);
    CHECK(got == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&got);
    CHECK(got == MPI_ERRHANDLER_NULL);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    stale = handler;
    MPI_Errhandler_free(&handler);
    MPI_Comm_dup(comm, &child);
    MPI_Comm_free(&comm);
    MPI_Comm_get_errhandler(child, &got);
    CHECK(got == stale);
    MPI_Errhandler_free(&got);

    int code = MPI_Send(NULL, 0, MPI_INT, size, 0, child);
    CHECK(calls == 1 && last_comm == child && last_code == code);
    CHECK_OK(MPI_Comm_call_errhandler(child, MPI_ERR_TAG));
    CHECK(calls == 2 && last_code == MPI_ERR_TAG);

    /* A request's error goes to its own communicator, while the others' handlers are fatal. */
    MPI_Request request = too_short(child);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(calls == 3 && last_comm == child);
    MPI_Comm_set_errhandler(child, MPI_ERRORS_RETURN);
    request = too_short(child);
    MPI_Comm_free(&child);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);

    /* An error with no communicator goes to whichever of these two has a handler. */
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Errhandler_free(&stale), MPI_ERR_ARG);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Comm_create_errhandler(NULL, &handler), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRHANDLER_NULL), MPI_ERR_ARG);
}

static void messages(void) {
    int class;
    int first = MPI_Send(NULL, 0, MPI_INT, 4321, 0, MPI_COMM_WORLD);
    int second = MPI_Isend(NULL, 0, MPI_INT, 8765, 0, MPI_COMM_WORLD, &(MPI_Request){0});
    CHECK(strstr(text_of(first), "MPI_Send") && strstr(text_of(first), "4321"));
    CHECK(strstr(text_of(second), "MPI_Isend") && strstr(text_of(second), "8765"));

    /* An old code keeps its class, and takes no other class's message. */
    for (int i = 0; i < 1000; i++) CHECK(MPI_Send(NULL, -1, MPI_INT, 0, 0, MPI_COMM_WORLD) <= MPI_ERR_LASTCODE);
    CHECK_CLASS(first, MPI_ERR_RANK);
    CHECK(strstr(text_of(first), "rank") && !strstr(text_of(first), "count"));
    CHECK(!MPI_Error_class(MPI_SUCCESS, &class) && class == MPI_SUCCESS);
    CHECK_CLASS(MPI_Error_class(-5, &class), MPI_ERR_ARG);
}

static void added_codes(void) {
    int class, code, *last, found;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    CHECK(class > MPI_ERR_LASTCODE && code != class);
    CHECK_CLASS(code, class);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(found && *last >= class);
    CHECK_STR(text_of(code), "");
    MPI_Add_error_string(code, "out of shrimp");
    CHECK_STR(text_of(code), "out of shrimp");

    CHECK_CLASS(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Add_error_code(code, &found), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Remove_error_class(class), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Remove_error_code(code), MPI_ERR_OTHER);
    CHECK_OK(MPI_Remove_error_string(code));
    CHECK_OK(MPI_Remove_error_code(code));
    CHECK_OK(MPI_Remove_error_class(class));
    CHECK_CLASS(MPI_Error_class(code, &found), MPI_ERR_ARG);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    handlers();
    messages();
    added_codes();
    MPI_Finalize();
    return 0;
}
