/* Buffered sends and the buffers that are attached for them. ranks: 1 3 */
#include "ring.h"

enum { COUNT = 100000, ONE = COUNT * sizeof(int) + MPI_BSEND_OVERHEAD };

static int *message, *room;

static void receive(int times, MPI_Comm comm) {
    while (times--) {
        MPI_Recv(room, COUNT, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE);
        check_room(room, COUNT);
    }
}

/* Sends from a copy that is wiped at once. */
static int send(MPI_Comm comm) {
    memcpy(room, message, COUNT * sizeof *room);
    int code = MPI_Bsend(room, COUNT, MPI_INT, right, 0, comm);
    memset(room, 0xff, COUNT * sizeof *room);
    return code;
}

static void process_buffer(void) {
    char *space = malloc(2 * ONE + 1);
    void *detached;
    int bytes;
    CHECK_CLASS(send(MPI_COMM_WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Buffer_attach(space, -1), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Buffer_attach(NULL, 10), MPI_ERR_BUFFER);
    CHECK_OK(MPI_Buffer_attach(space, 100));
    CHECK_CLASS(send(MPI_COMM_WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Buffer_attach(space, 100), MPI_ERR_BUFFER);
    CHECK_OK(MPI_Buffer_detach(&detached, &bytes));

    /* Room for two messages serves any number of them, two at a time. */
    space[2 * ONE] = 'g';
    CHECK_OK(MPI_Buffer_attach(space, 2 * ONE));
    for (int round = 0; round < 5; round++) {
        CHECK_OK(send(MPI_COMM_WORLD));
        CHECK_OK(send(MPI_COMM_WORLD));
        receive(2, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK_OK(MPI_Buffer_detach(&detached, &bytes));
    CHECK(detached == space && bytes == 2 * ONE && space[2 * ONE] == 'g');
    free(space);
}

static void communicator_buffer(void) {
    MPI_Comm comm;
    MPI_Request flush;
    MPI_Count bytes;
    void *detached;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK_OK(MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0));
    CHECK_CLASS(send(MPI_COMM_WORLD), MPI_ERR_BUFFER);
    for (int i = 0; i < 5; i++) CHECK_OK(send(comm));
    CHECK_OK(MPI_Comm_iflush_buffer(comm, &flush));
    receive(5, comm);
    CHECK_OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Comm_flush_buffer(comm));
    CHECK_OK(MPI_Comm_detach_buffer_c(comm, &detached, &bytes));
    CHECK(detached == MPI_BUFFER_AUTOMATIC);
    CHECK_CLASS(send(comm), MPI_ERR_BUFFER);
    MPI_Comm_free(&comm);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    message = new_message(COUNT);
    room = new_room(COUNT);
    process_buffer();
    communicator_buffer();

    /* MPI_Finalize delivers what is still in the buffer. */
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (rank == 0) send(MPI_COMM_WORLD);
    if (left == 0) receive(1, MPI_COMM_WORLD);
    MPI_Finalize();
    free(message);
    free(room);
    return 0;
}
