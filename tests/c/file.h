/* What the tests of files share. */
#ifndef FILE_H
#define FILE_H

#define _DEFAULT_SOURCE
#include "ring.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static char folder[256];

/* Starts MPI, and moves all ranks to a new folder. */
static inline void enter_folder(void) {
    MPI_Init(NULL, NULL);
    join_ring();
    snprintf(folder, sizeof folder, "%s/shrimpi-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    CHECK(rank != 0 || mkdtemp(folder));
    MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, WORLD);
    CHECK_EQ(chdir(folder), 0);
}

/* Ends MPI. The folder must be empty, which shows that there are no side files. */
static inline int leave_folder(void) {
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || rmdir(folder) == 0);
    return MPI_Finalize();
}

/* A new file that goes when it is closed. */
static inline MPI_File scratch_file(const char *name) {
    MPI_File file;
    CHECK_OK(MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    return file;
}

static inline void set_hint(MPI_File file, const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    CHECK_OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

/* Sets a view, and frees the filetype. */
static inline void set_view(MPI_File file, MPI_Offset start, MPI_Datatype etype, MPI_Datatype filetype, const char *form) {
    MPI_Type_commit(&filetype);
    CHECK_OK(MPI_File_set_view(file, start, etype, filetype, form, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* A view in which the ranks' runs of `run` ints alternate. */
static inline void interleave(MPI_File file, int run) {
    MPI_Datatype mine;
    MPI_Type_create_subarray(1, (int[]){run * size}, &run, (int[]){run * rank}, MPI_ORDER_C, MPI_INT, &mine);
    set_view(file, 0, MPI_INT, mine, "native");
}

static inline long long count_of(const MPI_Status *status, MPI_Datatype datatype) {
    MPI_Count count;
    MPI_Get_count_c(status, datatype, &count);
    return count;
}

/* Up to `room` bytes of a file, read without MPI once all ranks have come. Returns how many. */
static inline long long plain_read(const char *name, void *bytes, size_t room) {
    MPI_Barrier(WORLD);
    int descriptor = open(name, O_RDONLY);
    long long found = pread(descriptor, bytes, room, 0);
    CHECK(found >= 0 && close(descriptor) == 0);
    MPI_Barrier(WORLD);
    return found;
}

/* The error has this class, and its text has both words. */
static inline void check_reason(int code, int want, const char *word, const char *other) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_CLASS(code, want);
    MPI_Error_string(code, text, &length);
    if (!strstr(text, word) || !strstr(text, other)) FAIL("\"%s\" lacks \"%s\" or \"%s\"", text, word, other);
}

#endif
