/* Bad arguments give the standard's class, write nothing, and leave the library usable. ranks: 1 3 */
#include "ring.h"

#define WORLD MPI_COMM_WORLD

/* Every function that takes these arguments refuses them with `class`. */
static void refused(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, int class) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    int fine = 0;
    CHECK_CLASS(MPI_Send(buffer, count, type, peer, tag, comm), class);
    CHECK_CLASS(MPI_Ssend_c(buffer, count, type, peer, tag, comm), class);
    CHECK_CLASS(MPI_Bsend(buffer, count, type, peer, tag, comm), class);
    CHECK_CLASS(MPI_Isend(buffer, count, type, peer, tag, comm, &request), class);
    CHECK_CLASS(MPI_Send_init(buffer, count, type, peer, tag, comm, &request), class);
    CHECK_CLASS(MPI_Recv(buffer, count, type, peer, tag, comm, &status), class);
    CHECK_CLASS(MPI_Irecv(buffer, count, type, peer, tag, comm, &request), class);
    CHECK_CLASS(MPI_Recv_init(buffer, count, type, peer, tag, comm, &request), class);
    CHECK_CLASS(MPI_Sendrecv_replace(buffer, count, type, peer, tag, peer, tag, comm, &status), class);
    /* The good half of an exchange must not be left behind. */
    CHECK_CLASS(MPI_Sendrecv(&fine, 1, MPI_INT, rank, 0, buffer, count, type, peer, tag, comm, &status), class);
    CHECK_CLASS(MPI_Isendrecv(buffer, count, type, peer, tag, &fine, 1, MPI_INT, rank, 0, comm, &request), class);
    CHECK(request == MPI_REQUEST_NULL);
}

static void arguments(void) {
    int value = 0, found;
    MPI_Datatype loose, freed_type;
    MPI_Comm comm, freed_comm;
    MPI_Type_contiguous(2, MPI_INT, &loose);
    MPI_Comm_dup(WORLD, &comm);
    freed_comm = comm;
    MPI_Comm_free(&comm);

    refused(&value, -1, MPI_INT, 0, 0, WORLD, MPI_ERR_COUNT);
    refused(NULL, 1, MPI_INT, 0, 0, WORLD, MPI_ERR_BUFFER);
    refused(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD, MPI_ERR_BUFFER);
    refused(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD, MPI_ERR_TYPE);
    refused(&value, 1, (MPI_Datatype)WORLD, 0, 0, WORLD, MPI_ERR_TYPE);
    refused(&value, 1, loose, 0, 0, WORLD, MPI_ERR_TYPE);
    freed_type = loose;
    MPI_Type_commit(&loose);
    MPI_Type_free(&loose);
    refused(&value, 1, freed_type, 0, 0, WORLD, MPI_ERR_TYPE);
    refused(&value, 1, MPI_INT, size, 0, WORLD, MPI_ERR_RANK);
    refused(&value, 1, MPI_INT, MPI_ROOT, 0, WORLD, MPI_ERR_RANK);
    refused(&value, 1, MPI_INT, 0, -9, WORLD, MPI_ERR_TAG);
    refused(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL, MPI_ERR_COMM);
    refused(&value, 1, MPI_INT, 0, 0, freed_comm, MPI_ERR_COMM);
    refused(&value, 1, MPI_INT, 0, 0, (MPI_Comm)0, MPI_ERR_COMM);
    refused(&value, 1, MPI_INT, 0, 0, (MPI_Comm)0x12345678, MPI_ERR_COMM);

    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Send_c(&value, (MPI_Count)1 << 62, MPI_DOUBLE, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Isend(&value, 1, MPI_INT, rank, 0, WORLD, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Irecv(&value, 1, MPI_INT, rank, 0, WORLD, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Probe(size, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Iprobe(0, -9, WORLD, &found, MPI_STATUS_IGNORE), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &found), MPI_ERR_ARG);
    MPI_Iprobe(rank, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Barrier(WORLD);
}

static void handles(void) {
    MPI_Request request, stale, none = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    int value, flag;
    MPI_Irecv(&value, 1, MPI_INT, rank, 0, WORLD, &request);
    stale = request;
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Recv_init(&value, 1, MPI_INT, rank, 0, WORLD, &request);
    CHECK_CLASS(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Testany(1, &stale, &value, &flag, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Waitall(1, &stale, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(&stale), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(&none), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Cancel(&none), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Waitall(-1, &none, MPI_STATUSES_IGNORE), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Wait(NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPI_Start(&request);
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
}

static void truncation(int count) {
    int *message = new_message(count), *room = new_room(count), *whole = new_room(count), done, which[3];
    MPI_Request requests[3];
    MPI_Message matched;
    MPI_Status statuses[3];
    for (int way = 0; way < 5; way++) {
        requests[1] = requests[2] = MPI_REQUEST_NULL;
        if (way >= 2) MPI_Irecv(room, count - 1, MPI_INT, left, way, WORLD, &requests[1]);
        MPI_Isend(message, count, MPI_INT, right, way, WORLD, &requests[0]);
        if (way == 0) CHECK_CLASS(MPI_Recv(room, count - 1, MPI_INT, left, way, WORLD, &statuses[1]), MPI_ERR_TRUNCATE);
        if (way == 1) {
            MPI_Mprobe(left, way, WORLD, &matched, MPI_STATUS_IGNORE);
            CHECK_CLASS(MPI_Mrecv(room, count - 1, MPI_INT, &matched, &statuses[1]), MPI_ERR_TRUNCATE);
        }
        if (way == 2) CHECK_CLASS(MPI_Wait(&requests[1], &statuses[1]), MPI_ERR_TRUNCATE);
        if (way == 3) {
            CHECK_EQ(MPI_Waitsome(1, &requests[1], &done, which, &statuses[1]), MPI_ERR_IN_STATUS);
            CHECK_EQ(done, 1);
        }
        if (way == 4) {
            CHECK_EQ(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
            CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS);
        }
        if (way >= 3) CHECK_CLASS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
        CHECK(statuses[1].MPI_SOURCE == left && statuses[1].MPI_TAG == way && requests[1] == MPI_REQUEST_NULL);
        CHECK(room[count - 1] == -1 && room[count] == -1);
        CHECK_OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_Sendrecv(message, count, MPI_INT, right, 9, whole, count, MPI_INT, left, 9, WORLD, MPI_STATUS_IGNORE));
    check_room(whole, count);
    free(message);
    free(room);
    free(whole);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    arguments();
    handles();
    truncation(1);
    truncation(500);
    truncation(300000);
    MPI_Finalize();
    return 0;
}
