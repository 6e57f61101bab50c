/* The Wait and Test families, cancelling, freeing, and generalized requests. ranks: 1 2 */
#include <sys/resource.h>

#include "ring.h"

#define SELF MPI_COMM_SELF

static int values[4];

static void send_to_self(int tag) { MPI_Send(&tag, 1, MPI_INT, 0, tag, SELF); }

static void check_empty(const MPI_Status *status) { check_status(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0); }

static void nothing_active(void) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    int flag, index, count, which[2];
    MPI_Recv_init(values, 1, MPI_INT, 0, 0, SELF, &requests[1]);
    for (int i = 0; i < 2; i++) {
        memset(statuses, 1, sizeof statuses);
        MPI_Wait(&requests[i], &statuses[0]);
        MPI_Test(&requests[i], &flag, &statuses[1]);
        CHECK(flag && statuses[0].MPI_ERROR == MPI_SUCCESS);
        check_empty(&statuses[0]);
        check_empty(&statuses[1]);
    }
    memset(statuses, 1, sizeof statuses);
    CHECK(!MPI_Waitany(2, requests, &index, &statuses[0]) && index == MPI_UNDEFINED);
    check_empty(&statuses[0]);
    CHECK(!MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE) && flag && index == MPI_UNDEFINED);
    CHECK(!MPI_Waitsome(2, requests, &count, which, statuses) && count == MPI_UNDEFINED);
    CHECK(!MPI_Testsome(0, NULL, &count, NULL, MPI_STATUSES_IGNORE) && count == MPI_UNDEFINED);
    CHECK(!MPI_Testall(2, requests, &flag, statuses) && flag);
    check_empty(&statuses[1]);
    MPI_Request_free(&requests[1]);
}

static void families(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int flag, index, count, which[4];
    for (int tag = 0; tag < 4; tag++) MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, SELF, &requests[tag]);
    CHECK(!MPI_Testany(4, requests, &index, &flag, statuses) && !flag && index == MPI_UNDEFINED);
    CHECK(!MPI_Testsome(4, requests, &count, which, statuses) && count == 0);
    CHECK(!MPI_Request_get_status(requests[2], &flag, statuses) && !flag);

    /* Asking leaves a request as it is, and so does a Testall that finds another one pending. */
    send_to_self(2);
    do MPI_Request_get_status_any(4, requests, &index, &flag, statuses);
    while (!flag);
    CHECK_EQ(index, 2);
    check_status(statuses, 0, 2, 1);
    CHECK(!MPI_Request_get_status_all(4, requests, &flag, statuses) && !flag);
    CHECK(!MPI_Request_get_status_some(4, requests, &count, which, statuses) && count == 1 && which[0] == 2);
    CHECK(!MPI_Testall(4, requests, &flag, statuses) && !flag && requests[2] != MPI_REQUEST_NULL);
    CHECK(!MPI_Waitany(4, requests, &index, statuses) && index == 2 && requests[2] == MPI_REQUEST_NULL);

    send_to_self(3);
    send_to_self(1);
    do MPI_Request_get_status(requests[1], &flag, MPI_STATUS_IGNORE);
    while (!flag);
    CHECK(!MPI_Waitsome(4, requests, &count, which, statuses) && count == 2 && which[0] == 1 && which[1] == 3);
    check_status(&statuses[1], 0, 3, 1);
    send_to_self(0);
    do MPI_Testall(4, requests, &flag, statuses);
    while (!flag);
    check_status(&statuses[0], 0, 0, 1);
    for (int tag = 0; tag < 4; tag++) CHECK(values[tag] == tag && requests[tag] == MPI_REQUEST_NULL);
}

static void cancelling(void) {
    MPI_Request request;
    MPI_Status status;
    int cancelled, flag;
    MPI_Recv_init(values, 1, MPI_INT, MPI_ANY_SOURCE, 7, SELF, &request);
    for (int arrives = 0; arrives < 2; arrives++) {
        MPI_Start(&request);
        if (arrives) MPI_Ssend(&arrives, 1, MPI_INT, 0, 7, SELF);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK_EQ(cancelled, !arrives);
    }
    MPI_Request_free(&request);

    /* A send to oneself is cancelled at once, whether or not a probe has seen it. */
    for (int probed = 0; probed < 2; probed++) {
        MPI_Issend(values, 1, MPI_INT, 0, 7, SELF, &request);
        if (probed) MPI_Probe(0, 7, SELF, &status);
        MPI_Cancel(&request);
        CHECK(!MPI_Request_get_status(request, &flag, &status) && flag);
        CHECK(!MPI_Test_cancelled(&status, &cancelled) && cancelled);
        MPI_Request_free(&request);
        CHECK(!MPI_Iprobe(0, 7, SELF, &flag, &status) && !flag);
    }

    /* A send to another rank is withdrawn from it. */
    MPI_Issend(values, 1, MPI_INT, right, 7, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(!MPI_Test_cancelled(&status, &cancelled) && cancelled);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!MPI_Iprobe(left, 7, MPI_COMM_WORLD, &flag, &status) && !flag);
}

