/* Partitioned messages round a ring, cut differently at their two ends. ranks: 1 3 */
#include "ring.h"

#define WORLD MPI_COMM_WORLD

static void exchange(int count, int sent_parts, int received_parts) {
    int *message = new_message(count), *room = new_room(count), has_arrived, plain = -1;
    MPI_Request send, receive;
    MPI_Status status;
    CHECK_OK(MPI_Psend_init(message, sent_parts, count / sent_parts, MPI_INT, right, 5, WORLD, MPI_INFO_NULL, &send));
    CHECK_OK(MPI_Precv_init(room, received_parts, count / received_parts, MPI_INT, left, 5, WORLD, MPI_INFO_NULL, &receive));
    CHECK_CLASS(MPI_Pready(0, send), MPI_ERR_REQUEST);
    for (int round = 0; round < 3; round++) {
        CHECK_OK(MPI_Startall(2, (MPI_Request[]){receive, send}));
        CHECK_CLASS(MPI_Pready(sent_parts, send), MPI_ERR_ARG);
        CHECK_CLASS(MPI_Pready(0, receive), MPI_ERR_REQUEST);
        for (int part = sent_parts - 1; part > 0; part--) CHECK_OK(MPI_Pready(part, send));
        if (sent_parts > 1 && received_parts > 1) {
            /* The end arrives while the start is held back. */
            do CHECK_OK(MPI_Parrived(receive, received_parts - 1, &has_arrived));
            while (!has_arrived);
            CHECK_EQ(room[count - 1], item(left, count - 1));
            CHECK_CLASS(MPI_Pready(1, send), MPI_ERR_REQUEST);
        }
        CHECK(!MPI_Parrived(receive, 0, &has_arrived) && !has_arrived);
        /* No part matches a plain receive. */
        MPI_Sendrecv(&rank, 1, MPI_INT, right, 5, &plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_EQ(plain, left);
        MPI_Barrier(WORLD);
        CHECK_OK(MPI_Pready_list(1, (int[]){0}, send));
        CHECK_OK(MPI_Wait(&receive, &status));
        check_status(&status, left, 5, count);
        check_room(room, count);
        CHECK_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    free(message), free(room);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    join_ring();
    exchange(0, 3, 1);
    exchange(12, 1, 4);
    exchange(12, 4, 1);
    exchange(35, 7, 5);
    exchange(120000, 3, 8);
    MPI_Finalize();
    return 0;
}
