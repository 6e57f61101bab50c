/* Files: names, modes, hints, pointers, atomic mode and representations.
 * ranks: 1 3 */
#include "file.h"

static void names(void) {
    const char *cases[][2] = {{"a:b", "a:b"}, {"ufs:plain", "plain"}, {"./nfs:x", "nfs:x"}, {" -\xff\n%s", " -\xff\n%s"},
                              {"lustre:folder/file", "lustre:folder/file"}};
    CHECK(rank != 0 || mkdir("lustre:folder", 0700) == 0);
    for (int i = 0; i < LENGTH(cases); i++) {
        MPI_File file = scratch_file(cases[i][0]);
        CHECK_EQ(access(cases[i][1], F_OK), 0);
        CHECK_EQ(chdir("/"), 0);
        CHECK_OK(MPI_File_close(&file));
        CHECK(file == MPI_FILE_NULL && chdir(folder) == 0 && access(cases[i][1], F_OK) != 0);
    }
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || rmdir("lustre:folder") == 0);
}

static void modes_and_sizes(void) {
    MPI_File file;
    MPI_Offset number;
    MPI_Group group;
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY | MPI_MODE_UNIQUE_OPEN, answer, ints[16];
    CHECK_OK(MPI_File_open(WORLD, "log", mode, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_get_amode(file, &answer));
    CHECK_EQ(answer, mode);
    CHECK_OK(MPI_File_get_group(file, &group));
    CHECK(MPI_Group_size(group, &answer) == MPI_SUCCESS && answer == size && MPI_Group_free(&group) == MPI_SUCCESS);
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file);
    CHECK_OK(MPI_File_write_at_all(file, 0, (int[]){7}, rank == 0, MPI_INT, IGNORE));
    for (int i = 0; i < 2; i++) CHECK_OK(MPI_File_preallocate(file, i ? 2 : 8));
    CHECK_OK(MPI_File_sync(file));
    CHECK_OK(MPI_File_close(&file));

    CHECK_OK(MPI_File_open(WORLD, "log", MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "internal", MPI_INFO_NULL));
    CHECK_OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    CHECK_CLASS(MPI_File_write_at(file, 0, &rank, 1, MPI_INT, IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_OK(MPI_File_close(&file));
    CHECK_EQ(plain_read("log", ints, sizeof ints), 8 + 4 * size);
    CHECK(ints[0] == 7 && ints[1] == 0 && ints[2 + rank] == rank);

    CHECK_OK(MPI_File_open(WORLD, "log", MPI_MODE_RDONLY | MPI_MODE_APPEND, MPI_INFO_NULL, &file));
    CHECK(MPI_File_get_position(file, &number) == MPI_SUCCESS && number == 8 + 4 * size);
    CHECK_OK(MPI_File_seek(file, -4, MPI_SEEK_END));
    CHECK_OK(MPI_File_read(file, ints, 16, MPI_INT, IGNORE));
    CHECK(MPI_File_get_position(file, &number) == MPI_SUCCESS && number == 8 + 4 * size && ints[0] == size - 1);
    CHECK_OK(MPI_File_seek_shared(file, -8, MPI_SEEK_CUR));
    CHECK(MPI_File_get_position_shared(file, &number) == MPI_SUCCESS && number == 4 * size);

    /* A view that is only read may show an int twice. */
    MPI_Datatype twice;
    MPI_Type_indexed(2, (int[]){3, 1}, (int[]){0, 0}, MPI_INT, &twice);
    set_view(file, 0, MPI_INT, twice, "native");
    set_hint(file, "romio_cb_read", "enable");
    CHECK_OK(MPI_File_read_all(file, ints, 4, MPI_INT, IGNORE));
    CHECK(ints[0] == 7 && ints[1] == 0 && ints[2] == 0 && ints[3] == 7);
    CHECK_OK(MPI_File_close(&file));
    if (rank == 0) CHECK_OK(MPI_File_delete("log", MPI_INFO_NULL));
}

static void check_hint(MPI_File file, const char *key, const char *want) {
    MPI_Info info;
    char value[64] = "";
    int flag;
    CHECK_OK(MPI_File_get_info(file, &info));
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    CHECK_STR(value, want);
    MPI_Info_free(&info);
}

static void hints_and_views(void) {
    MPI_File file = scratch_file("hinted");
    const char *cases[][3] = {{"cb_buffer_size", "4096", "4096"}, {"cb_buffer_size", "-1", "4096"}, {"cb_nodes", "1", "1"},
                              {"romio_cb_write", "Enable", "enable"}, {"romio_cb_write", "maybe", "enable"}, {"unknown", "1", ""}};
    for (int i = 0; i < LENGTH(cases); i++) set_hint(file, cases[i][0], cases[i][1]), check_hint(file, cases[i][0], cases[i][2]);

    MPI_Datatype etype, filetype;
    MPI_Offset start;
    char form[MPI_MAX_DATAREP_STRING];
    int bytes;
    MPI_Type_vector(2, 1, 3, MPI_INT, &filetype);
    set_view(file, 12, MPI_INT, filetype, "external32");
    CHECK_OK(MPI_File_get_view(file, &start, &etype, &filetype, form));
    CHECK(start == 12 && etype == MPI_INT && MPI_Type_size(filetype, &bytes) == MPI_SUCCESS && bytes == 8);
    CHECK_STR(form, "external32");
    MPI_Type_free(&filetype);
    CHECK_OK(MPI_File_close(&file));
}

/* All ranks append at once. Each record is there once, and a rank's own are in order. */
static void shared_pointer(void) {
    enum { RECORDS = 50 };
    MPI_File file = scratch_file("shared");
    int records[3 * RECORDS + 1], next[3] = {0};
    for (int i = 0; i < RECORDS; i++) CHECK_OK(MPI_File_write_shared(file, (int[]){rank * RECORDS + i}, 1, MPI_INT, IGNORE));
    CHECK_EQ(plain_read("shared", records, sizeof records), 4 * RECORDS * size);
    for (int i = 0; i < RECORDS * size; i++) CHECK_EQ(records[i] % RECORDS, next[records[i] / RECORDS]++);
    CHECK_OK(MPI_File_close(&file));
}

/* All ranks write and read the same scattered ints. Nobody ever sees a mixture. */
static void atomic_mode(void) {
    enum { INTS = 600 };
    MPI_File file = scratch_file("atomic");
    MPI_Datatype spaced;
    int ints[INTS], flag;
    MPI_Type_create_resized(MPI_INT, 0, 40, &spaced);
    set_view(file, 0, MPI_INT, spaced, "native");
    set_hint(file, "romio_ds_write", "disable");
    CHECK_OK(MPI_File_set_atomicity(file, 7));
    CHECK(MPI_File_get_atomicity(file, &flag) == MPI_SUCCESS && flag == 1);
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < INTS; i++) ints[i] = round * size + rank;
        CHECK_OK((round % 2 ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, ints, INTS, MPI_INT, IGNORE));
        CHECK_OK(MPI_File_read_at(file, 0, ints, INTS, MPI_INT, IGNORE));
        for (int i = 0; i < INTS; i++) CHECK_EQ(ints[i], ints[0]);
    }
    CHECK_OK(MPI_File_close(&file));
}

