/* What this machine can do with no MPI in the way.
 * Usage: floor pair|wire|live|live-wire|mechanisms
 * Prints "means/pattern/bytes microseconds". A row's floor is the least time that any means gives it. */
#define _GNU_SOURCE
#include "patterns.h"

#define TIME(name, pattern, ...) time_sizes(name, pattern, (int[]){__VA_ARGS__, 0})

static const char *means;

static void time_sizes(const char *name, Pattern *pattern, const int *sizes) {
    char row[64];
    snprintf(row, sizeof row, "%s/%s", means, name);
    while (*sizes) measure(row, pattern, *sizes++);
}

static void untouched_rows(void) { TIME("pingpong", untouched, 8, 4096, 262144, 4194304); }

static void large_live_rows(void) {
    TIME("pingpong", pingpong, 262144, 4194304);
    TIME("cold", cold, 16384, 262144);
    TIME("halo", halo_by_face, 131072);
    TIME("allreduce", allreduce, 65536, 4194304);
    TIME("alltoallv", alltoallv, 524288);
}

static void live_rows(void) {
    TIME("pingpong", pingpong, 1024, 16384);
    TIME("halo", halo_at_once, 64, 4096);
    TIME("allreduce", allreduce, 64);
    TIME("alltoallv", alltoallv, 512);
    large_live_rows();
}

static void mechanism_rows(void) {
    TIME("pingpong", pingpong, 16384, 262144, 4194304);
    TIME("cold", cold, 16384, 262144);
    TIME("swap", swap, 65536, 524288, 4194304);
}

static void over(const char *name, Move *chosen, void rows(void)) {
    if ((chosen == by_pull || chosen == by_pull_and_push) && !may_cross()) return;
    means = name, move = chosen;
    rows();
}

int main(int argc, char **argv) {
    const char *suite = argc == 2 ? argv[1] : "";
    char *mapped = shared(4L * MOST);
    a = malloc(MOST), b = malloc(MOST);
    need(a && b, "malloc");
    part_with_means();
    memset(a, 1, MOST), memset(b, 1, MOST);

    if (!strcmp(suite, "pair")) {
        over("ring", by_ring, untouched_rows);
    } else if (!strcmp(suite, "wire")) {
        over("socket", by_socket, untouched_rows);
    } else if (!strcmp(suite, "live")) {
        over("ring", by_ring, live_rows);
        over("both", by_pull_and_push, large_live_rows);
    } else if (!strcmp(suite, "live-wire")) {
        over("socket", by_socket, live_rows);
    } else if (!strcmp(suite, "mechanisms")) {
        over("none", no_copy, mechanism_rows);
        over("ring", by_ring, mechanism_rows);
        over("pull", by_pull, mechanism_rows);
        over("both", by_pull_and_push, mechanism_rows);
        memset(mapped, 1, 4L * MOST);
        a = (double *)(mapped + 2L * MOST * rank), b = a + MOST / 8, across = 2L * MOST * (peer - rank);
        meet();
        over("mapped", by_mapping, mechanism_rows);
    } else if (rank == 0) {
        fputs("usage: floor pair|wire|live|live-wire|mechanisms\n", stderr);
        return 2;
    }
    while (rank == 1) pause(); /* It ends with rank 0. */
    return 0;
}
