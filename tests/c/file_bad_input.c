/* Files: errors have their classes and reasons, reach every rank that they concern, and lose nothing.
 * ranks: 1 3 */
#include "file.h"
#include <limits.h>

static int try_open(const char *name, int mode) {
    MPI_File file;
    int code = MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void opening(void) {
    int create = MPI_MODE_CREATE | MPI_MODE_RDWR, is_last = rank == size - 1;
    int modes[] = {0, MPI_MODE_CREATE, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                   MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, MPI_MODE_RDWR | 1 << 20};
    for (int i = 0; i < LENGTH(modes); i++) CHECK_CLASS(try_open("never", modes[i]), MPI_ERR_AMODE);
    if (size > 1) CHECK_CLASS(try_open("never", is_last ? create : create | MPI_MODE_APPEND), MPI_ERR_NOT_SAME);
    CHECK_CLASS(try_open(is_last ? NULL : "never", create), MPI_ERR_ARG);
    check_reason(try_open("no/folder", create), MPI_ERR_NO_SUCH_FILE, "no/folder", "No such file or directory");
    check_reason(try_open(is_last ? "missing" : "/dev/null", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "missing", "No such file");
    check_reason(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE, "open .", "Is a directory");
    check_reason(try_open("/dev/null", create | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS, "/dev/null", "File exists");
    check_reason(MPI_File_delete("missing", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, "delete missing", "No such file");
}

static void arguments(void) {
    MPI_File file = scratch_file("kept"), other;
    MPI_Request request;
    MPI_Datatype bad;
    MPI_Offset position;
    int ints[8] = {0}, is_last = rank == size - 1;
    interleave(file, 1);
    CHECK_OK(MPI_File_write_all(file, (int[]){rank + 1}, 1, MPI_INT, IGNORE));

    /* One rank's mistake fails the call on all. */
    CHECK_CLASS(MPI_File_write_at_all(file, is_last ? -1 : 0, ints, 1, MPI_INT, IGNORE), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_write_all(file, ints, is_last ? -1 : 1, MPI_INT, IGNORE), is_last ? MPI_ERR_COUNT : MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_write_ordered(file, ints, is_last ? 3 : 4, MPI_BYTE, IGNORE), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_iwrite_at_all(file, is_last ? -1 : 0, ints, 1, MPI_INT, &request), is_last ? MPI_ERR_ARG : MPI_SUCCESS);
    CHECK_CLASS(MPI_Wait(&request, IGNORE), is_last ? MPI_SUCCESS : MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_size(file, is_last ? -1 : 0), MPI_ERR_ARG);
    if (size > 1) CHECK_CLASS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_set_view(file, is_last ? -8 : 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "other", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_CLASS(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    for (int stride = -1; stride <= 0; stride++) {
        MPI_Type_vector(2, 1, stride, MPI_INT, &bad);
        MPI_Type_commit(&bad);
        CHECK_CLASS(MPI_File_set_view(file, 8, MPI_INT, bad, "native", MPI_INFO_NULL), MPI_ERR_IO);
        MPI_Type_free(&bad);
    }

    CHECK_CLASS(MPI_File_write_at(file, LLONG_MAX / 4, ints, 2, MPI_INT, IGNORE), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_write(file, NULL, 1, MPI_INT, IGNORE), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_File_seek(file, -2, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek(file, 0, -5), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_read_all_end(file, ints, IGNORE), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE);
    CHECK_OK(MPI_File_read_at_all_begin(file, 0, ints, 1, MPI_INT));
    CHECK_CLASS(MPI_File_write_all_begin(file, ints, 1, MPI_INT), MPI_ERR_IO);
    CHECK_OK(MPI_File_read_at_all_end(file, ints, IGNORE));

    CHECK_OK(MPI_File_open(WORLD, "kept", MPI_MODE_RDONLY, MPI_INFO_NULL, &other));
    check_reason(MPI_File_write(other, ints, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY, "kept", "MPI_MODE_RDWR");
    CHECK_CLASS(MPI_File_set_size(other, 0), MPI_ERR_READ_ONLY);
    CHECK_OK(MPI_File_close(&other));

    /* The data, the view and the pointers are as they were. */
    CHECK(MPI_File_get_position(file, &position) == MPI_SUCCESS && position == 1 && ints[0] == rank + 1);
    CHECK(MPI_File_get_position_shared(file, &position) == MPI_SUCCESS && position == 0);
    CHECK(plain_read("kept", ints, sizeof ints) == 4 * size && ints[rank] == rank + 1);
    MPI_Type_contiguous(0, MPI_INT, &bad);
    set_view(file, 0, MPI_INT, bad, "native");
    CHECK_CLASS(MPI_File_write(file, ints, 1, MPI_INT, IGNORE), MPI_ERR_ARG);
    CHECK_OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    CHECK_OK(MPI_File_close(&file));
}

/* One aggregator writes for all, so only it meets the full device. */
static void full_device(void) {
    MPI_File file;
    MPI_Request request;
    MPI_Status status;
    int ints[5000] = {0};
    CHECK_OK(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    interleave(file, 2);
    set_hint(file, "cb_nodes", "1");
    set_hint(file, "cb_buffer_size", "4096");
    check_reason(MPI_File_write_all(file, ints, LENGTH(ints), MPI_INT, &status), MPI_ERR_NO_SPACE, "/dev/full", "No space left");
    CHECK_EQ(count_of(&status, MPI_INT), 0);
    CHECK_CLASS(MPI_File_write(file, ints, LENGTH(ints), MPI_INT, IGNORE), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_read(file, ints, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS);
    CHECK_OK(MPI_File_iwrite_all(file, ints, LENGTH(ints), MPI_INT, &request));
    CHECK_CLASS(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE);
    CHECK_OK(MPI_File_close(&file));
}

static int calls;

static void count_call(MPI_File *file, int *code, ...) {
    (void)file;
    CHECK_CLASS(*code, MPI_ERR_NO_SUCH_FILE);
    calls++;
}

/* An error in closing goes to the file's own handler, once. */
static void closing(void) {
    MPI_File file = scratch_file("gone");
    MPI_Errhandler handler;
    MPI_File_create_errhandler(count_call, &handler);
    CHECK_OK(MPI_File_set_errhandler(file, handler));
    MPI_Errhandler_free(&handler);
    CHECK(rank != 0 || unlink("gone") == 0);
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_NO_SUCH_FILE);
    CHECK(file == MPI_FILE_NULL && calls == 1);
}

int main(void) {
    enter_folder();
    opening();
    arguments();
    full_device();
    closing();
    return leave_folder();
}
