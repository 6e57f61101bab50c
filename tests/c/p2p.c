/* Every way to send and to receive, at sizes on both sides of the protocols' switch points. */
#include "ring.h"

typedef int Send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Post(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
static Send *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
static Post *const immediate[] = {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend};
static Post *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init};

static void modes(const int *message, int *room, int count) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init(room, count + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[0]);
    for (int way = 0; way < 12; way++) {
        int mode = way % 4;
        requests[1] = MPI_REQUEST_NULL;
        MPI_Start(&requests[0]);
        MPI_Barrier(MPI_COMM_WORLD); /* A ready send needs the receive to be posted. */
        if (way < 4) blocking[mode](message, count, MPI_INT, right, way, MPI_COMM_WORLD);
        else (way < 8 ? immediate : persistent)[mode](message, count, MPI_INT, right, way, MPI_COMM_WORLD, &requests[1]);
        if (way >= 8) MPI_Start(&requests[1]);
        MPI_Waitall(2, requests, statuses);
        check_status(&statuses[0], left, way, count);
        check_room(room, count);
        if (way >= 8) MPI_Request_free(&requests[1]);
        CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    }
    MPI_Request_free(&requests[0]);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void exchanges(const int *message, int *room, int count) {
    MPI_Request request;
    MPI_Status status;
    for (int way = 0; way < 5; way++) {
        request = MPI_REQUEST_NULL;
        if (way >= 3) memcpy(room, message, count * sizeof *room);
        if (way == 0) MPI_Sendrecv(message, count, MPI_INT, right, 1, room, count, MPI_INT, left, 1, MPI_COMM_WORLD, &status);
        if (way == 1) MPI_Sendrecv_c(message, count, MPI_INT, right, 1, room, count, MPI_INT, left, 1, MPI_COMM_WORLD, &status);
        if (way == 2) MPI_Isendrecv(message, count, MPI_INT, right, 1, room, count, MPI_INT, left, 1, MPI_COMM_WORLD, &request);
        if (way == 3) MPI_Sendrecv_replace(room, count, MPI_INT, right, 1, left, 1, MPI_COMM_WORLD, &status);
        if (way == 4) MPI_Isendrecv_replace(room, count, MPI_INT, right, 1, left, 1, MPI_COMM_WORLD, &request);
        if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);
        check_status(&status, left, 1, count);
        check_room(room, count);
    }
}

static void probes(const int *message, int *room, int count) {
    MPI_Request sends[3], request;
    MPI_Message first, second;
    MPI_Status status;
    int found;
    for (int tag = 0; tag < 3; tag++) MPI_Isend(message, count, MPI_INT, right, tag, MPI_COMM_WORLD, &sends[tag]);

    /* A matched probe hides its message from later probes and receives; a plain one does not. */
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    check_status(&status, left, 0, count);
    MPI_Mprobe(left, MPI_ANY_TAG, MPI_COMM_WORLD, &first, &status);
    check_status(&status, left, 0, count);
    do MPI_Improbe(left, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &second, &status);
    while (!found);
    check_status(&status, left, 1, count);
    do MPI_Iprobe(left, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
    while (!found);
    check_status(&status, left, 2, count);
    MPI_Iprobe(left, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);

    status.MPI_ERROR = 77;
    MPI_Recv(room, count, MPI_INT, left, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK_EQ(status.MPI_ERROR, 77);
    check_status(&status, left, 2, count);
    check_room(room, count);
    MPI_Imrecv(room, count, MPI_INT, &second, &request);
    MPI_Wait(&request, &status);
    check_status(&status, left, 1, count);
    check_room(room, count);
    MPI_Mrecv(room, count, MPI_INT, &first, &status);
    check_status(&status, left, 0, count);
    check_room(room, count);
    CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void no_process(void) {
    MPI_Request request;
    MPI_Message message;
    MPI_Status statuses[8];
    int value = 5, found;
    for (int mode = 0; mode < 4; mode++) {
        blocking[mode](&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
        immediate[mode](&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    /* No items need no type. */
    MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 3, MPI_COMM_WORLD, &statuses[0]);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, &statuses[1]);
    MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 3, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, &statuses[2]);
    MPI_Request_free(&request);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 3, MPI_PROC_NULL, 3, MPI_COMM_WORLD, &statuses[3]);
    MPI_Iprobe(MPI_PROC_NULL, 3, MPI_COMM_WORLD, &found, &statuses[4]);
    MPI_Mprobe(MPI_PROC_NULL, 3, MPI_COMM_WORLD, &message, &statuses[5]);
    CHECK(found && message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[6]);
    CHECK(message == MPI_MESSAGE_NULL);
    MPI_Isendrecv(&rank, 1, MPI_INT, MPI_PROC_NULL, 3, &value, 1, MPI_INT, MPI_PROC_NULL, 3, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, &statuses[7]);
    for (int i = 0; i < LENGTH(statuses); i++) check_status(&statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_EQ(value, 5);
}

/* Every other int is replaced, through a datatype that is freed while in use. */
static void strided(int count) {
    int *both = new_room(2 * count), items;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < count; i++) both[2 * i] = item(rank, i);
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Isendrecv_replace(both, 1, type, right, 0, left, 0, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    MPI_Wait(&request, &status);
    for (int i = 0; i < count; i++) CHECK(both[2 * i] == item(left, i) && both[2 * i + 1] == -1);
    MPI_Get_count(&status, MPI_DOUBLE, &items);
    CHECK_EQ(items, count % 2 ? MPI_UNDEFINED : count / 2);
    free(both);
}

int main(void) {
    static const int counts[] = {0, 1, 300, 70001};
    MPI_Init(NULL, NULL);
    join_ring();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int c = 0; c < LENGTH(counts); c++) {
        int count = counts[c], *message = new_message(count), *room = new_room(count);
        modes(message, room, count);
        exchanges(message, room, count);
        probes(message, room, count);
        strided(count);
        MPI_Barrier(MPI_COMM_WORLD);
        free(message);
        free(room);
    }
    no_process();
    MPI_Finalize();
    return 0;
}
