/* Checks for the C tests. A failed one says where and why, and ends the whole job.
 *
 * Every .c file in this folder is a whole MPI program, run on both ABIs and on each transport, on
 * 1, 2 and 5 ranks. A comment that starts with "ranks:" names other counts, as in "ranks: 2 3". */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 3, 4), noreturn)) static inline void
check_failed(const char *file, int line, const char *format, ...) {
    int started = 0, ended = 0, rank = -1;
    char why[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);

    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (started && !ended) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fprintf(stderr, "%s:%d: rank %d: %s\n", file, line, rank, why);
    if (started && !ended) MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static inline void check_equal(const char *file, int line, const char *what, long long got, long long want) {
    if (got != want) check_failed(file, line, "%s is %lld, not %lld", what, got, want);
}

static inline void check_text(const char *file, int line, const char *what, const char *got, const char *want) {
    if (strcmp(got, want)) check_failed(file, line, "%s is \"%s\", not \"%s\"", what, got, want);
}

static inline void check_class(const char *file, int line, const char *call, int code, int want) {
    int got = code, length;
    char text[MPI_MAX_ERROR_STRING] = "";
    if (code != MPI_SUCCESS) MPI_Error_class(code, &got);
    if (got == want) return;
    MPI_Error_string(code, text, &length);
    check_failed(file, line, "%s gave error class %d, not %d: %s", call, got, want, text);
}

/* Fails with a printf-style message. */
#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)
/* The condition holds. */
#define CHECK(...) ((__VA_ARGS__) ? (void)0 : FAIL("%s is false", #__VA_ARGS__))
/* Two integers are equal. */
#define CHECK_EQ(got, want) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(want))
/* Two strings are equal. */
#define CHECK_STR(got, want) check_text(__FILE__, __LINE__, #got, got, want)
/* The call returns an error of this class. The caller sets MPI_ERRORS_RETURN first. */
#define CHECK_CLASS(call, want) check_class(__FILE__, __LINE__, #call, call, want)
/* The call succeeds. */
#define CHECK_OK(call) check_class(__FILE__, __LINE__, #call, call, MPI_SUCCESS)

/* The number of items in an array. */
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

#endif
