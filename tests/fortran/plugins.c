/* Loads Fortran libraries apart from each other, as Python does. MPI_IN_PLACE must be known in each. */
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv) {
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQ(argc, 3);
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library) FAIL("%s", dlerror());
        int (*count_ranks)(void) = dlsym(library, "count_ranks");
        CHECK_EQ(count_ranks(), size);
    }
    MPI_Finalize();
    return 0;
}
