/* The patterns of probe.c and live.c, over whichever means is in `move`. */
#pragma once
#include "../work.h"
#include "means.h"

/* A reduction goes in pieces of so many doubles, which stay in the cache between its steps. */
enum { PIECE = 16 << 10 };

static Move *move;
static double *a, *b;

static void pass(double *out, int sent, double *in, int wanted) { move((char *)out, 8L * sent, (char *)in, 8L * wanted); }

static void use(const double *data, int n, double value) {
    volatile long wrong = differences(data, n, value); /* It is read even where nothing has arrived. */
    CHECK(!wrong || move == no_copy);
}

/* The ping-pong of probe.c, which touches only the ends of its buffer. */
static int untouched(int n) {
    for (int turn = 0; turn < 2; turn++) {
        if (rank == turn) a[0] = a[n - 1] = stamp + turn, pass(a, n, a, 0);
        else pass(a, 0, a, n);
        CHECK(a[0] == stamp + turn && a[n - 1] == stamp + turn);
    }
    return 2;
}

static int bounce(double *out, double *in, int n) {
    for (int turn = 0; turn < 2; turn++) {
        if (rank == turn) produce(out, n, stamp + turn), pass(out, n, in, 0);
        else pass(out, 0, in, n), use(in, n, stamp + turn);
    }
    return 2;
}
static int pingpong(int n) { return bounce(a, b, n); }
static int cold(int n) { return bounce(a + cold_place(n), b + cold_place(n), n); }

static int swap(int n) {
    produce(a, n, stamp + rank);
    pass(a, n, b, n);
    use(b, n, stamp + peer);
    return 1;
}

/* The faces travel `together` at a time: all at once saves latency, and one by one stays in the cache. */
static int halo(int n, int together) {
    for (int first = 0; first < FACES; first += together) {
        for (int f = first; f < first + together; f++) produce(a + f * n, n, stamp + f + rank);
        pass(a + first * n, together * n, b + first * n, together * n);
    }
    for (int f = 0; f < FACES; f++) use(b + f * n, n, stamp + f + peer);
    return 1;
}
static int halo_at_once(int n) { return halo(n, FACES); }
static int halo_by_face(int n) { return halo(n, 1); }

static void *add(void *to, const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes / 8; i++) ((double *)to)[i] += ((const double *)from)[i];
    return to;
}

/* Adds straight from the ring, to elements that have left already. */
static void add_by_ring(char *data, long bytes) {
    for (long put = 0, got = 0; got < bytes;) {
        if (put < bytes) put += ring_put(data + put, bytes - put);
        if (got < put) got += ring_take(data + got, bytes - got, add);
    }
}

static void add_by_pieces(int n) {
    for (int done = 0, piece; done < n; done += piece) {
        piece = n - done < PIECE ? n - done : PIECE;
        pass(a + done, piece, b, piece);
        add(a + done, b, 8L * piece);
    }
}

static int allreduce(int n) {
    produce(a, n, stamp + rank);
    if (move == by_ring) add_by_ring((char *)a, 8L * n);
    else add_by_pieces(n);
    use(a, n, 2 * stamp + 1);
    return 1;
}

/* Each rank keeps its own block first, so that both pass the same addresses. */
static int alltoallv(int n) {
    produce(a, 2 * n, stamp + rank);
    pass(a + n, n, b + n, n);
    memcpy(b, a, 8L * n);
    use(b + n, n, stamp + peer);
    use(b, n, stamp + rank);
    return 1;
}
