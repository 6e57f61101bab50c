/* ranks: 2 3 5
 *
 * A rank that gets fewer or more bytes than it expects has an error, and so has one that meets
 * another collective than its own. The communicator stays usable. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define MEBI (1 << 20)
static int out[MEBI], in[MEBI], me, ranks;

/* The call fails for counts or order if this rank is misled, and all ranks are then in step again. */
#define DISAGREES(misled, call) disagrees(__LINE__, misled, call)

static void disagrees(int line, int misled, int code) {
    int class = MPI_SUCCESS, one = 1, sum = 0;
    if (code != MPI_SUCCESS) MPI_Error_class(code, &class);
    if (misled && class != MPI_ERR_TRUNCATE && class != MPI_ERR_NOT_SAME)
        check_failed(__FILE__, line, "the call gave error class %d", class);
    CHECK_OK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD));
    CHECK_EQ(sum, ranks);
}

static void with_counts(int first, int others) {
    int count = me == 0 ? first : others;
    MPI_Request request;
    DISAGREES(1, MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD));
    CHECK_OK(MPI_Iallreduce(out, in, count, MPI_INT, MPI_SUM, WORLD, &request));
    DISAGREES(1, MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Allreduce_init(out, in, count, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request));
    CHECK_OK(MPI_Start(&request));
    DISAGREES(1, MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Request_free(&request));
    if (first > 100) return;
    DISAGREES(me != 0, MPI_Bcast(in, count, MPI_INT, 0, WORLD));
    DISAGREES(me == 0, MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, WORLD));
    DISAGREES(me != 0, MPI_Scan(out, in, count, MPI_INT, MPI_SUM, WORLD));
    DISAGREES(me != 0, MPI_Exscan(out, in, count, MPI_INT, MPI_SUM, WORLD));
    DISAGREES(1, MPI_Reduce_scatter_block(out, in, count, MPI_INT, MPI_SUM, WORLD));
    DISAGREES(me == 0, MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, 0, WORLD));
    DISAGREES(me != 0, MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, 0, WORLD));
    DISAGREES(1, MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, WORLD));
    DISAGREES(1, MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD));
    DISAGREES(1, MPI_Allgather(out, first, MPI_INT, in, others, MPI_INT, WORLD));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    with_counts(4, 2);
    with_counts(2, 4);
    with_counts(MEBI, MEBI / 2);
    /* The two send each other messages of the same length. */
    if (ranks == 2)
        DISAGREES(1, me == 0 ? MPI_Allgather(out, 1, MPI_INT, in, 1, MPI_INT, WORLD)
                             : MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD));
    MPI_Finalize();
    return 0;
}
