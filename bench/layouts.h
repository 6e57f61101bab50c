/* Layouts that applications send, each as a datatype and as the loops that one would write by hand. */
#pragma once
#include <stddef.h>

#include "world.h"

enum { EDGE = 64, PICKS = 4096 };

struct particle { double position[3]; int id; char kind; };
struct holed { char kind; double position[3]; int id; double mass; };
struct tagged { int id; double value; };

/* Where the blocks of the indexed types begin, in rising order, and how many doubles the ragged ones have. */
static int places[PICKS], lengths[PICKS];

typedef void Loop(char *restrict from, char *restrict to, int n);
typedef struct { Loop *pack, *unpack, *copy; } Loops;
enum { PACK, UNPACK, COPY };

/* Defines `name`, the three loops over `n` of something. The body calls MOVE on each piece of the array `m`. */
#define LOOPS(name, Element, body) \
    LOOP(name##_pack, PACK, Element, body) \
    LOOP(name##_unpack, UNPACK, Element, body) \
    LOOP(name##_copy, COPY, Element, body) \
    static const Loops name = {name##_pack, name##_unpack, name##_copy};
#define LOOP(name, job, Element, body) \
    static void name(char *restrict from, char *restrict to, int n) { \
        const int unpacks = job == UNPACK, packs = job == PACK; \
        Element *m = (Element *)(unpacks ? to : from); \
        long done = 0; \
        for (long i = 0; i < n; i++) { body; } \
    }
#define MOVE(piece, count) \
    (memcpy(to + (packs ? done : (char *)&piece - (char *)m), unpacks ? from + done : (char *)&piece, \
            (count) * sizeof piece), done += (count) * sizeof piece)

LOOPS(face_x, double, MOVE(m[0], EDGE * EDGE))
LOOPS(face_y, double, MOVE(m[i * n * n], n))
LOOPS(face_z, double, MOVE(m[i * EDGE], 1))
LOOPS(doubles_1, double, MOVE(m[i * 2], 1))
LOOPS(doubles_2, double, MOVE(m[i * 4], 2))
LOOPS(doubles_3, double, MOVE(m[i * 6], 3))
LOOPS(doubles_5, double, MOVE(m[i * 10], 5))
LOOPS(doubles_8, double, MOVE(m[i * 16], 8))
LOOPS(doubles_12, double, MOVE(m[i * 24], 12))
LOOPS(doubles_16, double, MOVE(m[i * 32], 16))
LOOPS(floats_1, float, MOVE(m[i * 2], 1))
LOOPS(floats_3, float, MOVE(m[i * 6], 3))
LOOPS(padded, struct particle, MOVE(m[i].position, 1); MOVE(m[i].id, 1); MOVE(m[i].kind, 1))
LOOPS(holed, struct holed, MOVE(m[i].kind, 1); MOVE(m[i].position, 1); MOVE(m[i].id, 1); MOVE(m[i].mass, 1))
LOOPS(tagged, struct tagged, MOVE(m[i].id, 1); MOVE(m[i].value, 1))
LOOPS(picked, double, MOVE(m[places[i]], 3))
LOOPS(ragged, double, for (int k = 0; k < lengths[i]; k++) MOVE(m[places[i] + k], 1))
LOOPS(nested_4, double, for (int k = 0; k < 4; k++) MOVE(m[i * 11 + k * 2], 1))
LOOPS(nested_30, double, for (int k = 0; k < 30; k++) MOVE(m[i * 131 + k * 4], 2))

static MPI_Datatype face(int axis) {
    int whole[3] = {EDGE, EDGE, EDGE}, part[3] = {EDGE, EDGE, EDGE}, corner[3] = {0, 0, 0};
    MPI_Datatype type;
    part[axis] = 1;
    MPI_Type_create_subarray(3, whole, part, corner, MPI_ORDER_C, MPI_DOUBLE, &type);
    return type;
}

/* Blocks with as long a gap after each. */
static MPI_Datatype vector(int count, int length, MPI_Datatype element) {
    MPI_Datatype type;
    MPI_Type_vector(count, length, 2 * length, element, &type);
    return type;
}

/* `count` vectors of doubles, which begin `stride` doubles apart. */
static MPI_Datatype nested(int count, int stride, int blocks, int length) {
    MPI_Datatype inner = vector(blocks, length, MPI_DOUBLE), type;
    MPI_Type_create_hvector(count, 1, stride * sizeof(double), inner, &type);
    MPI_Type_free(&inner);
    return type;
}

static MPI_Datatype record(int fields, int *counts, MPI_Aint *offsets, MPI_Datatype *types) {
    MPI_Datatype type;
    MPI_Type_create_struct(fields, counts, offsets, types, &type);
    return type;
}

static MPI_Datatype padded_type(void) {
    MPI_Aint offsets[] = {0, offsetof(struct particle, id), offsetof(struct particle, kind)};
    return record(3, (int[]){3, 1, 1}, offsets, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_CHAR});
}

static MPI_Datatype holed_type(void) {
    MPI_Aint offsets[] = {0, offsetof(struct holed, position), offsetof(struct holed, id), offsetof(struct holed, mass)};
    return record(4, (int[]){1, 3, 1, 1}, offsets, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_INT, MPI_DOUBLE});
}

static MPI_Datatype tagged_type(void) {
    MPI_Aint offsets[] = {0, offsetof(struct tagged, value)};
    return record(2, (int[]){1, 1}, offsets, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE});
}

/* Blocks of three doubles, or else of one to six. The same seed gives every rank the same ones. */
static MPI_Datatype indexed(int is_ragged) {
    MPI_Datatype type;
    srand(1);
    for (int i = 0, next = 0; i < PICKS; i++) {
        places[i] = next, lengths[i] = is_ragged ? 1 + rand() % 6 : 3;
        next += lengths[i] + 1 + rand() % 6;
    }
    MPI_Type_indexed(PICKS, lengths, places, MPI_DOUBLE, &type);
    return type;
}
