/* MPI_THREAD_MULTIPLE: threads that share a communicator and block at once. ranks: 1 2 3 */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "ring.h"

enum { THREADS = 4, ROUNDS = 100, WINDOW = 8, SHARED_TAG = 99 };

static atomic_int taken[THREADS * ROUNDS];

/* Each thread has a tag of its own, and all take messages of one more tag by matched probes. */
static void *work(void *argument) {
    int thread = (int)(intptr_t)argument, is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 25 ? round : 30000, *message = new_message(count), *rooms[WINDOW];
        MPI_Request requests[2 * WINDOW];
        for (int i = 0; i < WINDOW; i++) {
            rooms[i] = new_room(count);
            MPI_Irecv(rooms[i], count, MPI_INT, left, thread, MPI_COMM_WORLD, &requests[2 * i]);
            MPI_Isend(message, count, MPI_INT, right, thread, MPI_COMM_WORLD, &requests[2 * i + 1]);
        }
        for (int i = 0, index; round % 2 && i < 2 * WINDOW; i++) MPI_Waitany(2 * WINDOW, requests, &index, MPI_STATUS_IGNORE);
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < WINDOW; i++) check_room(rooms[i], count), free(rooms[i]);
        free(message);

        int serial = thread * ROUNDS + round;
        MPI_Message matched;
        MPI_Bsend(&serial, 1, MPI_INT, right, SHARED_TAG, MPI_COMM_WORLD);
        MPI_Mprobe(MPI_ANY_SOURCE, SHARED_TAG, MPI_COMM_WORLD, &matched, MPI_STATUS_IGNORE);
        MPI_Mrecv(&serial, 1, MPI_INT, &matched, MPI_STATUS_IGNORE);
        taken[serial]++;
    }
    return NULL;
}

static int on_query(void *state, MPI_Status *status) { return (void)state, MPI_Status_set_cancelled(status, 0); }
static int on_free(void *state) { return (void)state, MPI_SUCCESS; }
static int on_cancel(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

/* Ends the main thread's three waits, each after it has had time to fall asleep. */
static void *release(void *argument) {
    MPI_Request *requests = argument;
    usleep(50000);
    MPI_Grequest_complete(requests[0]);
    usleep(50000);
    MPI_Cancel(&requests[1]);
    usleep(50000);
    MPI_Ssend(&rank, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    return NULL;
}

static void waking(void) {
    MPI_Request requests[2], copies[2];
    MPI_Status status;
    pthread_t thread;
    int value, cancelled;
    MPI_Grequest_start(on_query, on_free, on_cancel, NULL, &requests[0]);
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
    memcpy(copies, requests, sizeof copies);
    pthread_create(&thread, NULL, release, copies);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], &status);
    CHECK(!MPI_Test_cancelled(&status, &cancelled) && cancelled);
    MPI_Recv(&value, 1, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK_EQ(value, rank);
    pthread_join(thread, NULL);
}

int main(void) {
    pthread_t threads[THREADS];
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    join_ring();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < LENGTH(taken); i++) CHECK_EQ(taken[i], 1);
    waking();
    MPI_Finalize();
    return 0;
}
