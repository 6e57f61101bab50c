/* Rank 0 works on the windows of rank 1, which sleeps outside MPI until it sees the last put.
 * In each of two windows it makes three puts and two gets.
 *
 *   locked  under a lock, and with atomics
 *   bare    with neither, so that nothing is asked of the target's CPU */
#include <unistd.h>

#include "window.h"

enum { FLAG, COUNTER, DATA, SHORT = 300, LONG = 40000 };

static void work(Window *w, int is_locked) {
    int *message = new_message(LONG), *room = new_room(LONG), one = 1, old[2];
    int assertion = is_locked ? 0 : MPI_MODE_NOCHECK;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, assertion, w->win);
    MPI_Put(message, SHORT, MPI_INT, 1, DATA, SHORT, MPI_INT, w->win);
    MPI_Put(message + SHORT, LONG - SHORT, MPI_INT, 1, DATA + SHORT, LONG - SHORT, MPI_INT, w->win);
    if (is_locked) {
        MPI_Fetch_and_op(&one, &old[0], MPI_INT, 1, COUNTER, MPI_SUM, w->win);
        MPI_Compare_and_swap(&message[7], &one, &old[1], MPI_INT, 1, COUNTER, w->win);
    }
    MPI_Win_unlock(1, w->win);
    CHECK(!is_locked || (old[0] == 0 && old[1] == 1));

    MPI_Win_lock(MPI_LOCK_SHARED, 1, assertion, w->win);
    MPI_Get(room, SHORT, MPI_INT, 1, DATA, SHORT, MPI_INT, w->win);
    MPI_Get(room + SHORT, LONG - SHORT, MPI_INT, 1, DATA + SHORT, LONG - SHORT, MPI_INT, w->win);
    MPI_Win_flush(1, w->win);
    CHECK(!memcmp(room, message, LONG * sizeof *room) && room[LONG] == -1);
    MPI_Put(&one, 1, MPI_INT, 1, FLAG, 1, MPI_INT, w->win);
    MPI_Win_unlock(1, w->win);
    free(message), free(room);
}

static void sleep_through(Window *w, int is_locked) {
    while (!__atomic_load_n((int *)w->memory + FLAG, __ATOMIC_ACQUIRE)) usleep(1000);
    for (int i = 0; i < LONG; i++) CHECK_EQ(own(w, DATA + i), item(0, i));
    CHECK_EQ(own(w, COUNTER), is_locked ? item(0, 7) : 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    join_ring();
    int is_locked = !strcmp(argv[1], "locked"), kinds[] = {ALLOCATED, HEAP};
    for (int i = 0; i < 2; i++) {
        Window w = open_window(kinds[i], DATA + LONG);
        (rank == 0 ? work : sleep_through)(&w, is_locked);
        close_window(&w);
    }
    return MPI_Finalize();
}
