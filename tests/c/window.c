/* Every access and every kind of epoch, on every kind of memory. ranks: 1 2 3 */
#include "window.h"

enum { LONG = 70000 };

static MPI_Group only(int member) {
    MPI_Group all, one;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}

static void fences(Window *w, int count) {
    int *message = new_message(count), *room = new_room(count);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    MPI_Put(message, count, MPI_INT, right, at(w, right, 0), count, MPI_INT, w->win);
    MPI_Put(message, count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, w->win);
    MPI_Win_fence(0, w->win);
    for (int i = 0; i < count; i++) CHECK_EQ(own(w, i), item(left, i));
    MPI_Get_c(room, count, MPI_INT, rank, at(w, rank, 0), count, MPI_INT, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    check_room(room, count);
    free(message), free(room);
}

static void groups(Window *w, int count) {
    MPI_Group from = only(left), to = only(right);
    int *message = new_message(count), done = 0;
    for (int round = 1; round <= 2; round++) {
        MPI_Win_post(from, 0, w->win);
        MPI_Win_start(to, 0, w->win);
        MPI_Accumulate(message, count, MPI_INT, right, at(w, right, 0), count, MPI_INT, round == 1 ? MPI_REPLACE : MPI_SUM, w->win);
        MPI_Win_complete(w->win);
        if (round == 1) MPI_Win_wait(w->win);
        while (round == 2 && !done) MPI_Win_test(w->win, &done);
        for (int i = 0; i < count; i++) CHECK_EQ(own(w, i), round * item(left, i));
    }
    MPI_Group_free(&from), MPI_Group_free(&to), free(message);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Every other int, backwards, in a type that is freed at once. Accumulates keep their order. */
static void strided(Window *w, int count) {
    int *message = new_message(count), *old = new_room(count), *now = new_room(count);
    MPI_Datatype backwards;
    MPI_Request requests[2];
    MPI_Aint last = at(w, right, 2 * count - 2);
    MPI_Type_vector(count, 1, -2, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w->win);
    MPI_Put(message, count, MPI_INT, right, last, 1, backwards, w->win);
    MPI_Win_flush(right, w->win);
    MPI_Accumulate(message, count, MPI_INT, right, last, 1, backwards, MPI_SUM, w->win);
    MPI_Rget_accumulate(message, count, MPI_INT, old, count, MPI_INT, right, last, 1, backwards, MPI_SUM, w->win, &requests[0]);
    MPI_Rget_accumulate(NULL, 0, MPI_DATATYPE_NULL, now, count, MPI_INT, right, last, 1, backwards, MPI_NO_OP, w->win, &requests[1]);
    MPI_Type_free(&backwards);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) CHECK(old[i] == 2 * item(rank, i) && now[i] == 3 * item(rank, i));
    MPI_Win_unlock(right, w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) CHECK_EQ(own(w, 2 * (count - 1 - i)), 3 * item(left, i));
    MPI_Barrier(MPI_COMM_WORLD);
    free(message), free(old), free(now);
}

/* Each rank waits for its turn by polling its own word, with nothing but flushes, and passes the turn on. */
static void polling(Window *w) {
    int seen, next = rank + 1, zero = 0;
    memset(w->memory, 0, 2 * sizeof(int));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, w->win);
    do {
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, rank, at(w, rank, 0), MPI_NO_OP, w->win);
        MPI_Win_flush(rank, w->win);
    } while (seen != rank);
    if (next < size) MPI_Compare_and_swap(&next, &zero, &seen, MPI_INT, next, at(w, next, 0), w->win);
    MPI_Win_flush_local_all(w->win);
    CHECK(next == size || seen == 0);
    MPI_Win_unlock_all(w->win);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* A get and a put under an exclusive lock are one step. */
static void exclusion(Window *w) {
    for (int round = 0, value; round < 20; round++) {
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Rget(&value, 1, MPI_INT, 0, at(w, 0, 1), 1, MPI_INT, w->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        value++;
        MPI_Rput(&value, 1, MPI_INT, 0, at(w, 0, 1), 1, MPI_INT, w->win, &request);
        MPI_Request_free(&request);
        MPI_Win_unlock(0, w->win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) CHECK_EQ(own(w, 1), 20 * size);
}

/* Elements that no atomic instruction takes, on the stack. */
static void wide_elements(void) {
    struct { double value; int index; } pairs[2] = {{-1, -1}, {-1, -1}}, offer[2] = {{rank, rank}, {7, rank}};
    static long double sum;
    static long double one = 1;
    MPI_Win stack, statics;
    MPI_Win_create(pairs, sizeof pairs, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &stack);
    MPI_Win_create_c(rank ? NULL : &sum, rank ? 0 : sizeof sum, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &statics);
    MPI_Win_fence(0, stack), MPI_Win_fence(0, statics);
    MPI_Accumulate(offer, 2, MPI_DOUBLE_INT, 0, 0, 2, MPI_DOUBLE_INT, MPI_MAXLOC, stack);
    MPI_Accumulate(&one, 1, MPI_LONG_DOUBLE, 0, 0, 1, MPI_LONG_DOUBLE, MPI_SUM, statics);
    MPI_Win_fence(0, stack), MPI_Win_fence(0, statics);
    if (rank == 0) CHECK(pairs[0].index == size - 1 && pairs[1].value == 7 && pairs[1].index == 0 && sum == size);
    MPI_Win_free(&stack), MPI_Win_free(&statics);
}

/* Ranks attach very different numbers of regions, and one access reaches over all of a rank's. */
static void many_regions(void) {
    int count = 1 + 1500 * rank, theirs = 1 + 1500 * right, *memory = calloc(2 * count, sizeof *memory);
    int *message = new_message(theirs);
    MPI_Aint start, target;
    MPI_Datatype gaps;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int i = 0; i < count; i++) MPI_Win_attach(win, memory + 2 * i, sizeof *memory);
    MPI_Get_address(memory, &start);
    MPI_Sendrecv(&start, 1, MPI_AINT, left, 0, &target, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_vector(theirs, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    MPI_Win_fence(0, win);
    MPI_Put(message, theirs, MPI_INT, right, target, 1, gaps, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < count; i++) CHECK(memory[2 * i] == item(left, i) && memory[2 * i + 1] == 0);
    for (int i = 0; i < count; i++) MPI_Win_detach(win, memory + 2 * i);
    MPI_Win_free(&win), MPI_Type_free(&gaps), free(memory), free(message);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    for (int kind = 0; kind < KINDS; kind++) {
        Window w = open_window(kind, 2 * LONG);
        for (int count = 1; count <= LONG; count = count == 1 ? 9 : count == 9 ? LONG : LONG + 1) {
            fences(&w, count);
            groups(&w, count);
            strided(&w, count);
        }
        polling(&w);
        exclusion(&w);
        close_window(&w);

        w = open_window(kind, 0);
        fences(&w, 0);
        close_window(&w);
    }
    wide_elements();
    many_regions();
    MPI_Finalize();
    return 0;
}
