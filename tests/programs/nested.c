/* Deadlocks in MPI_Allreduce, after the reduction has made a call of its own, and after each rank has
 * left a receive to its helper thread. */
#include <unistd.h>

#include "ring.h"

static void nested(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    MPI_Barrier(MPI_COMM_SELF);
}

int main(void) {
    int value = 0;
    MPI_Op op;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    join_ring();
    MPI_Op_create(nested, 1, &op);
    MPI_Irecv(NULL, 0, MPI_INT, right, 9, MPI_COMM_WORLD, &request);
    usleep(20000);
    if (rank == size - 1) MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, MPI_COMM_WORLD);
    return MPI_Finalize();
}
