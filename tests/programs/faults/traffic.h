/* Checked traffic of every protocol, for jobs that must not notice what is done to them. */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include <unistd.h>

#include "ring.h"

#define LONGEST (1 << 19) /* ints */

static inline void pass_on(int *outgoing, int *incoming, int count) {
    for (int i = 0; i < count; i++) outgoing[i] = i * size + rank, incoming[i] = -1;
    MPI_Sendrecv(outgoing, count, MPI_INT, right, 0, incoming, count, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) CHECK_EQ(incoming[i], i * size + left);
    MPI_Allreduce(outgoing, incoming, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) CHECK_EQ(incoming[i], i * size + size - 1);
}

/* From and to the memory of both malloc and MPI_Alloc_mem. Each rank is late once, so the others sleep. */
static inline void traffic(void) {
    int *plain = malloc(2 * LONGEST * sizeof(int)), *shared;
    MPI_Alloc_mem(2 * LONGEST * sizeof(int), MPI_INFO_NULL, &shared);
    for (int count = 2; count <= LONGEST; count *= 64)
        for (int kind = 0; kind < 4; kind++) pass_on(kind & 1 ? shared : plain, (kind & 2 ? shared : plain) + LONGEST, count);
    for (int late = 0; late < size; late++) {
        if (rank == late) usleep(15000);
        pass_on(shared, plain, 2);
    }
    MPI_Free_mem(shared), free(plain);
}

#endif
