/* With "signal", the ranks work until one is sent a signal, agree on that, and take 3 s to save their state.
 * With "results", rank 1 fails after MPI_Finalize, while rank 0 takes 3 s to write. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

static volatile sig_atomic_t caught;

static void note(int signal) { caught = signal; }

int main(int argc, char **argv) {
    int rank, agreed = !strcmp(argv[argc - 1], "results"), fails = agreed;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    signal(SIGTERM, note), signal(SIGINT, note), signal(SIGUSR1, note);
    puts("ready");
    while (!agreed) usleep(10000), MPI_Allreduce(&(int){caught}, &agreed, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Finalize();
    if (fails && rank == 1) return 1;
    for (int tenth = 0; tenth < 30; tenth++) usleep(100000);
    printf("saved after %d\n", agreed);
    return 0;
}
