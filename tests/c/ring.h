/* What the point-to-point tests share: each rank sends to its right and receives from its left. */
#ifndef RING_H
#define RING_H

#include "check.h"

static int rank, size, left, right;

/* Call after MPI_Init. */
static inline void join_ring(void) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static inline int item(int sender, int index) { return sender * 1000003 + index; }

/* This rank's message of `count` ints. */
static inline int *new_message(int count) {
    int *message = malloc((count + 1) * sizeof *message);
    for (int i = 0; i < count; i++) message[i] = item(rank, i);
    return message;
}

/* Room for `count` ints and a guard after them, all -1. */
static inline int *new_room(int count) {
    return memset(malloc((count + 1) * sizeof(int)), 0xff, (count + 1) * sizeof(int));
}

/* `room` holds the message of the rank on the left, and nothing after it. Wipes it. */
static inline void check_room(int *room, int count) {
    for (int i = 0; i < count; i++) CHECK_EQ(room[i], item(left, i));
    CHECK_EQ(room[count], -1);
    memset(room, 0xff, count * sizeof *room);
}

static inline void check_status(const MPI_Status *status, int source, int tag, int ints) {
    int count, cancelled;
    MPI_Get_count(status, MPI_INT, &count);
    MPI_Test_cancelled(status, &cancelled);
    CHECK_EQ(status->MPI_SOURCE, source);
    CHECK_EQ(status->MPI_TAG, tag);
    CHECK_EQ(count, ints);
    CHECK(!cancelled);
}

#endif