/* A send whose request is freed still arrives, and a synchronous one waits for its receive. */
static void freeing(void) {
    enum { COUNT = 200000 };
    int *message = new_message(COUNT), *room = new_room(COUNT), flag;
    MPI_Request request;
    MPI_Issend(message, 1, MPI_INT, right, 1, MPI_COMM_WORLD, &request);
    for (int i = 0; i < 10; i++) CHECK(!MPI_Test(&request, &flag, MPI_STATUS_IGNORE) && !flag);
    MPI_Request_free(&request);
    MPI_Isend(message, COUNT, MPI_INT, right, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Recv(room, COUNT, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_room(room, COUNT);
    MPI_Recv(room, 1, MPI_INT, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    free(message);
    free(room);
}

typedef struct {
    int queries, frees, cancels, was_complete, code;
} Log;

static int on_query(void *state, MPI_Status *status) {
    Log *log = state;
    log->queries++;
    status->MPI_SOURCE = 8;
    status->MPI_TAG = 9;
    MPI_Status_set_cancelled(status, 0);
    MPI_Status_set_elements(status, MPI_INT, 3);
    return log->code;
}

static int on_free(void *state) { return ((Log *)state)->frees++, MPI_SUCCESS; }

static int on_cancel(void *state, int complete) {
    ((Log *)state)->was_complete = complete;
    return ((Log *)state)->cancels++, MPI_SUCCESS;
}

static void generalized(void) {
    Log log = {0};
    MPI_Request request, copy;
    MPI_Status status;
    int flag;
    MPI_Grequest_start(on_query, on_free, on_cancel, &log, &request);
    CHECK(!MPI_Test(&request, &flag, &status) && !flag && !log.queries);
    CHECK(!MPI_Cancel(&request) && log.cancels == 1 && !log.was_complete);
    MPI_Grequest_complete(request);
    CHECK(!MPI_Cancel(&request) && log.cancels == 2 && log.was_complete);
    CHECK(!MPI_Request_get_status(request, &flag, &status) && flag && log.queries == 1 && !log.frees);
    CHECK(!MPI_Wait(&request, &status) && log.queries == 2 && log.frees == 1 && request == MPI_REQUEST_NULL);
    check_status(&status, 8, 9, 3);

    /* Freed first, it lasts until it is completed. */
    MPI_Grequest_start(on_query, on_free, on_cancel, &log, &request);
    copy = request;
    CHECK(!MPI_Request_free(&request) && log.frees == 1);
    CHECK(!MPI_Grequest_complete(copy) && log.frees == 2);

    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    log.code = MPI_ERR_IO;
    MPI_Grequest_start(on_query, on_free, on_cancel, &log, &request);
    MPI_Grequest_complete(request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_ERR_IO && log.frees == 3);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_ARE_FATAL);
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* A million requests, of each kind in turn, leave nothing behind. */
static void no_leak(void) {
    MPI_Request requests[2];
    Log log = {0};
    long before = peak_kib();
    for (int round = 0; round < 200000; round++) {
        MPI_Irecv(values, 1, MPI_INT, 0, 0, SELF, &requests[0]);
        MPI_Issend(&round, 1, MPI_INT, 0, 0, SELF, &requests[1]);
        if (round % 2) MPI_Request_free(&requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Irecv(values, 1, MPI_INT, 0, 0, SELF, &requests[0]);
        MPI_Cancel(&requests[0]);
        MPI_Grequest_start(on_query, on_free, on_cancel, &log, &requests[1]);
        MPI_Grequest_complete(requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Send_init(values, 1, MPI_INT, 0, 0, SELF, &requests[0]);
        MPI_Request_free(&requests[0]);
    }
    CHECK(peak_kib() - before < 2048);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    nothing_active();
    families();
    cancelling();
    generalized();
    if (size == 1) no_leak();
    freeing();
    MPI_Finalize();
    return 0;
}
