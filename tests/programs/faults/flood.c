/* Two ranks each send 500,000 messages of 1 KiB to rank 0, which only probes until all are sent and
 * stays under 128 MiB. It then takes each sender's last message first, and the rest in order. */
#include <sys/resource.h>

#include "ring.h"

#define WORLD MPI_COMM_WORLD
enum { MESSAGES = 500000, INTS = 256, WINDOW = 4096, FLOOD = 0, LAST = 1 };

/* Message i of a sender is its numbers from the ith on. */
static int numbers[3][MESSAGES + INTS];

static void flood(void) {
    static MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(numbers[rank] + i, INTS, MPI_INT, 0, i + 1 < MESSAGES ? FLOOD : LAST, WORLD, &requests[i]);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

static void take(int from, int tag, int first, int count) {
    static int got[WINDOW][INTS];
    static MPI_Request requests[WINDOW];
    for (int i = 0; i < count; i++) MPI_Irecv(got[i], INTS, MPI_INT, from, tag, WORLD, &requests[i]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        if (memcmp(got[i], numbers[from] + first + i, sizeof *got)) FAIL("message %d from %d is wrong", first + i, from);
}

static void endure(void) {
    struct rusage usage;
    for (int from = 1; from <= 2; from++)
        for (int found = 0; !found;) MPI_Iprobe(from, LAST, WORLD, &found, MPI_STATUS_IGNORE);
    for (int from = 1; from <= 2; from++) take(from, LAST, MESSAGES - 1, 1);
    for (int next = 0; next < MESSAGES - 1; next += WINDOW)
        for (int from = 1; from <= 2; from++)
            take(from, MPI_ANY_TAG, next, MESSAGES - 1 - next < WINDOW ? MESSAGES - 1 - next : WINDOW);
    getrusage(RUSAGE_SELF, &usage);
    printf("the receiver's peak was %ld MiB\n", usage.ru_maxrss >> 10);
    CHECK(usage.ru_maxrss < 128 << 10);
}

int main(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    CHECK_EQ(size, 3);
    for (int i = 0; i < MESSAGES + INTS; i++) numbers[1][i] = i, numbers[2][i] = -i;
    rank ? flood() : endure();
    return MPI_Finalize();
}
