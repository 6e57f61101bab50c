/* Very many requests at once, on two ranks, completed and cancelled in every way. Prints the calls
 * and the time that each way took. */
#include "ring.h"

#define WORLD MPI_COMM_WORLD
enum { MANY = 300000, CANCELS = 50000 };

static MPI_Request requests[MANY];
static int numbers[MANY], indices[MANY];

/* Each returns how many requests it has completed. */
static int waitsome(void) {
    int done;
    return MPI_Waitsome(MANY, requests, &done, indices, MPI_STATUSES_IGNORE), done;
}

static int testsome(void) {
    int done;
    return MPI_Testsome(MANY, requests, &done, indices, MPI_STATUSES_IGNORE), done;
}

static int testall(void) {
    int flag;
    return MPI_Testall(MANY, requests, &flag, MPI_STATUSES_IGNORE), flag * MANY;
}

static int waitany(void) {
    int index;
    return MPI_Waitany(MANY, requests, &index, MPI_STATUS_IGNORE), 1;
}

/* With `early`, all are sent before the first is received. */
static void flood(const char *name, int (*complete)(void), int early) {
    int calls = 0;
    double began = MPI_Wtime();
    for (int i = 0; i < MANY; i++) numbers[i] = rank ? -1 : i;
    for (int i = 0; rank == 1 && !early && i < MANY; i++) MPI_Irecv(numbers + i, 1, MPI_INT, 0, 0, WORLD, requests + i);
    for (int i = 0; rank == 0 && i < MANY; i++) MPI_Isend(numbers + i, 1, MPI_INT, 1, 0, WORLD, requests + i);
    if (early) MPI_Barrier(WORLD);
    if (early && rank == 1)
        for (int i = 0; i < MANY; i++) MPI_Recv(numbers + i, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    else
        for (int done = 0; done < MANY; calls++) done += complete();
    for (int i = 0; i < MANY; i++) CHECK_EQ(numbers[i], i);
    MPI_Barrier(WORLD);
    if (rank == 0) printf("%s%s: %d calls, %.3f s\n", name, early ? ", early" : "", calls, MPI_Wtime() - began);
}

static void cancels(int backwards) {
    static MPI_Status statuses[CANCELS];
    int found;
    double began = MPI_Wtime();
    for (int i = 0; rank == 0 && i < CANCELS; i++) MPI_Issend(numbers, 1, MPI_INT, 1, 0, WORLD, requests + i);
    if (backwards) MPI_Barrier(WORLD);
    for (int i = 0; rank == 0 && i < CANCELS; i++) MPI_Cancel(requests + (backwards ? CANCELS - 1 - i : i));
    MPI_Waitall(rank ? 0 : CANCELS, requests, statuses);
    for (int i = 0; rank == 0 && i < CANCELS; i++) MPI_Test_cancelled(statuses + i, &found), CHECK(found);
    MPI_Barrier(WORLD);
    MPI_Iprobe(0, 0, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Barrier(WORLD);
    if (rank == 0) printf("cancels: %.3f s\n", MPI_Wtime() - began);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    flood("waitsome", waitsome, 0), flood("testsome", testsome, 0), flood("testall", testall, 0);
    flood("waitany", waitany, 0), flood("waitsome", waitsome, 1), flood("testall", testall, 1);
    cancels(0), cancels(1);
    return MPI_Finalize();
}
