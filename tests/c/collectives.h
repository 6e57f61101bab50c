/* Makes a collective call in each of its forms. */
#ifndef COLLECTIVES_H
#define COLLECTIVES_H

#include "comms.h"

enum { BLOCKING, IMMEDIATE, PERSISTENT, FORMS };
static int form;
static MPI_Request pending;

/* Sees through what a call of the current form has begun, and gives the first error. */
static inline int finish_call(int code) {
    if (code != MPI_SUCCESS || form == BLOCKING) return code;
    if (form == PERSISTENT) CHECK_OK(MPI_Start(&pending));
    code = MPI_Wait(&pending, MPI_STATUS_IGNORE);
    CHECK_EQ(pending == MPI_REQUEST_NULL, form == IMMEDIATE);
    if (form == PERSISTENT) CHECK_OK(MPI_Request_free(&pending));
    return code;
}

/* The error code of the current form of a collective. `width` is _c, or nothing. */
#define TRY(name, immediate, width, ...)                                                                     \
    finish_call(form == BLOCKING    ? MPI_##name##width(__VA_ARGS__)                                         \
                : form == IMMEDIATE ? MPI_##immediate##width(__VA_ARGS__, &pending)                          \
                                    : MPI_##name##_init##width(__VA_ARGS__, MPI_INFO_NULL, &pending))

static int large;

/* The current form and width of a collective without arrays of counts succeeds. */
#define DO(name, immediate, ...)                                                                             \
    CHECK_OK(large ? TRY(name, immediate, _c, __VA_ARGS__) : TRY(name, immediate, , __VA_ARGS__))

enum { MOST_RANKS = 16, UNSET = -7 };

static inline void unset(int *items, int count) {
    for (int i = 0; i < count; i++) items[i] = UNSET;
}

#endif
