/* The timing loop on the ranks of MPI_COMM_WORLD. */
#pragma once
#include <mpi.h>

#include "timing.h"

#define WORLD MPI_COMM_WORLD

static void join_world(int *argc, char ***argv) {
    MPI_Init(argc, argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    peer = !rank;
}

static void meet(void) { MPI_Barrier(WORLD); }

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static void give_up(void) { MPI_Abort(WORLD, 3); }
