/* What a rank has started finishes while it waits outside MPI, for a file that the others make
 * only once their own calls have returned.
 * Usage: away FOLDER CASE BYTES [CASE BYTES]...   The first case has the job's first messages. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "ring.h"

#define WORLD MPI_COMM_WORLD

static const char *folder;
static int turn;

static const char *file_of(int maker) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%d-%d", folder, turn, maker);
    return path;
}

static void announce(void) { CHECK(!close(creat(file_of(rank), 0600))); }

static void await(int maker) {
    while (access(file_of(maker), F_OK)) usleep(2000);
}

/* Rank 0 completes its request only after all the others have made their files. */
static void finish(MPI_Request *request) {
    if (rank == 0)
        for (int other = 1; other < size; other++) await(other);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    announce();
}

static void check_from(int sender, const int *room, int count) {
    for (int i = 0; i < count; i++) CHECK_EQ(room[i], item(sender, i));
}

static void a_send(int *message, int *room, int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Issend(message, count, MPI_INT, 1, 0, WORLD, &request);
    if (rank == 1) MPI_Recv(room, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), check_from(0, room, count);
    finish(&request);
}

static void a_receive(int *message, int *room, int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Irecv(room, count, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    if (rank == 1) MPI_Ssend(message, count, MPI_INT, 0, 0, WORLD);
    finish(&request);
    if (rank == 0) check_from(1, room, count);
}

static void reduce(int *message, int *room, int count, MPI_Op op) {
    MPI_Request request;
    MPI_Iallreduce(message, room, count, MPI_INT, op, WORLD, &request);
    finish(&request);
    check_from(size - 1, room, count);
}

static void a_collective(int *message, int *room, int count) { reduce(message, room, count, MPI_MAX); }

static pthread_t caller;
static int is_foreign;

static void larger(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    is_foreign |= !pthread_equal(pthread_self(), caller);
    for (int i = 0, *a = in, *b = inout; i < *count; i++) b[i] = a[i] > b[i] ? a[i] : b[i];
}

/* The program's own reduction runs in another thread only if the thread level allows it. */
static void a_callback(int *message, int *room, int count) {
    int level;
    MPI_Op op;
    MPI_Request request;
    MPI_Query_thread(&level);
    MPI_Op_create(larger, 1, &op);
    if (level == MPI_THREAD_MULTIPLE) {
        reduce(message, room, count, op);
    } else {
        MPI_Iallreduce(message, room, count, MPI_INT, op, WORLD, &request);
        usleep(200000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_from(size - 1, room, count);
        CHECK(!is_foreign);
    }
    MPI_Op_free(&op);
}

/* The receiver has started nothing at all. */
static void a_cancel(int *message, int *room, int count) {
    int cancelled = 0, found;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Request request;
        MPI_Status status;
        await(1);
        MPI_Issend(message, count, MPI_INT, 1, 5, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    }
    announce();
    await(0);
    MPI_Barrier(WORLD);
    MPI_Iprobe(0, 5, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found && room[0] == -1);
}

/* Rank 0 fills the way to rank 1, and then owes it an acknowledgement that finds no room. */
static void an_acknowledgement(int *message, int *room, int count) {
    enum { FLOOD = 20000 };
    static MPI_Request requests[FLOOD];
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1) MPI_Issend(NULL, 0, MPI_INT, 0, 1, WORLD, &request);
    if (rank == 0) {
        MPI_Probe(1, 1, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < FLOOD; i++) MPI_Isend(message, count, MPI_INT, 1, 2, WORLD, requests + i);
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    finish(&request);
    if (rank == 0) MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; rank == 1 && i < FLOOD; i++) MPI_Recv(room, count, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(int *, int *, int);
    } cases[] = {{"send", a_send},         {"receive", a_receive}, {"collective", a_collective},
                 {"callback", a_callback}, {"cancel", a_cancel},   {"acknowledgement", an_acknowledgement}};
    int level;
    MPI_Init_thread(NULL, NULL, getenv("AWAY_THREADED") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &level);
    join_ring();
    caller = pthread_self(), folder = argv[1];
    for (turn = 2; turn + 1 < argc; turn += 2) {
        int count = atoi(argv[turn + 1]) / sizeof(int), which = 0, *message = new_message(count), *room = new_room(count);
        while (strcmp(cases[which].name, argv[turn])) CHECK(++which < LENGTH(cases));
        cases[which].run(message, room, count);
        free(message), free(room);
    }
    return MPI_Finalize();
}
