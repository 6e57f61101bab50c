/* Splitting by hardware, with each rank on one CPU. ranks: 3 */
#define _GNU_SOURCE
#include <sched.h>

#include "check.h"

/* How many ranks share this one's `resource`. */
static int sharing(const char *resource) {
    MPI_Info info;
    MPI_Comm comm;
    int size = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    if (comm != MPI_COMM_NULL) MPI_Comm_size(comm, &size), MPI_Comm_free(&comm);
    MPI_Info_free(&info);
    return size;
}

int main(void) {
    int cpus[3], own = sched_getcpu(), same = 0;
    cpu_set_t set;
    MPI_Init(NULL, NULL);
    CPU_ZERO(&set);
    CPU_SET(own, &set);
    CHECK(!sched_setaffinity(0, sizeof set, &set));
    MPI_Allgather(&own, 1, MPI_INT, cpus, 1, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < 3; i++) same += cpus[i] == own;
    CHECK_EQ(sharing("hwloc://PU"), same);
    int core = sharing("Core"), cache = sharing("l2"), socket = sharing("socket");
    CHECK(same <= core && core <= cache && cache <= socket && sharing("NUMANode") >= core);
    CHECK_EQ(sharing("Machine"), 3);
    CHECK_EQ(sharing("Teapot"), 0);
    MPI_Finalize();
    return 0;
}
