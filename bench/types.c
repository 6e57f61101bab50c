/* Times datatypes against hand-written loops, on two ranks: packing, unpacking, a ping-pong, and a copy from
 * one such layout to another. By hand, the ping-pong packs, sends plain bytes and unpacks.
 * Usage: types [LAYOUT]...
 * The rows of the loops begin with "hand/". */
#include "layouts.h"

enum { MOST = 4 << 20 };

static char *a, *b, *packed, **wanted;

/* The layout being timed: `count` of `type` are `steps` turns of its loops, and `bytes` long when packed. */
static MPI_Datatype type;
static Loops loops;
static int count, steps, bytes, by_hand;

static int pack(int n) {
    (void)n;
    if (by_hand) loops.pack(a, packed, steps);
    else MPI_Pack(a, count, type, packed, bytes, &(int){0}, WORLD);
    return 1;
}

static int unpack(int n) {
    (void)n;
    if (by_hand) loops.unpack(packed, b, steps);
    else MPI_Unpack(packed, bytes, &(int){0}, b, count, type, WORLD);
    return 1;
}

static int copy(int n) {
    (void)n;
    if (by_hand) loops.copy(a, b, steps);
    else MPI_Allgather(a, count, type, b, count, type, MPI_COMM_SELF);
    return 1;
}

/* Every layout has data in its first byte. */
static int pingpong(int n) {
    for (int turn = 0; turn < 2; turn++) {
        char mark = (long)stamp + turn;
        if (rank == turn) {
            a[0] = mark;
            if (by_hand) pack(n), MPI_Send(packed, bytes, MPI_BYTE, peer, 0, WORLD);
            else MPI_Send(a, count, type, peer, 0, WORLD);
        } else {
            if (by_hand) MPI_Recv(packed, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE), unpack(n);
            else MPI_Recv(b, count, type, peer, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(b[0] == mark);
        }
    }
    return 2;
}

/* The datatype and the loops must move the same bytes, and no others. */
static void check_agreement(void) {
    static char expected[MOST];
    memset(expected, 0, MOST);
    loops.copy(a, expected, steps);
    for (int way = 0; way < 3; way++) {
        memset(b, 0, MOST), memset(packed, 0, bytes);
        by_hand = way == 0;
        if (way == 2) copy(0);
        else pack(0), by_hand = !by_hand, unpack(0);
        CHECK(!memcmp(b, expected, MOST));
    }
}

static void compare(const char *layout, const char *job, Pattern *pattern) {
    for (by_hand = 0; by_hand < 2; by_hand++) {
        char row[64];
        snprintf(row, sizeof row, "%s%s:%s", by_hand ? "hand/" : "", layout, job);
        measure(row, pattern, bytes);
    }
}

static void time_layout(const char *name, Loops its_loops, int its_steps, MPI_Datatype its_type, int its_count) {
    int chosen = !*wanted;
    for (char **word = wanted; *word; word++) chosen |= !strcmp(*word, name);
    loops = its_loops, steps = its_steps, type = its_type, count = its_count;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    bytes *= count;
    if (chosen) {
        check_agreement();
        compare(name, "pack", pack);
        compare(name, "unpack", unpack);
        compare(name, "copy", copy);
        compare(name, "pingpong", pingpong);
    }
    MPI_Type_free(&type);
}

#define TIME(layout, steps, type, count) time_layout(#layout, layout, steps, type, count)
#define TIME_VECTOR(layout, blocks, length, element) TIME(layout, blocks, vector(blocks, length, element), 1)

int main(int argc, char **argv) {
    join_world(&argc, &argv);
    CHECK(size == 2);
    wanted = argv + 1;
    batch_seconds /= 8; /* There are many rows. */
    a = malloc(MOST), b = malloc(MOST), packed = malloc(MOST);
    for (int i = 0; i < MOST; i++) a[i] = 1 + i % 251;

    TIME(face_x, 1, face(0), 1);
    TIME(face_y, EDGE, face(1), 1);
    TIME(face_z, EDGE * EDGE, face(2), 1);
    TIME_VECTOR(doubles_1, 16, 1, MPI_DOUBLE);
    TIME_VECTOR(doubles_1, 32768, 1, MPI_DOUBLE);
    TIME_VECTOR(doubles_2, 4096, 2, MPI_DOUBLE);
    TIME_VECTOR(doubles_3, 4096, 3, MPI_DOUBLE);
    TIME_VECTOR(doubles_5, 2048, 5, MPI_DOUBLE);
    TIME_VECTOR(doubles_8, 1024, 8, MPI_DOUBLE);
    TIME_VECTOR(doubles_12, 1024, 12, MPI_DOUBLE);
    TIME_VECTOR(doubles_16, 512, 16, MPI_DOUBLE);
    TIME_VECTOR(floats_1, 16384, 1, MPI_FLOAT);
    TIME_VECTOR(floats_3, 4096, 3, MPI_FLOAT);
    TIME(padded, 4, padded_type(), 4);
    TIME(padded, 8192, padded_type(), 8192);
    TIME(holed, 4, holed_type(), 4);
    TIME(holed, 2048, holed_type(), 2048);
    TIME(tagged, 4096, tagged_type(), 4096);
    TIME(picked, PICKS, indexed(0), 1);
    TIME(ragged, PICKS, indexed(1), 1);
    TIME(nested_4, 2048, nested(2048, 11, 4, 1), 1);
    TIME(nested_30, 128, nested(128, 131, 30, 2), 1);
    return MPI_Finalize();
}
