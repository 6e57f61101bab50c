/* Programs with one mistake each, and some that only look as if they had. The argument picks one.
 * broken.rs has the same in Rust. They need at least 3 ranks. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

static int rank, size, numbers[1 << 20];

static void put(int to, int tag) { MPI_Send(numbers, 1, MPI_INT, to, tag, WORLD); }

static void get(int from, int tag) {
    int number;
    MPI_Recv(&number, 1, MPI_INT, from, tag, WORLD, MPI_STATUS_IGNORE);
}

static void exchange(int count) {
    if (rank > 1) return;
    MPI_Send(numbers, count, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Recv(numbers, count, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void cycle(void) { get((rank + 1) % size, 7); }
static void head_to_head(void) { exchange(LENGTH(numbers)); }
static void needs_buffering(void) { exchange(1); }

static void wrong_tag(void) {
    if (rank == 0) put(1, 1);
    if (rank == 1) get(0, 2);
}

static void wrong_source(void) {
    if (rank == 0) put(1, 1);
    if (rank == 1) MPI_Probe(2, 1, WORLD, MPI_STATUS_IGNORE);
}

static void wrong_communicator(void) {
    MPI_Comm twin;
    MPI_Comm_dup(WORLD, &twin);
    if (rank == 0) put(1, 1);
    if (rank == 1) MPI_Recv(numbers, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, twin, MPI_STATUS_IGNORE);
}

static void named(void) {
    MPI_Comm_set_name(WORLD, "a\"b\\c\n\033[0m</script>");
    wrong_tag();
    if (rank == 2) put(0, 0);
    if (rank == 0) get(2, 0);
}

static void missing_barrier(void) {
    if (rank != 1) MPI_Barrier(WORLD);
}

static void never_sent(void) {
    MPI_Request requests[2];
    if (rank != 0) return;
    for (int n = 0; n < 2; n++) MPI_Irecv(numbers + n, 1, MPI_INT, n + 1, 5, WORLD, requests + n);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
}

static void *run(void *body) {
    ((void (*)(void))body)();
    return NULL;
}

static pthread_t spawn(void (*body)(void)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, (void *)body) == 0);
    return thread;
}

static void joined_thread(void) { pthread_join(spawn(cycle), NULL); }

static void other_kind(void) {
    if (rank == 1) MPI_Barrier(WORLD);
    else MPI_Bcast(numbers, 1, MPI_INT, 0, WORLD);
}

static void other_root(void) { MPI_Bcast(numbers, 1, MPI_INT, rank == 1, WORLD); }
static void other_size(void) { MPI_Bcast(numbers, rank == 1 ? 3 : 2, MPI_INT, 0, WORLD); }

static void other_operation(void) {
    MPI_Allreduce(MPI_IN_PLACE, numbers, 1, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, WORLD);
}

static void other_block(void) {
    int counts[] = {1, 1, 2}, places[] = {0, 1, 2};
    MPI_Gatherv(numbers, 1, MPI_INT, numbers + 1, counts, places, MPI_INT, 0, WORLD);
}

static void other_type(void) {
    if (rank == 0) MPI_Send(numbers, 2, MPI_FLOAT, 1, 3, WORLD);
    if (rank == 1) MPI_Recv(numbers, 2, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE);
}

static void left_request(void) {
    MPI_Request request;
    if (rank == 1) MPI_Irecv(numbers, 1, MPI_INT, 0, 4, WORLD, &request);
}

static void left_message(void) {
    static char room[1000];
    MPI_Buffer_attach(room, sizeof room);
    if (rank == 0) MPI_Bsend(numbers, 1, MPI_INT, 1, 6, WORLD);
}

static void crash(void) {
    MPI_Barrier(WORLD);
    usleep(500000);
    if (rank == 0) raise(SIGKILL);
    get(0, 0);
}

/* The rest are right. */

static void release_all(void) {
    for (int to = 0; to < size; to++) put(to, 0);
}

static void sleep_and_release(void) {
    sleep(2);
    release_all();
}

static void slow_thread(void) {
    pthread_t thread = rank == 0 ? spawn(sleep_and_release) : 0;
    get(0, 0);
    if (rank == 0) pthread_join(thread, NULL);
}

static sem_t alarmed;

static void ring(int signal) { signal == SIGALRM ? sem_post(&alarmed) : 0; }

static void wake_and_release(void) {
    while (sem_wait(&alarmed)) continue;
    release_all();
}

static void alarm_thread(void) {
    sem_init(&alarmed, 0, 0);
    signal(SIGALRM, ring);
    alarm(2);
    pthread_t thread = rank == 0 ? spawn(wake_and_release) : 0;
    get(0, 0);
    if (rank == 0) pthread_join(thread, NULL);
}

static void slow_rank(void) {
    if (rank == 0) sleep(2), put(1, 0);
    if (rank == 1) get(0, 0);
}

static void until_input(void) {
    if (rank == 0) puts("waiting"), getchar(), put(1, 9);
    if (rank == 1) get(0, 9);
}

static void matching_types(void) {
    MPI_Datatype pairs;
    MPI_Type_vector(2, 1, 2, MPI_INT, &pairs);
    MPI_Type_commit(&pairs);
    MPI_Datatype types[] = {pairs, MPI_PACKED, MPI_BYTE, MPI_INT32_T};
    for (int n = 0; n < LENGTH(types); n++) {
        if (rank == 0) MPI_Send(numbers, 3, MPI_INT, 1, 0, WORLD);
        if (rank == 1) MPI_Recv(numbers, 100, types[n], 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* The struct's bounds are those of its second member alone. */
static void struct_bounds(void) {
    MPI_Datatype resized, record, mended;
    MPI_Type_create_resized(MPI_INT, 0, 8, &resized);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, resized}, &record);
    MPI_Type_create_resized(record, 0, 16, &mended);
    MPI_Type_commit(rank == 1 ? &record : &mended);
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
    struct {
        const char *name;
        void (*body)(void);
    } cases[] = {
        CASE(cycle),        CASE(head_to_head),       CASE(needs_buffering), CASE(wrong_tag),
        CASE(wrong_source), CASE(wrong_communicator), CASE(named),           CASE(missing_barrier),
        CASE(never_sent),   CASE(joined_thread),      CASE(other_kind),      CASE(other_root),
        CASE(other_size),   CASE(other_operation),    CASE(other_block),     CASE(other_type),
        CASE(left_request), CASE(left_message),       CASE(crash),           CASE(slow_thread),
        CASE(alarm_thread), CASE(slow_rank),          CASE(until_input),     CASE(matching_types),
        CASE(struct_bounds),
    };
    int level, n = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    while (strcmp(cases[n].name, argv[1])) CHECK(++n < LENGTH(cases));
    cases[n].body();
    return MPI_Finalize();
}
