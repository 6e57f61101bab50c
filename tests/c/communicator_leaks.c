/* Making and freeing communicators, groups, keys and info objects leaves the heap as it was: a
 * million of each on one rank, fewer on more, or as many as the argument says.
 * ranks: 1 2 */
#include "comms.h"
#include "heap.h"

/* The rarer constructors. */
static void variety(MPI_Comm parent, MPI_Group group) {
    MPI_Comm made[6];
    MPI_Request request;
    MPI_Info info;
    int key, count = 5;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(parent, key, NULL), MPI_Comm_free_keyval(&key), MPI_Comm_get_info(parent, &info);
    CHECK_OK(MPI_Comm_idup_with_info(parent, info, &made[0], &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_OK(MPI_Comm_split(parent, rank, 0, &made[1]));
    CHECK_OK(MPI_Comm_create_group(parent, group, 0, &made[2]));
    CHECK_OK(MPI_Cart_create(parent, 1, &size, &size, 0, &made[3]));
    CHECK_OK(MPI_Dist_graph_create(parent, 1, &rank, (int[]){1}, &right, &size, info, 0, &made[4]));
    if (size == 2) CHECK_OK(MPI_Intercomm_create(made[1], 0, parent, right, 0, &made[count++]));
    while (count--) MPI_Comm_free(&made[count]);
    MPI_Info_free(&info);
}

static void cycle(long times, int rarity) {
    for (long i = 0; i < times; i++) {
        MPI_Comm comm;
        MPI_Group group;
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm)), MPI_Comm_group(comm, &group);
        if (i % rarity == 0) variety(comm, group);
        MPI_Comm_free(&comm), MPI_Group_free(&group);
    }
}

int main(int argc, char **argv) {
    start_returning(MPI_THREAD_SINGLE);
    long times = argc > 1 ? atol(argv[1]) : size == 1 ? 1000000 : 500;
    int rarity = times > 1000 ? 100 : 1;
    cycle(2 * rarity + 20, rarity);
    long before = heap();
    cycle(times, rarity);
    /* The smallest block, lost each time, would come to at least twice this. */
    if (heap() - before > 8000) FAIL("the heap grew by %ld bytes", heap() - before);
    return MPI_Finalize();
}