/* A collective that has begun on some ranks holds up neither their other calls nor the others. */
static void requests(void) {
    enum { INTS = 20000 };
    MPI_File file = scratch_file("requests");
    MPI_Request pending[3];
    int *message = new_message(INTS), *room = new_room(INTS);
    interleave(file, 1);
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, left, 0, WORLD, IGNORE);
    CHECK_OK(MPI_File_iwrite_all(file, message, INTS, MPI_INT, &pending[0]));
    CHECK_OK(MPI_File_iwrite_all(file, message, INTS, MPI_INT, &pending[1]));
    CHECK_OK(MPI_File_iwrite(file, message, INTS, MPI_INT, &pending[2]));
    CHECK_OK(MPI_Wait(&pending[2], IGNORE));
    if (right > 0) MPI_Send(NULL, 0, MPI_INT, right, 0, WORLD);
    CHECK_OK(MPI_Request_free(&pending[1]));
    for (int part = 0; part < 3; part++) {
        CHECK_OK(MPI_File_read_at_all(file, part * INTS, room, INTS, MPI_INT, IGNORE));
        CHECK(!memcmp(room, message, INTS * sizeof *room));
    }
    CHECK_OK(MPI_File_close(&file));
    CHECK_OK(MPI_Wait(&pending[0], IGNORE));
    free(message), free(room);
}

