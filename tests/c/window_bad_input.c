/* Misuse of a window gets its error class, and writes nothing. ranks: 1 2 */
#include <limits.h>

#include "window.h"

enum { COUNT = 50000 };

static void nothing(void *in, void *inout, int *count, MPI_Datatype *type) { (void)in, (void)inout, (void)count, (void)type; }

static void bad_windows(void) {
    MPI_Win win = MPI_WIN_NULL;
    void *base;
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_WIN);
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_WIN);
    CHECK_CLASS(MPI_Win_create(&base, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
    CHECK_CLASS(MPI_Win_create(&base, 8, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_create(NULL, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_ARG);
    /* One rank asks for more than any host has, and all learn of it. */
    for (MPI_Aint huge = 1L << 46; huge; huge = huge == LONG_MAX ? 0 : LONG_MAX) {
        CHECK_CLASS(MPI_Win_allocate(rank ? 8 : huge, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
        CHECK_CLASS(MPI_Win_allocate_shared(huge, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &win), MPI_ERR_NO_MEM);
        CHECK(win == MPI_WIN_NULL);
    }
}

static void bad_epochs(Window *w, const int *data) {
    MPI_Win win = w->win;
    int flag;
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, right, at(w, right, 0), 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(12345, right, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_fence(3, win), MPI_ERR_ASSERT);

    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    if (size > 1) CHECK_CLASS(MPI_Put(data, 1, MPI_INT, right, at(w, right, 0), 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_OK(MPI_Win_unlock(rank, win));

    CHECK_OK(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    CHECK_OK(MPI_Win_start(MPI_GROUP_EMPTY, 0, win));
    CHECK_CLASS(MPI_Win_post(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, right, at(w, right, 0), 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_OK(MPI_Win_complete(win));
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    CHECK_OK(MPI_Win_wait(win));

    CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, right, at(w, right, 0), 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
}

/* Only its target knows what a dynamic window holds, so there the error comes from the next flush. */
#define CHECK_OUTSIDE(call) \
    (w->kind == DYNAMIC ? (CHECK_OK(call), CHECK_CLASS(MPI_Win_flush(right, win), MPI_ERR_RMA_RANGE)) : CHECK_CLASS(call, MPI_ERR_RMA_RANGE))

static void bad_accesses(Window *w, const int *data) {
    MPI_Win win = w->win;
    MPI_Aint start = at(w, right, 0);
    MPI_Datatype backwards, sparse;
    MPI_Op user;
    int old = -1;
    double real = 1;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards), MPI_Type_commit(&backwards);
    MPI_Type_vector(COUNT / 2 + 1, 1, 2, MPI_INT, &sparse), MPI_Type_commit(&sparse);
    MPI_Op_create(nothing, 1, &user);
    MPI_Win_lock_all(0, win);
    CHECK_OUTSIDE(MPI_Put(data, 1, MPI_INT, right, at(w, right, COUNT), 1, MPI_INT, win));
    CHECK_OUTSIDE(MPI_Put(data, COUNT, MPI_INT, right, at(w, right, 1), COUNT, MPI_INT, win));
    CHECK_OUTSIDE(MPI_Put(data, 2, MPI_INT, right, start, 1, backwards, win));
    CHECK_OUTSIDE(MPI_Put(data, 1, MPI_INT, right, LONG_MAX - 1, 1, MPI_INT, win));
    CHECK_OUTSIDE(MPI_Accumulate(data, COUNT / 2 + 1, MPI_INT, right, start, 1, sparse, MPI_SUM, win));
    CHECK_OUTSIDE(MPI_Get(&old, 1, MPI_INT, right, at(w, right, COUNT), 1, MPI_INT, win));
    CHECK_OUTSIDE(MPI_Fetch_and_op(data, &old, MPI_INT, right, at(w, right, COUNT), MPI_SUM, win));
    CHECK_OUTSIDE(MPI_Compare_and_swap(data, data, &old, MPI_INT, right, at(w, right, COUNT), win));
    if (w->kind != DYNAMIC) CHECK_CLASS(MPI_Put(data, 1, MPI_INT, right, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Put(data, -1, MPI_INT, right, start, 1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put(data, 2, MPI_INT, right, start, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Get(&old, 1, MPI_INT, right, start, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Put(NULL, 1, MPI_INT, right, start, 1, MPI_INT, win), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, right, start, 1, MPI_DATATYPE_NULL, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, right, start, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, right, start, 1, MPI_INT, user, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, right, start, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(&real, 1, MPI_DOUBLE, right, start, 1, MPI_DOUBLE, MPI_BAND, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Compare_and_swap(&real, &real, &real, MPI_DOUBLE, right, start, win), MPI_ERR_TYPE);
    CHECK_OK(MPI_Win_unlock_all(win));
    CHECK_EQ(old, -1);
    MPI_Type_free(&backwards), MPI_Type_free(&sparse), MPI_Op_free(&user);
}

static void detached(Window *w, const int *data) {
    MPI_Request request;
    MPI_Aint bytes;
    int old = -1, unit;
    void *base;
    CHECK_CLASS(MPI_Win_attach(w->win, w->memory + 8, 4), MPI_ERR_RMA_ATTACH);
    CHECK_CLASS(MPI_Win_detach(w->win, w->memory + 8), MPI_ERR_RMA_ATTACH);
    CHECK_CLASS(MPI_Win_shared_query(w->win, 0, &bytes, &unit, &base), MPI_ERR_RMA_FLAVOR);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_OK(MPI_Win_detach(w->win, w->memory));
    MPI_Win_fence(0, w->win);
    MPI_Put(data, 1, MPI_INT, right, at(w, right, 0), 1, MPI_INT, w->win);
    CHECK_CLASS(MPI_Win_fence(0, w->win), MPI_ERR_RMA_RANGE);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w->win);
    MPI_Rget(&old, 1, MPI_INT, right, at(w, right, 0), 1, MPI_INT, w->win, &request);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
    MPI_Put(data, 1, MPI_INT, right, at(w, right, 0), 1, MPI_INT, w->win);
    CHECK_CLASS(MPI_Win_unlock(right, w->win), MPI_ERR_RMA_RANGE);
    CHECK_EQ(old, -1);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bad_windows();
    int *data = new_room(COUNT), kinds[] = {ALLOCATED, HEAP, DYNAMIC};
    for (int i = 0; i < LENGTH(kinds); i++) {
        Window w = open_window(kinds[i], COUNT);
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        bad_epochs(&w, data);
        bad_accesses(&w, data);
        if (w.kind == DYNAMIC) detached(&w, data);
        else CHECK_CLASS(MPI_Win_attach(w.win, data, 4), MPI_ERR_RMA_FLAVOR);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int j = 0; j < COUNT; j++) CHECK_EQ(own(&w, j), 0);
        close_window(&w);
    }
    free(data);
    MPI_Finalize();
    return 0;
}
