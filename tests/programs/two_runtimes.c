/* Starts MPI again in the library that the argument names, as a C library in a Rust program would. */
#include <dlfcn.h>
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int (*init)(int *, char ***) = dlsym(dlopen(argv[1], RTLD_NOW), "PMPI_Init");
    init(0, 0);
    return MPI_Finalize();
}
