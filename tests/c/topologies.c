/* Cartesian, graph and distributed graph topologies.
 * ranks: 7 */
#include "comms.h"

#define WORLD MPI_COMM_WORLD
#define CHECK_INTS(got, ...) CHECK(!memcmp(got, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})))

static int kind_of(MPI_Comm comm) {
    int kind;
    CHECK_OK(MPI_Topo_test(comm, &kind));
    return kind;
}

static void dimensions(void) {
    int two[2] = {0}, three[3] = {0, 5, 0};
    CHECK_OK(MPI_Dims_create(72, 2, two)), CHECK_INTS(two, 9, 8);
    CHECK_CLASS(MPI_Dims_create(72, 3, three), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(72, -1, three), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(0, 3, three), MPI_ERR_ARG);
    CHECK_OK(MPI_Dims_create(60, 3, three)), CHECK_INTS(three, 4, 5, 3);
}

static void grid(void) {
    int dims[] = {2, 3}, periods[] = {0, 7}, coords[2], at, ends[2], row = rank / 3, column = rank % 3;
    MPI_Comm first, cart, slice;
    CHECK_CLASS(MPI_Cart_create(WORLD, 2, (int[]){4, 2}, periods, 0, &cart), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_create(WORLD, 2, (int[]){-2, -3}, periods, 0, &cart), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cart_create(WORLD, 2, (int[]){65536, 65536}, periods, 0, &cart), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cartdim_get(WORLD, &at), MPI_ERR_TOPOLOGY);
    CHECK_OK(MPI_Cart_map(WORLD, 2, (int[]){2, 0}, periods, &at));
    CHECK_EQ(at, MPI_UNDEFINED);
    MPI_Cart_map(WORLD, 2, dims, periods, &at);
    CHECK_EQ(at, rank < 6 ? rank : MPI_UNDEFINED);
    CHECK_OK(MPI_Cart_create(WORLD, 2, dims, periods, 1, &first));
    CHECK_EQ(first == MPI_COMM_NULL, rank == 6);
    if (rank == 6) return;

    MPI_Comm_dup(first, &cart), use_and_free(&first);
    CHECK_EQ(kind_of(cart), MPI_CART);
    CHECK_OK(MPI_Cart_get(cart, 2, dims, periods, coords));
    CHECK_INTS(dims, 2, 3), CHECK_INTS(periods, 0, 1), CHECK_INTS(coords, row, column);
    CHECK_OK(MPI_Cart_rank(cart, (int[]){1, -4}, &at)), CHECK_EQ(at, 5);
    MPI_Cart_shift(cart, 0, 1, &ends[0], &ends[1]);
    CHECK_INTS(ends, row ? rank - 3 : MPI_PROC_NULL, row ? MPI_PROC_NULL : rank + 3);
    MPI_Cart_shift(cart, 1, -0x7fffffff - 1, &ends[0], &ends[1]);
    CHECK_INTS(ends, row * 3 + (column + 2) % 3, row * 3 + (column + 1) % 3);
    CHECK_CLASS(MPI_Cart_rank(cart, (int[]){2, 0}, &at), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_coords(cart, 6, 2, coords), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Cart_coords(cart, 0, 1, coords), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_shift(cart, 2, 1, &ends[0], &ends[1]), MPI_ERR_DIMS);

    CHECK_OK(MPI_Cart_sub(cart, (int[]){1, 0}, &slice));
    CHECK(rank_in(slice) == row && size_of(slice) == 2), use_and_free(&slice);
    CHECK_OK(MPI_Cart_sub(cart, (int[]){0, 0}, &slice)), MPI_Cartdim_get(slice, &at);
    CHECK(at == 0 && size_of(slice) == 1), use_and_free(&slice);
    MPI_Comm_split(cart, 0, 0, &slice);
    CHECK_EQ(kind_of(slice), MPI_UNDEFINED), use_and_free(&slice), use_and_free(&cart);
}

