/* The timing loop of every program here. A row is the median of a few short batches, and is printed as
 * "name/bytes microseconds". Include it through world.h for MPI, or floor/pair.h for plain C. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(ok) \
    do { if (!(ok)) { fprintf(stderr, "wrong data at %s:%d\n", __FILE__, __LINE__); give_up(); } } while (0)

/* Times a pattern at each of the sizes, in bytes, under its own name. */
#define MEASURE(pattern, ...) \
    do { \
        int sizes[] = {__VA_ARGS__}; \
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) measure(#pattern, pattern, sizes[i]); \
    } while (0)

enum { BATCHES = 7 };
static double batch_seconds = 0.004;

static int rank, size, peer;
static double stamp; /* New in every round, so that stale data fails the checks. */

/* The includer defines these. The first two are collective. */
static void meet(void);
static double slowest(double seconds);
static void give_up(void);

/* A pattern runs one round on n doubles and returns how many operations that counts as. */
typedef int Pattern(int n);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* The slowest rank's seconds for `rounds` rounds. */
static double batch(Pattern *pattern, int n, int rounds, long *operations) {
    *operations = 0;
    meet();
    double began = now();
    for (int i = 0; i < rounds; i++) stamp++, *operations += pattern(n);
    return slowest(now() - began);
}

static int ascending(const void *x, const void *y) {
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

static void measure(const char *name, Pattern *pattern, int bytes) {
    int n = bytes / 8, rounds = 2;
    long operations;
    double took[BATCHES];
    batch(pattern, n, rounds, &operations);
    while (batch(pattern, n, rounds, &operations) < batch_seconds) rounds *= 2;
    for (int i = 0; i < BATCHES; i++) {
        took[i] = batch(pattern, n, rounds, &operations);
        took[i] /= operations;
    }
    qsort(took, BATCHES, sizeof *took, ascending);
    if (rank == 0) printf("%s/%d %.4f\n", name, bytes, took[BATCHES / 2] * 1e6);
}
