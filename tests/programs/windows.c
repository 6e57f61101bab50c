/* Jobs with windows that need more than to end well. The first argument names one. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "window.h"

/* Rank 0 does a whole epoch of each kind of lock, while rank 1 makes no call until it sees the last put. */
static void passive(void) {
    enum { LONG = 300000 };
    int *message = new_message(LONG), *room = new_room(LONG), one = 1, old;
    for (int kind = 0; kind < KINDS; kind++) {
        if (kind == ODD) continue;
        Window w = open_window(kind, LONG + 2);
        if (rank == 0) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
            MPI_Put(message, LONG, MPI_INT, 1, at(&w, 1, 2), LONG, MPI_INT, w.win);
            MPI_Fetch_and_op(&one, &old, MPI_INT, 1, at(&w, 1, 1), MPI_SUM, w.win);
            MPI_Win_unlock(1, w.win);
            /* Long enough for the target's helper to rest again. */
            if (kind == HEAP) usleep(150000);
            MPI_Win_lock_all(0, w.win);
            MPI_Get(room, LONG, MPI_INT, 1, at(&w, 1, 2), LONG, MPI_INT, w.win);
            MPI_Compare_and_swap(&rank, &one, &old, MPI_INT, 1, at(&w, 1, 1), w.win);
            MPI_Win_unlock_all(w.win);
            CHECK(old == 1 && !memcmp(room, message, LONG * sizeof *room));
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, w.win);
            MPI_Put(&one, 1, MPI_INT, 1, at(&w, 1, 0), 1, MPI_INT, w.win);
            MPI_Win_unlock(1, w.win);
        }
        while (rank == 1 && !*(volatile int *)w.memory)
            if (kind % 2) usleep(1000);
        close_window(&w);
    }
}

/* Rank 0 holds the lock of rank 1 until rank 2 has surely fallen asleep for it, and rank 1 is outside MPI. */
static void handover(void) {
    Window w = open_window(HEAP, 1);
    if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) usleep(300000), MPI_Win_unlock(1, w.win);
    while (rank == 1 && !*(volatile int *)w.memory) usleep(1000);
    if (rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
        MPI_Put(&rank, 1, MPI_INT, 1, 0, 1, MPI_INT, w.win);
        MPI_Win_unlock(1, w.win);
    }
    close_window(&w);
}

enum { WORDS = 20000 };
static int ones[WORDS];

/* Long, short and strided sums, all on the first two ints at rank 0, until some rank has had enough. */
static void *add_up(void *window) {
    Window *w = window;
    MPI_Datatype even;
    long rounds = 0;
    int old[3], last = -1;
    MPI_Type_vector(WORDS / 2, 1, 2, MPI_INT, &even), MPI_Type_commit(&even);
    for (double end = MPI_Wtime() + 0.15; MPI_Wtime() < end || rounds < 10; rounds++) {
        MPI_Accumulate(ones, WORDS, MPI_INT, 0, at(w, 0, 0), WORDS, MPI_INT, MPI_SUM, w->win);
        MPI_Accumulate(ones, WORDS / 2, MPI_INT, 0, at(w, 0, 0), 1, even, MPI_SUM, w->win);
        for (int i = 0; i < 50; i++) {
            MPI_Accumulate(ones, 2, MPI_INT, 0, at(w, 0, 0), 2, MPI_INT, MPI_SUM, w->win);
            MPI_Accumulate(ones, 7, MPI_INT, 0, at(w, 0, 0), 7, MPI_INT, MPI_SUM, w->win);
        }
        MPI_Fetch_and_op(ones, old, MPI_INT, 0, at(w, 0, 0), MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        CHECK(old[0] > last + 101);
        last = old[0];
    }
    MPI_Type_free(&even);
    return (void *)rounds;
}

static void counts(void) {
    for (int i = 0; i < WORDS; i++) ones[i] = 1;
    for (int kind = 0; kind < KINDS; kind++) {
        Window w = open_window(kind, WORDS);
        pthread_t thread;
        void *more = NULL;
        MPI_Win_lock_all(0, w.win);
        if (rank % 2) pthread_create(&thread, NULL, add_up, &w);
        long rounds = (long)add_up(&w);
        if (rank % 2) pthread_join(thread, &more);
        rounds += (long)more;
        MPI_Win_unlock_all(w.win);
        MPI_Allreduce(MPI_IN_PLACE, &rounds, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 0; rank == 0 && i < WORDS; i++)
            CHECK_EQ(own(&w, i), rounds * (1 + (i % 2 == 0) + 50 * (i < 2) + 50 * (i < 7) + (i == 0)));
        close_window(&w);
    }
}

typedef struct {
    long heap, mappings, descriptors, shared;
} Usage;

static Usage usage(void) {
    struct mallinfo2 heap = mallinfo2();
    Usage it = {heap.uordblks + heap.hblkhd, 0, 0, 0};
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = fgetc(maps)) != EOF;) it.mappings += byte == '\n';
    fclose(maps);
    DIR *folder = opendir("/proc/self/fd");
    struct stat file;
    for (struct dirent *entry; (entry = readdir(folder)); it.descriptors++)
        if (!fstatat(dirfd(folder), entry->d_name, &file, 0) && S_ISREG(file.st_mode) && file.st_size > 1L << 50) it.shared += file.st_blocks * 512;
    closedir(folder);
    return it;
}

