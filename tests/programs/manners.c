/* The helper thread costs nothing while nothing is under way, and keeps out of signals and forks.
 * Usage: manners THREADS   how many threads a rank should have */
#define _GNU_SOURCE
#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ring.h"

#define WORLD MPI_COMM_WORLD
enum { COUNT = 1 << 20 };

static int threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* How often the other threads have gone to sleep. */
static long foreign_sleeps(void) {
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all), getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

static void swap(int *message, int *room, void (*meanwhile)(void)) {
    MPI_Request requests[2];
    MPI_Irecv(room, COUNT, MPI_INT, left, 0, WORLD, requests);
    MPI_Isend(message, COUNT, MPI_INT, right, 0, WORLD, requests + 1);
    meanwhile();
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check_room(room, COUNT);
}

static void forks(void) {
    int status;
    pid_t child = fork();
    if (child == 0) exit(threads() == 1 ? 7 : 1);
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
}

/* A thread that did not block the signal would be killed by it, and the process with it. */
static void signals(void) {
    int caught;
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR2), sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR2);
    usleep(20000);
    CHECK(!sigwait(&set, &caught) && caught == SIGUSR2);
}

/* Neither blocking calls, nor early messages, nor a computation wake the helper. */
static void rests(int *message, int *room) {
    for (long before = -1; before != foreign_sleeps(); usleep(250000)) before = foreign_sleeps();
    MPI_Barrier(WORLD);
    long before = foreign_sleeps();
    for (int round = 0; round < 20; round++) {
        MPI_Send(message, 1, MPI_INT, right, 1, WORLD);
        usleep(15000);
        MPI_Recv(room, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, room, 1000, MPI_INT, MPI_MAX, WORLD);
    }
    CHECK_EQ(foreign_sleeps(), before);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    join_ring();
    int *message = new_message(COUNT), *room = new_room(COUNT);
    CHECK_EQ(threads(), atoi(argv[1]));
    for (int round = 0; round < 10; round++) swap(message, room, forks);
    swap(message, room, signals);
    rests(message, room);
    MPI_Finalize();
    /* A thread that has been joined is listed for a moment longer. */
    while (threads() > 1) usleep(1000);
    free(message), free(room);
    return 0;
}
