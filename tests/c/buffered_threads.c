/* Threads that send through one attached buffer, and flush it, all at once.
 * ranks: 1 2 */
#include <pthread.h>

#include "ring.h"

enum { THREADS = 3, ROUNDS = 60, COUNT = 70000 };

static void *work(void *argument) {
    int tag = (int)(size_t)argument, *message = new_message(COUNT), *room = new_room(COUNT);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        MPI_Irecv(room, COUNT, MPI_INT, left, tag, MPI_COMM_WORLD, requests);
        MPI_Bsend(message, COUNT, MPI_INT, right, tag, MPI_COMM_WORLD);
        MPI_Buffer_iflush(requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        check_room(room, COUNT);
    }
    free(message), free(room);
    return NULL;
}

static void *flush(void *argument) {
    for (int round = 0; round < 20000; round++) CHECK_OK(MPI_Buffer_flush());
    return argument;
}

int main(void) {
    int level;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    join_ring();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int phase = 0; phase < 2; phase++) {
        for (size_t i = 0; i < THREADS; i++) pthread_create(threads + i, NULL, phase ? flush : work, (void *)i);
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    }
    return MPI_Finalize();
}