/* 10,000 windows that are each used once. */
static void churn(void) {
    Usage before = {0};
    for (int made = -1000; made < 10000; made++) {
        if (made == 0) before = usage();
        Window w = open_window((made + 1000) % KINDS, 3000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w.win);
        MPI_Put(&made, 1, MPI_INT, right, at(&w, right, 2999), 1, MPI_INT, w.win);
        MPI_Win_unlock(right, w.win);
        close_window(&w);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    Usage after = usage();
    printf("heap %ld %ld, mappings %ld %ld, descriptors %ld %ld, shared %ld %ld\n", before.heap, after.heap, before.mappings,
           after.mappings, before.descriptors, after.descriptors, before.shared, after.shared);
    /* A rank's first sleep takes a descriptor, and its helper's first work an arena of two mappings. */
    CHECK(after.heap <= before.heap + 100000 && after.shared <= before.shared + 1000000);
    CHECK(after.mappings <= before.mappings + 4 && after.descriptors <= before.descriptors + 2);
}

static MPI_Group only(int member) {
    MPI_Group all, one;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    return one;
}

/* Mistakes that a report must name. */
static void broken(const char *mistake) {
    Window w = open_window(ALLOCATED, 100);
    int value = 1, old;
    float real = 1;
#define IS(name) !strcmp(mistake, name)
    if (!IS("missing_fence")) MPI_Win_set_name(w.win, "halo");
    MPI_Barrier(MPI_COMM_WORLD);
    if (IS("lock_cycle")) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w.win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w.win);
    }
    if (IS("missing_post")) MPI_Win_start(only(right), 0, w.win);
    if (IS("missing_complete") && rank == 0) MPI_Win_post(only(1), 0, w.win), MPI_Win_wait(w.win);
    if (IS("missing_fence") && rank != 1) MPI_Win_fence(0, w.win);
    if (IS("put_and_get")) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
        if (rank == 0) MPI_Put(&value, 1, MPI_INT, 1, 5, 1, MPI_INT, w.win), MPI_Get(&old, 1, MPI_INT, 1, 5, 1, MPI_INT, w.win);
        MPI_Win_unlock(1, w.win);
    }
    if (IS("two_puts") || IS("two_types")) {
        MPI_Win_fence(0, w.win);
        if (IS("two_puts") && rank != 1) MPI_Put(&value, 1, MPI_INT, 1, 5, 1, MPI_INT, w.win);
        if (IS("two_types") && rank == 0) MPI_Accumulate(&value, 1, MPI_INT, 1, 5, 1, MPI_INT, MPI_SUM, w.win);
        if (IS("two_types") && rank == 2) MPI_Accumulate(&real, 1, MPI_FLOAT, 1, 5, 1, MPI_FLOAT, MPI_SUM, w.win);
        MPI_Win_fence(0, w.win);
    }
    if (!IS("missing_fence")) close_window(&w);
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    join_ring();
    if (!strcmp(argv[1], "passive")) passive();
    else if (!strcmp(argv[1], "handover")) handover();
    else if (!strcmp(argv[1], "counts")) counts();
    else if (!strcmp(argv[1], "churn")) churn();
    else broken(argv[1]);
    return MPI_Finalize();
}
