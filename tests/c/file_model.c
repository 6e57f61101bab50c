/* Random views, hints and calls against a model: the file as an array of bytes. All ranks draw the same
 * numbers, and each works out what every rank does. Arguments: the first seed, and how many. */
#include "file.h"

enum { ROOM = 1 << 18, MOST_RANKS = 8, MOST_CELLS = 4096, MOST_INTS = 3000, UNTOUCHED = 0x55555555 };

static unsigned char model[ROOM], found[ROOM];
static long long model_size, shared_at;
static unsigned long long state;
static int seed, is_external;

static int below(int limit) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state >> 33) % limit;
}

/* Each rank's view: the cells, of one int each, that it has in a tile of `extent` cells. */
static struct { int count, cells[MOST_CELLS]; long long start, at; } views[MOST_RANKS];
static int extent, is_common;

static long long offset_of(int who, long long position) {
    int count = views[who].count;
    return views[who].start + 4 * (position / count * extent + views[who].cells[position % count]);
}

/* The first position that begins at or after the file's end. */
static long long end_of(int who) {
    long long position = 0;
    while (offset_of(who, position) < model_size) position++;
    return position;
}

/* Deals the cells of a tile to the ranks, leaving some to nobody, and returns this rank's filetype. */
static MPI_Datatype deal(int owners[], int me) {
    MPI_Datatype inner, outer, tile;
    int run = 1 + below(below(4) ? 4 : 100), seats = size + below(2), rows = 1 + below(6);
    int lengths[MOST_CELLS], starts[MOST_CELLS], blocks = 0;
    switch (below(4)) {
    case 0: /* Columns of a matrix. */
        extent = rows * seats * run;
        for (int i = 0; i < extent && i < MOST_CELLS; i++) owners[i] = i / run % seats;
        if (extent > MOST_CELLS) return deal(owners, me);
        MPI_Type_create_subarray(2, (int[]){rows, seats * run}, (int[]){rows, run}, (int[]){0, me * run}, MPI_ORDER_C, MPI_INT, &tile);
        return tile;
    case 1: /* A cyclic array, whose last block may be short, and of which a rank may get nothing. */
        extent = 1 + below(400);
        for (int i = 0; i < extent; i++) owners[i] = i / run % seats;
        MPI_Type_create_darray(seats, me, 1, &extent, (int[]){MPI_DISTRIBUTE_CYCLIC}, &run, &seats, MPI_ORDER_C, MPI_INT, &tile);
        return tile;
    default: /* Blocks of any length, some empty, in a pattern that repeats. */
        extent = 0;
        for (int left = 1 + below(40); left-- && (extent + run) * rows <= MOST_CELLS;) {
            int owner = below(seats), length = extent ? below(run + 1) : 1;
            if (owner == me) lengths[blocks] = length, starts[blocks++] = extent;
            while (length--) owners[extent++] = owner;
        }
        MPI_Type_indexed(blocks, lengths, starts, MPI_INT, &inner);
        MPI_Type_create_hvector(rows, 1, 4 * extent, inner, &outer);
        for (int i = extent; i < extent * rows; i++) owners[i] = owners[i - extent];
        extent *= rows;
        MPI_Type_create_resized(outer, 0, 4 * extent, &tile);
        MPI_Type_free(&inner);
        MPI_Type_free(&outer);
        return tile;
    }
}

static void change_view(MPI_File file) {
    int owners[MOST_CELLS], start = below(3) ? below(100) : below(20000);
    is_common = below(4) == 0, is_external = below(4) == 0, shared_at = 0;
    MPI_Datatype tile = deal(owners, is_common ? 0 : rank);
    for (int who = 0; who < size; who++) {
        views[who].count = 0, views[who].start = start, views[who].at = 0;
        for (int i = 0; i < extent; i++)
            if (owners[i] == (is_common ? 0 : who)) views[who].cells[views[who].count++] = i;
    }
    set_view(file, start, MPI_INT, tile, is_external ? "external32" : "native");
}

static void change_hint(MPI_File file) {
    const char *choices[] = {"romio_cb_read", "romio_cb_write", "romio_ds_read", "romio_ds_write"};
    const char *values[] = {"automatic", "enable", "enable", "disable"};
    const char *sizes[] = {"cb_buffer_size", "striping_unit", "ind_rd_buffer_size", "cb_nodes"};
    char number[16];
    int key = below(4), value = below(4);
    set_hint(file, choices[key], values[value]);
    key = below(4);
    snprintf(number, sizeof number, "%d", key == 3 ? 1 + below(size + 1) : 200 + below(8000));
    set_hint(file, sizes[key], number);
}

