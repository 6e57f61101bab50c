/* Prints those of the named functions that raise MPI_ERR_UNSUPPORTED_OPERATION when every argument is zero.
 * Each must exist with its PMPI name too, and must return. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

typedef int any_function(long, long, long, long, long, long, long, long, long, long, long, long, long, long);
enum { STUB = 77 };

static int try(any_function *function) {
    int class = 0;
    alarm(60);
    int code = function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    MPI_Error_class(code, &class);
    return class == MPI_ERR_UNSUPPORTED_OPERATION ? STUB : 0;
}

int main(int argc, char **argv) {
    int level, status;
    MPI_Init(NULL, NULL);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int i = 1; i < argc; i++) {
        char twin[100];
        snprintf(twin, sizeof twin, "P%s", argv[i]);
        any_function *function = dlsym(RTLD_DEFAULT, argv[i]);
        if (!function || !dlsym(RTLD_DEFAULT, twin)) FAIL("%s or %s is missing", argv[i], twin);
        if (!fork()) _exit(try(function));
        wait(&status);
        if (!WIFEXITED(status)) FAIL("%s has died of signal %d", argv[i], WTERMSIG(status));
        if (WEXITSTATUS(status) == STUB) puts(argv[i]), fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
