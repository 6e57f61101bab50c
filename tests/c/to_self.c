/* What became of a send to the same rank is known at the first look.
 * ranks: 1 2 */
#include "check.h"

int main(void) {
    int rank, value = 7, flag;
    MPI_Request request;
    MPI_Status status;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int probed = 0; probed < 2; probed++) {
        MPI_Issend(&value, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, &request);
        if (probed) MPI_Probe(rank, 0, MPI_COMM_WORLD, &status);
        MPI_Cancel(&request);
        CHECK(!MPI_Test(&request, &flag, &status) && flag);
        CHECK(!MPI_Test_cancelled(&status, &flag) && flag);
        CHECK(!MPI_Iprobe(rank, 0, MPI_COMM_WORLD, &flag, &status) && !flag);
    }

    int got[3], done, indices[3];
    MPI_Request receives[3];
    MPI_Status statuses[3];
    for (int i = 0; i < 3; i++) MPI_Irecv(&got[i], 1, MPI_INT, rank, i, MPI_COMM_WORLD, &receives[i]);
    for (int i = 0; i < 3; i++) MPI_Ssend(&i, 1, MPI_INT, rank, i, MPI_COMM_WORLD);
    MPI_Waitsome(3, receives, &done, indices, statuses);
    CHECK_EQ(done, 3);
    for (int i = 0; i < 3; i++) CHECK_EQ(got[i], i);
    return MPI_Finalize();
}
