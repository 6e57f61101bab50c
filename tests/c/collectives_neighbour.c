/* Collectives among neighbours. On 1 and 2 ranks, a ring's two neighbours are the same rank. */
#include "collectives.h"

/* Block b comes from `sources[b]`, where it was block `blocks[b]`. */
static void among(MPI_Comm comm, int in_degree, const int *sources, const int *blocks) {
    int me = rank_in(comm), out[4], in[4], ones[] = {1, 1, 1, 1}, order[] = {0, 1, 2, 3}, reverse[] = {3, 2, 1, 0};
    MPI_Count ones_c[] = {1, 1, 1, 1};
    MPI_Aint from[4], to[4];
    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    for (int b = 0; b < 4; b++) out[b] = 10 * me + b, MPI_Get_address(out + b, from + b), to[b] = b * sizeof(int);

    for (int call = 0; call < 5; call++) {
        unset(in, 4);
        if (call == 0) DO(Neighbor_allgather, Ineighbor_allgather, out, 1, MPI_INT, in, 1, MPI_INT, comm);
        if (call == 1)
            CHECK_OK(TRY(Neighbor_allgatherv, Ineighbor_allgatherv, , out, 1, MPI_INT, in, ones, reverse, MPI_INT, comm));
        if (call == 2) DO(Neighbor_alltoall, Ineighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, comm);
        if (call == 3)
            CHECK_OK(TRY(Neighbor_alltoallv, Ineighbor_alltoallv, , out, ones, order, MPI_INT, in, ones, reverse, MPI_INT, comm));
        if (call == 4)
            CHECK_OK(TRY(Neighbor_alltoallw, Ineighbor_alltoallw, _c, MPI_BOTTOM, ones_c, from, types, in, ones_c, to, types, comm));
        for (int b = 0; b < 4; b++) {
            int is_due = b < in_degree && sources[b] != MPI_PROC_NULL;
            CHECK_EQ(in[call % 2 ? 3 - b : b], is_due ? 10 * sources[b] + (call < 2 ? 0 : blocks[b]) : UNSET);
        }
    }
}

int main(void) {
    MPI_Comm grid, graph;
    start_returning(MPI_THREAD_SINGLE);
    int me = rank_in(MPI_COMM_WORLD), ranks = size_of(MPI_COMM_WORLD), sources[4], weights[] = {1, 1};
    CHECK_OK(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){ranks, 1}, (int[]){1, 0}, 0, &grid));
    MPI_Cart_shift(grid, 0, 1, sources, sources + 1);
    MPI_Cart_shift(grid, 1, 1, sources + 2, sources + 3);
    /* A chain with double edges: the ends have no sources, or no destinations. */
    int before[] = {me - 1, me - 1}, after[] = {me + 1, me + 1};
    CHECK_OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, me ? 2 : 0, before, weights, me + 1 < ranks ? 2 : 0,
                                            after, weights, MPI_INFO_NULL, 0, &graph));
    for (form = 0; form < FORMS; form++) {
        large = form % 2;
        among(grid, 4, sources, (int[]){1, 0, 3, 2});
        among(graph, me ? 2 : 0, before, (int[]){0, 1});
        CHECK_CLASS(TRY(Neighbor_allgather, Ineighbor_allgather, , &me, 1, MPI_INT, sources, 1, MPI_INT, MPI_COMM_WORLD),
                    MPI_ERR_TOPOLOGY);
    }
    MPI_Comm_free(&grid), MPI_Comm_free(&graph);
    return MPI_Finalize();
}