static void graph(void) {
    int index[] = {3, 3, 4}, edges[] = {2, 0, 2, 0}, got[4] = {-1, -1, -1, -1}, counts[2];
    MPI_Comm comm;
    CHECK_CLASS(MPI_Graph_create(WORLD, 2, (int[]){0x7fffffff, 1}, edges, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Graph_create(WORLD, 2, index, edges, 0, &comm), MPI_ERR_RANK);
    CHECK_OK(MPI_Graph_create(WORLD, 0, NULL, NULL, 0, &comm)), CHECK(comm == MPI_COMM_NULL);
    MPI_Graph_map(WORLD, 3, index, edges, &counts[0]);
    CHECK_EQ(counts[0], rank < 3 ? rank : MPI_UNDEFINED);
    CHECK_OK(MPI_Graph_create(WORLD, 3, index, edges, 0, &comm));
    CHECK_EQ(comm == MPI_COMM_NULL, rank >= 3);
    if (rank >= 3) return;

    CHECK_EQ(kind_of(comm), MPI_GRAPH);
    MPI_Graphdims_get(comm, &counts[0], &counts[1]), CHECK_INTS(counts, 3, 4);
    MPI_Graph_neighbors_count(comm, 0, &counts[0]), MPI_Graph_neighbors_count(comm, 1, &counts[1]);
    CHECK_INTS(counts, 3, 0);
    MPI_Graph_neighbors(comm, 0, 2, got), CHECK_INTS(got, 2, 0, -1, -1);
    MPI_Graph_get(comm, 2, 4, counts, got), CHECK_INTS(counts, 3, 3), CHECK_INTS(got, 2, 0, 2, 0);
    CHECK_CLASS(MPI_Graph_neighbors(comm, 3, 4, got), MPI_ERR_RANK);
    use_and_free(&comm);
}

static void distributed(void) {
    int from[2], from_weights[2] = {-1, -1}, to[2], to_weights[2], counts[3], pair[] = {right, left};
    MPI_Comm comm;
    MPI_Info none = MPI_INFO_NULL;
    CHECK_CLASS(MPI_Dist_graph_create(WORLD, 1, &rank, (int[]){1}, &size, pair, none, 0, &comm), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Dist_graph_create(WORLD, 1, &rank, (int[]){-1}, pair, pair, none, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Dist_graph_create_adjacent(WORLD, 1, &left, from_weights, 1, &right, pair, none, 0, &comm),
                MPI_ERR_ARG);

    CHECK_OK(MPI_Dist_graph_create_adjacent(WORLD, 2, pair, MPI_UNWEIGHTED, 2, pair, MPI_UNWEIGHTED, none, 0, &comm));
    CHECK_EQ(kind_of(comm), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, &counts[0], &counts[1], &counts[2]), CHECK_INTS(counts, 2, 2, 0);
    CHECK_OK(MPI_Dist_graph_neighbors(comm, 2, from, from_weights, 2, to, MPI_UNWEIGHTED));
    CHECK_INTS(from, right, left), CHECK_INTS(to, right, left), CHECK_INTS(from_weights, -1, -1);
    use_and_free(&comm);

    /* Rank 3 names a ring of double edges, and the others name nothing. */
    int sources[7], degrees[7], targets[14], weights[14];
    for (int i = 0; i < 14; i++)
        sources[i / 2] = i / 2, degrees[i / 2] = 2, targets[i] = (i / 2 + 1) % 7, weights[i] = i;
    CHECK_OK(MPI_Dist_graph_create(WORLD, rank == 3 ? 7 : 0, sources, degrees, targets,
                                   rank == 3 ? weights : MPI_WEIGHTS_EMPTY, none, 0, &comm));
    MPI_Dist_graph_neighbors_count(comm, &counts[0], &counts[1], &counts[2]), CHECK_INTS(counts, 2, 2, 1);
    CHECK_OK(MPI_Dist_graph_neighbors(comm, 2, from, from_weights, 2, to, to_weights));
    CHECK_INTS(from, left, left), CHECK_INTS(from_weights, 2 * left, 2 * left + 1);
    CHECK_INTS(to, right, right), CHECK_INTS(to_weights, 2 * rank, 2 * rank + 1);
    use_and_free(&comm);
}

int main(void) {
    start_returning(MPI_THREAD_SINGLE);
    dimensions();
    grid();
    graph();
    distributed();
    return MPI_Finalize();
}
