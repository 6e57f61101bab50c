/* The odd ranks' main threads exit before MPI_Init_thread. With an argument, the job then deadlocks. */
#include <pthread.h>

#include "traffic.h"

static pthread_t main_thread;
static int deadlocks;

static void *run(void *is_heir) {
    int provided;
    MPI_Comm host;
    if (is_heir) {
        /* The join returns a moment before the kernel has taken the thread apart. */
        CHECK_EQ(pthread_join(main_thread, NULL), 0);
        while (!access("/proc/self/ns/net", F_OK)) usleep(1000);
    }
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    join_ring();
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &provided);
    CHECK_EQ(provided, size);
    traffic();
    if (deadlocks) MPI_Probe(left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    exit(MPI_Finalize());
}

int main(int argc, char **argv) {
    pthread_t heir;
    main_thread = pthread_self(), deadlocks = argc > 1;
    if (atoi(getenv("PMI_RANK")) % 2 == 0) run(NULL);
    CHECK_EQ(pthread_create(&heir, NULL, run, argv), 0);
    pthread_exit(NULL);
}
