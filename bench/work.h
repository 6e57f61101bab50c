/* What an application does with a message: write every byte before it leaves, and read every byte after
 * it arrives. The live suites and their floors share it, so that only the means of transport differs. */
#pragma once
#include "timing.h"

/* MOST is the size of a buffer, which is larger than the caches. A halo has FACES messages each way. */
enum { MOST = 64 << 20, FACES = 6 };

/* Every program gets the same machine code, at the same place in a cache line. */
#define WORK __attribute__((noinline, aligned(64))) static

WORK void produce(double *data, int n, double value) {
    for (int i = 0; i < n; i++) data[i] = value;
}

/* Has a bit set wherever some element differs from `value`. Integers let the compiler use vectors. */
WORK long differences(const double *data, int n, double value) {
    long wrong = 0, want, got;
    memcpy(&want, &value, 8);
    for (int i = 0; i < n; i++) memcpy(&got, data + i, 8), wrong |= got ^ want;
    return wrong;
}

static inline void consume(const double *data, int n, double value) { CHECK(!differences(data, n, value)); }

/* Where this round's n doubles lie, if each round takes the place that has gone unused longest. */
static long cold_place(int n) { return (long)stamp % (MOST / 8 / n) * n; }
