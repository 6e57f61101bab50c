/* Every rank waits for a message from rank 0's second thread, which sleeps first. The argument says
 * on what. Something outside the process ends each sleep, except in the cases named "stuck_…". */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ring.h"

/* Seconds: long enough for a false report. */
#define DELAY 2

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    sem_t semaphore, ready;
    int is_over;
} *shared;
static sem_t own;
static const char *name;

static int is(const char *other) { return !strcmp(name, other); }

static void post(int signal) { (void)signal, sem_post(&own); }

static void share(void) {
    pthread_mutexattr_t mutex;
    pthread_condattr_t condition;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&mutex), pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    pthread_condattr_init(&condition), pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->mutex, &mutex), pthread_cond_init(&shared->condition, &condition);
    sem_init(&shared->semaphore, 1, 0), sem_init(&shared->ready, 1, 0);
}

static void be_child(void) {
    if (is("mutex")) pthread_mutex_lock(&shared->mutex);
    sem_post(&shared->ready);
    sleep(DELAY);
    if (!is("mutex")) pthread_mutex_lock(&shared->mutex);
    shared->is_over = 1;
    pthread_cond_signal(&shared->condition), pthread_mutex_unlock(&shared->mutex), sem_post(&shared->semaphore);
    if (is("interrupt")) kill(getppid(), SIGINT);
    _exit(0);
}

static void arrange(void) {
    timer_t timer;
    share();
    sem_init(&own, 0, 0);
    if (is("interrupt")) signal(SIGINT, post);
    if (is("timer")) {
        signal(SIGFPE, post);
        CHECK_EQ(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGFPE}, &timer), 0);
        CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){.it_value = {DELAY, 0}}, NULL), 0);
    }
    if (!fork()) be_child();
    sem_wait(&shared->ready);
}

static void *sleep_and_send(void *nothing) {
    if (is("mutex") || is("condition")) {
        pthread_mutex_lock(&shared->mutex);
        while (!shared->is_over) pthread_cond_wait(&shared->condition, &shared->mutex);
    } else if (is("semaphore")) {
        sem_wait(&shared->semaphore);
    } else if (!strncmp(name, "shrimpi-", 8)) {
        pthread_setname_np(pthread_self(), name);
        sleep(DELAY);
    } else {
        while (sem_wait(&own)) continue;
    }
    for (int to = 0; to < size; to++) MPI_Send(NULL, 0, MPI_INT, to, 0, MPI_COMM_WORLD);
    return nothing;
}

static void *receive(void *nothing) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return nothing;
}

int main(int argc, char **argv) {
    int provided, has_sleeper = !strcmp(getenv("PMI_RANK"), "0");
    pthread_t thread;
    name = argv[argc - 1];
    if (has_sleeper) arrange();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    join_ring();
    if (is("stuck_join")) {
        signal(SIGUSR1, post);
        CHECK_EQ(pthread_create(&thread, NULL, receive, NULL), 0);
        return pthread_join(thread, NULL);
    }
    if (is("stuck_pool")) {
        int threads = 0;
#pragma omp parallel num_threads(3) reduction(+ : threads)
        threads++;
        CHECK_EQ(threads, 3);
    }
    if (has_sleeper) CHECK_EQ(pthread_create(&thread, NULL, sleep_and_send, NULL), 0);
    receive(NULL);
    if (has_sleeper) pthread_join(thread, NULL), wait(NULL);
    return MPI_Finalize();
}