/* A `long` takes four bytes in external32, so the holes of a view shrink too. */
static void external(void) {
    MPI_File file = scratch_file("external");
    MPI_Datatype mine, record;
    MPI_Aint extent;
    unsigned char bytes[64];
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, MPI_LONG, &mine);
    set_view(file, 0, MPI_LONG, mine, "external32");
    CHECK(MPI_File_get_type_extent(file, MPI_LONG, &extent) == MPI_SUCCESS && extent == 4);
    CHECK_OK(MPI_File_write_all(file, (long[]){rank + 1, -2}, 2, MPI_LONG, IGNORE));
    CHECK_EQ(plain_read("external", bytes, sizeof bytes), 8 * size);
    CHECK(!memcmp(bytes + 4 * rank, (char[]){0, 0, 0, rank + 1}, 4) && !memcmp(bytes + 4 * (size + rank), "\xff\xff\xff\xfe", 4));
    CHECK_CLASS(MPI_File_write_all(file, (long[]){rank ? 1 : 1L << 40}, 1, MPI_LONG, IGNORE), MPI_ERR_CONVERSION);

    struct { short tag; double value; } out[2] = {{0x102, 1.0}, {rank, -2.5}}, in[2] = {{0}};
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE}, &record);
    MPI_Type_commit(&record);
    CHECK_OK(MPI_File_set_view(file, 20 * rank, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    CHECK_OK(MPI_File_write_at(file, 0, out, 2, record, IGNORE));
    CHECK_EQ(plain_read("external", bytes, sizeof bytes), 20 * size);
    CHECK(!memcmp(bytes + 20 * rank, "\x01\x02\x3f\xf0\0\0\0\0\0\0", 10));
    CHECK_OK(MPI_File_read_at_all(file, 0, in, 2, record, IGNORE));
    CHECK(in[0].tag == 0x102 && in[1].tag == rank && in[1].value == -2.5);
    MPI_Type_free(&record);
    CHECK_OK(MPI_File_close(&file));
}

/* A representation that stores ints as 64 bits, less the state. It refuses an int of -1. */
static int widen(void *user, MPI_Datatype type, int count, void *file, MPI_Offset at, void *state) {
    CHECK(type == MPI_INT);
    for (int i = 0; i < count; i++) ((long *)file)[i] = ((int *)user)[at + i] - *(long *)state;
    return ((int *)user)[at] == -1 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int narrow(void *user, MPI_Datatype type, int count, void *file, MPI_Offset at, void *state) {
    CHECK(type == MPI_INT);
    for (int i = 0; i < count; i++) ((int *)user)[at + i] = ((long *)file)[i] + *(long *)state;
    return MPI_SUCCESS;
}

static int eight(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 8;
    return type == MPI_INT || type == MPI_DOUBLE ? MPI_SUCCESS : state ? MPI_ERR_TYPE : MPI_ERR_ARG;
}

static void registered(void) {
    /* Rank 0 has more than is converted at a time, so the others wait out its later turns. */
    int count = rank ? 10 : 600000, *message = new_message(count), *room = new_room(count);
    long bias = 5, longs[2];
    MPI_Status status;
    MPI_Request request;
    CHECK_OK(MPI_Register_datarep("wide", narrow, widen, eight, &bias));
    CHECK_OK(MPI_Register_datarep_c("same", MPI_CONVERSION_FN_NULL_C, MPI_CONVERSION_FN_NULL_C, eight, NULL));
    CHECK_CLASS(MPI_Register_datarep("wide", narrow, widen, eight, NULL), MPI_ERR_DUP_DATAREP);
    CHECK_CLASS(MPI_Register_datarep("native", narrow, widen, eight, NULL), MPI_ERR_DUP_DATAREP);
    MPI_File file = scratch_file("registered");
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_CHAR, MPI_CHAR, "wide", MPI_INFO_NULL), MPI_ERR_CONVERSION);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "wide", MPI_INFO_NULL));
    int at = rank ? 600000 + 10 * rank : 0;
    CHECK_OK(MPI_File_write_at_all(file, at, message, count, MPI_INT, IGNORE));
    CHECK(plain_read("registered", longs, sizeof longs) == sizeof longs && longs[0] == -5 && longs[1] == -4);
    CHECK_OK(MPI_File_iread_at_all(file, at, room, count, MPI_INT, &request));
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, MPI_INT) == count && !memcmp(room, message, count * sizeof *room));
    CHECK_CLASS(MPI_File_write(file, (int[]){-1}, 1, MPI_INT, IGNORE), MPI_ERR_CONVERSION);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "same", MPI_INFO_NULL));
    CHECK_OK(MPI_File_read_at(file, 1, longs, 1, MPI_DOUBLE, IGNORE));
    CHECK_EQ(longs[0], -4);
    CHECK_CLASS(MPI_File_read_at(file, 0, room, 2, MPI_INT, IGNORE), MPI_ERR_CONVERSION);
    CHECK_OK(MPI_File_close(&file));
    free(message), free(room);
}

int main(void) {
    enter_folder();
    names();
    modes_and_sizes();
    hints_and_views();
    shared_pointer();
    atomic_mode();
    requests();
    external();
    registered();
    return leave_folder();
}
