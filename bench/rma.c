/* Times one-sided communication on two ranks. Rows named own_* use MPI_Win_create on malloc memory, the
 * others MPI_Win_allocate. Every round writes fresh values and checks them. */
#include "world.h"

enum { MOST = 4 << 20, BURST = 64 };

static double *a, *b, *exposed;
static MPI_Win win;
static MPI_Group other;

/* The passive patterns run inside MPI_Win_lock_all, both ranks at once. */
static int put_get(int n) {
    a[0] = a[n - 1] = stamp;
    MPI_Put(a, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, win);
    MPI_Win_flush(peer, win);
    MPI_Get(b, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, win);
    MPI_Win_flush(peer, win);
    CHECK(b[0] == stamp && b[n - 1] == stamp);
    return 2;
}

static int put_burst(int n) {
    for (int i = 0; i < BURST; i++) a[i * n] = stamp + i, MPI_Put(a + i * n, n, MPI_DOUBLE, peer, i * n, n, MPI_DOUBLE, win);
    MPI_Win_flush(peer, win);
    MPI_Get(b, 1, MPI_DOUBLE, peer, (BURST - 1) * n, 1, MPI_DOUBLE, win);
    MPI_Win_flush(peer, win);
    CHECK(b[0] == stamp + BURST - 1);
    return BURST;
}

static int accumulate(int n) {
    a[n - 1] = stamp;
    MPI_Accumulate(a, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, MPI_REPLACE, win);
    MPI_Accumulate(a, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, MPI_SUM, win);
    MPI_Fetch_and_op(NULL, b, MPI_DOUBLE, peer, n - 1, MPI_NO_OP, win);
    MPI_Win_flush(peer, win);
    CHECK(b[0] == 2 * stamp);
    return 1;
}

/* Both ranks draw from one counter at rank 0. */
static int counter(int n) {
    (void)n;
    static long last = -1;
    static MPI_Win last_win;
    long one = 1, drawn;
    MPI_Fetch_and_op(&one, &drawn, MPI_LONG, 0, MOST / 8, MPI_SUM, win);
    MPI_Win_flush(0, win);
    CHECK(last_win != win || drawn > last || drawn < 2);
    last = drawn, last_win = win;
    return 1;
}

static int lock(int n) {
    a[n - 1] = stamp;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, win);
    MPI_Put(a, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, win);
    MPI_Win_unlock(peer, win);
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win);
    MPI_Get(b, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, win);
    MPI_Win_unlock(peer, win);
    CHECK(b[n - 1] == stamp);
    return 2;
}

static int fence(int n) {
    int place = (long)stamp % 2 * n;
    a[n - 1] = stamp + rank;
    MPI_Put(a, n, MPI_DOUBLE, peer, place, n, MPI_DOUBLE, win);
    MPI_Win_fence(0, win);
    CHECK(exposed[place + n - 1] == stamp + peer);
    return 1;
}

static int pscw(int n) {
    a[n - 1] = stamp + rank;
    MPI_Win_post(other, 0, win);
    MPI_Win_start(other, 0, win);
    MPI_Put(a, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    CHECK(exposed[n - 1] == stamp + peer);
    return 1;
}

static void time_window(const char *prefix) {
    char name[32];
#define ROW(pattern, bytes) (snprintf(name, sizeof name, "%s" #pattern, prefix), measure(name, pattern, bytes))
    memset(exposed, 0, MOST + 8);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    ROW(put_get, 8), ROW(put_get, 65536), ROW(put_get, 4194304), ROW(put_burst, 8);
    ROW(accumulate, 8), ROW(accumulate, 65536), ROW(counter, 8);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    ROW(lock, 8), ROW(pscw, 8);
    MPI_Win_fence(0, win);
    ROW(fence, 8), ROW(fence, 65536);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

int main(int argc, char **argv) {
    join_world(&argc, &argv);
    CHECK(size == 2);
    a = calloc(MOST, 1), b = calloc(MOST, 1);
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &peer, &other);

    MPI_Win_allocate(MOST + 64, 8, MPI_INFO_NULL, WORLD, &exposed, &win);
    time_window("");
    MPI_Win first = win;
    exposed = malloc(MOST + 64);
    MPI_Win_create(exposed, MOST + 64, 8, MPI_INFO_NULL, WORLD, &win);
    time_window("own_");
    MPI_Win_free(&win), MPI_Win_free(&first);
    MPI_Group_free(&other), MPI_Group_free(&all);
    return MPI_Finalize();
}