enum { AT, AT_ALL, I_AT, I_AT_ALL, AT_SPLIT, OWN, OWN_ALL, I_OWN, I_OWN_ALL, OWN_SPLIT, ORDERED, ORDERED_SPLIT, SHARED, I_SHARED, CALLS };

#define DEFINE(way) \
    static void way##_by(int call, MPI_File f, MPI_Offset at, int *data, int n, MPI_Datatype type, MPI_Status *status) { \
        MPI_Request request = MPI_REQUEST_NULL; \
        CHECK_OK(call == AT          ? MPI_File_##way##_at(f, at, data, n, type, status) \
                 : call == AT_ALL    ? MPI_File_##way##_at_all_c(f, at, data, n, type, status) \
                 : call == I_AT      ? MPI_File_i##way##_at_c(f, at, data, n, type, &request) \
                 : call == I_AT_ALL  ? MPI_File_i##way##_at_all(f, at, data, n, type, &request) \
                 : call == AT_SPLIT  ? MPI_File_##way##_at_all_begin(f, at, data, n, type) \
                 : call == OWN       ? MPI_File_##way##_c(f, data, n, type, status) \
                 : call == OWN_ALL   ? MPI_File_##way##_all(f, data, n, type, status) \
                 : call == I_OWN     ? MPI_File_i##way(f, data, n, type, &request) \
                 : call == I_OWN_ALL ? MPI_File_i##way##_all_c(f, data, n, type, &request) \
                 : call == OWN_SPLIT ? MPI_File_##way##_all_begin_c(f, data, n, type) \
                 : call == ORDERED   ? MPI_File_##way##_ordered(f, data, n, type, status) \
                 : call == SHARED    ? MPI_File_##way##_shared(f, data, n, type, status) \
                 : call == I_SHARED  ? MPI_File_i##way##_shared(f, data, n, type, &request) \
                                     : MPI_File_##way##_ordered_begin(f, data, n, type)); \
        if (request != MPI_REQUEST_NULL) CHECK_OK(MPI_Wait(&request, status)); \
        if (call == AT_SPLIT) CHECK_OK(MPI_File_##way##_at_all_end(f, data, status)); \
        if (call == OWN_SPLIT) CHECK_OK(MPI_File_##way##_all_end(f, data, status)); \
        if (call == ORDERED_SPLIT) CHECK_OK(MPI_File_##way##_ordered_end(f, data, status)); \
    }
DEFINE(read)
DEFINE(write)

static unsigned stored(unsigned value) { return is_external ? __builtin_bswap32(value) : value; }

/* This rank's call: `count` ints at `at`, which lie `spacing` apart in memory. */
static void make_call(MPI_File file, int call, int writes, long long at, int count, int spacing, int salt) {
    static int data[3 * MOST_INTS];
    MPI_Datatype spaced;
    MPI_Status status;
    int whole = 0, bytes;
    for (int i = 0; i < 3 * MOST_INTS; i++) data[i] = writes && i % spacing == 0 ? salt + i / spacing * 257 : UNTOUCHED;
    MPI_Type_create_resized(MPI_INT, 0, 4 * spacing, &spaced);
    MPI_Type_commit(&spaced);
    (writes ? write_by : read_by)(call, file, at, data, count, spaced, &status);
    MPI_Type_free(&spaced);
    while (whole < count && (writes || offset_of(rank, at + whole) + 4 <= model_size)) whole++;
    /* The file may end within an int, whose first bytes count unless they need converting. */
    long long part = whole < count && !is_external ? model_size - offset_of(rank, at + whole) : 0;
    bytes = 4 * whole + (part > 0 ? part : 0);
    if (count_of(&status, MPI_BYTE) != bytes) FAIL("seed %d: call %d moved %lld bytes, not %d", seed, call, count_of(&status, MPI_BYTE), bytes);
    for (int i = 0; i < 3 * MOST_INTS && !writes; i++) {
        unsigned want = UNTOUCHED;
        int length = i % spacing ? 0 : bytes - 4 * (i / spacing);
        if (length > 0) memcpy(&want, model + offset_of(rank, at + i / spacing), length < 4 ? length : 4);
        if ((unsigned)data[i] != stored(want)) FAIL("seed %d: call %d read a wrong int %d", seed, call, i);
    }
}

static void access_file(MPI_File file) {
    int call = below(is_common ? CALLS : ORDERED), writes = below(2), most = below(3) ? MOST_INTS : 10;
    int is_own = call >= OWN && call <= OWN_SPLIT, counts[MOST_RANKS], salts[MOST_RANKS], spacing = 1;
    long long places[MOST_RANKS], free_from = 0;
    for (int who = 0; who < size; who++) {
        /* Writers that have the same view keep apart. */
        long long at = call >= ORDERED ? shared_at : is_common && writes ? free_from + below(3) : below(most);
        int count = below(5) && views[who].count ? below(most) : 0, apart = 1 + below(3);
        if (is_own && !(is_common && writes) && below(2)) at = views[who].at;
        else if (is_own && who == rank) CHECK_OK(MPI_File_seek(file, at - views[who].at, MPI_SEEK_CUR));
        while (count && offset_of(who, at + count) + 4 >= ROOM) count /= 2;
        places[who] = at, counts[who] = count, salts[who] = below(1 << 30), free_from = at + count;
        if (who == rank) spacing = apart;
        if (call >= ORDERED) shared_at += count;
        if (is_own) views[who].at = at + count;
    }
    for (int turn = 0; turn < (call >= SHARED ? size : 1); turn++) {
        if (call < SHARED || turn == rank) make_call(file, call, writes, places[rank], counts[rank], spacing, salts[rank]);
        MPI_Barrier(WORLD);
    }
    /* A read that meets the end may leave the pointer there. */
    if (is_own && !writes) CHECK_OK(MPI_File_seek(file, views[rank].at, MPI_SEEK_SET));
    for (int who = 0; who < size && writes; who++)
        for (int i = 0; i < counts[who]; i++) {
            long long offset = offset_of(who, places[who] + i);
            memcpy(model + offset, &(unsigned){stored(salts[who] + i * 257)}, 4);
            if (offset + 4 > model_size) model_size = offset + 4;
        }
}

static void check_file(MPI_File file) {
    MPI_Offset number;
    CHECK_EQ(plain_read("model", found, ROOM), model_size);
    if (memcmp(found, model, model_size)) FAIL("seed %d: the file differs from its model", seed);
    CHECK_OK(MPI_File_get_size(file, &number));
    CHECK_EQ(number, model_size);
    CHECK_OK(MPI_File_get_position_shared(file, &number));
    CHECK_EQ(number, shared_at);
    CHECK_OK(MPI_File_get_position(file, &number));
    CHECK_EQ(number, views[rank].at);
    if (views[rank].count) {
        CHECK_OK(MPI_File_get_byte_offset(file, views[rank].at, &number));
        CHECK_EQ(number, offset_of(rank, views[rank].at));
        CHECK_OK(MPI_File_seek(file, 0, MPI_SEEK_END));
        CHECK_OK(MPI_File_get_position(file, &number));
        CHECK_EQ(number, end_of(rank));
        CHECK_OK(MPI_File_seek(file, views[rank].at, MPI_SEEK_SET));
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    enter_folder();
    CHECK(size <= MOST_RANKS);
    int first = argc > 2 ? atoi(argv[1]) : 0, seeds = argc > 2 ? atoi(argv[2]) : 8;
    for (seed = first; seed < first + seeds; seed++) {
        MPI_File file = scratch_file("model");
        state = 1000 * seed + size, model_size = 0;
        memset(model, 0, ROOM);
        for (int step = 0; step < 30; step++) {
            int what = step ? below(16) : 0;
            if (what < 3) change_view(file);
            else if (what < 5) change_hint(file);
            else if (what == 5) CHECK_OK(MPI_File_set_atomicity(file, below(3) == 0));
            else if (what == 6) {
                model_size = below(40000);
                memset(model + model_size, 0, ROOM - model_size);
                CHECK_OK(MPI_File_set_size(file, model_size));
            } else access_file(file);
            check_file(file);
        }
        CHECK_OK(MPI_File_close(&file));
    }
    return leave_folder();
}
