/* The timing loop on two processes with no MPI, pinned to the first two CPUs that they may use. */
#pragma once
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../timing.h"

/* What a process publishes when it meets the other. A batch starts with a meeting, which guards `seconds`. */
typedef struct {
    _Alignas(128) atomic_long meetings;
    double seconds;
} Post;

static Post *posts;
static long meetings;
static pid_t other;

static void give_up(void) { exit(3); }

static void need(int ok, const char *what) {
    if (!ok) perror(what), give_up();
}

/* Memory that both processes have, if it is taken before they part. */
static void *shared(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(memory != MAP_FAILED, "mmap");
    return memory;
}

static void meet(void) {
    atomic_store_explicit(&posts[rank].meetings, ++meetings, memory_order_release);
    while (atomic_load_explicit(&posts[peer].meetings, memory_order_acquire) < meetings) {}
}

static double slowest(double seconds) {
    posts[rank].seconds = seconds;
    meet();
    return seconds > posts[peer].seconds ? seconds : posts[peer].seconds;
}

static void child_ended(int signal) {
    (void)signal;
    _exit(3);
}

/* Forks. Either process ends when the other does, so that neither spins for ever. */
static void part(void) {
    cpu_set_t allowed, mine;
    sched_getaffinity(0, sizeof allowed, &allowed);
    if (CPU_COUNT(&allowed) < 2) fputs("floor: two CPUs are needed\n", stderr), give_up();
    posts = shared(2 * sizeof *posts);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = child_ended, .sa_flags = SA_NOCLDSTOP}, NULL);
    pid_t parent = getpid(), child = fork();
    need(child >= 0, "fork");
    size = 2, rank = child == 0, peer = !rank, other = rank ? parent : child;
    if (rank == 1) prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, other); /* Lets a child copy from its parent where Yama is on. */

    CPU_ZERO(&mine);
    for (int cpu = 0, nth = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth++ == rank) CPU_SET(cpu, &mine);
    need(!sched_setaffinity(0, sizeof mine, &mine), "sched_setaffinity");
}
