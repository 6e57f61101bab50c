/* Every predefined reduction on every C type, against the C compiler's arithmetic; users' reductions.
 * ranks: 1 3 */
#include "check.h"

#include <complex.h>
#include <stdint.h>

enum { N = 75 };

/* `result` computes an element from `a` and `b`, and `value` makes an operand from the integer `x`. */
#define CHECK_OP(c_type, type, op, value, result)                                  \
    do {                                                                           \
        c_type in[N], inout[N], before[N];                                         \
        for (int i = 0; i < 2 * N; i++) {                                          \
            const int x = i * i % 13 - 4;                                          \
            (i < N ? in : before)[i % N] = (c_type)(value);                        \
        }                                                                          \
        memcpy(inout, before, sizeof inout);                                       \
        MPI_Reduce_local(in, inout, N - 1, type, op);                              \
        for (int i = 0; i < N; i++) {                                              \
            const c_type a = in[i], b = before[i], want = (c_type)(result);        \
            if (inout[i] != (i < N - 1 ? want : b)) FAIL(#op " on " #type " is wrong at %d", i); \
        }                                                                          \
    } while (0)

/* The `0L` keeps a product of two `unsigned short`s from overflowing an `int`. */
#define CHECK_ARITHMETIC(c_type, type, value)       \
    CHECK_OP(c_type, type, MPI_SUM, value, a + b);  \
    CHECK_OP(c_type, type, MPI_PROD, value, (a + 0L) * b)
#define CHECK_REAL(c_type, type, value)                     \
    CHECK_ARITHMETIC(c_type, type, value);                  \
    CHECK_OP(c_type, type, MPI_MAX, value, a > b ? a : b);  \
    CHECK_OP(c_type, type, MPI_MIN, value, a < b ? a : b)
#define CHECK_LOGICAL(c_type, type)               \
    CHECK_OP(c_type, type, MPI_LAND, x, a && b);  \
    CHECK_OP(c_type, type, MPI_LOR, x, a || b);   \
    CHECK_OP(c_type, type, MPI_LXOR, x, !a != !b)
#define CHECK_BITWISE(c_type, type)              \
    CHECK_OP(c_type, type, MPI_BAND, x, a & b);  \
    CHECK_OP(c_type, type, MPI_BOR, x, a | b);   \
    CHECK_OP(c_type, type, MPI_BXOR, x, a ^ b)
#define CHECK_INTEGER(c_type, type) \
    CHECK_REAL(c_type, type, x);    \
    CHECK_LOGICAL(c_type, type);    \
    CHECK_BITWISE(c_type, type)

#define CHECK_PAIR(c_type, type)                                                                     \
    do {                                                                                             \
        struct { c_type value; int index; } in[3] = {{-1, 1}, {2, 1}, {3, 9}},                       \
            high[3] = {{-2, 5}, {4, 5}, {3, 5}}, low[3] = {{-2, 5}, {4, 5}, {3, 5}};                 \
        MPI_Reduce_local(in, high, 3, type, MPI_MAXLOC), MPI_Reduce_local(in, low, 3, type, MPI_MINLOC); \
        CHECK(high[0].value == -1 && high[0].index == 1 && high[1].index == 5 && high[2].index == 5);    \
        CHECK(low[0].index == 5 && low[1].value == 2 && low[1].index == 1 && low[2].index == 5);         \
    } while (0)

static void predefined_operations(void) {
    CHECK_INTEGER(char, MPI_CHAR);
    CHECK_INTEGER(signed char, MPI_SIGNED_CHAR);
    CHECK_INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    CHECK_INTEGER(short, MPI_SHORT);
    CHECK_INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    CHECK_INTEGER(int, MPI_INT);
    CHECK_INTEGER(unsigned, MPI_UNSIGNED);
    CHECK_INTEGER(long, MPI_LONG);
    CHECK_INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    CHECK_INTEGER(long long, MPI_LONG_LONG);
    CHECK_INTEGER(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    CHECK_INTEGER(int8_t, MPI_INT8_T);
    CHECK_INTEGER(int16_t, MPI_INT16_T);
    CHECK_INTEGER(int32_t, MPI_INT32_T);
    CHECK_INTEGER(int64_t, MPI_INT64_T);
    CHECK_INTEGER(uint8_t, MPI_UINT8_T);
    CHECK_INTEGER(uint16_t, MPI_UINT16_T);
    CHECK_INTEGER(uint32_t, MPI_UINT32_T);
    CHECK_INTEGER(uint64_t, MPI_UINT64_T);
    CHECK_INTEGER(MPI_Aint, MPI_AINT);
    CHECK_INTEGER(MPI_Offset, MPI_OFFSET);
    CHECK_INTEGER(MPI_Count, MPI_COUNT);
    CHECK_LOGICAL(_Bool, MPI_C_BOOL);
    CHECK_BITWISE(unsigned char, MPI_BYTE);
    CHECK_REAL(float, MPI_FLOAT, x / 3.0f);
    CHECK_REAL(double, MPI_DOUBLE, x / 3.0);
    CHECK_REAL(long double, MPI_LONG_DOUBLE, x / 3.0L);
    CHECK_ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX, x + (x % 3) * I);
    CHECK_ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, x + (x % 3) * I);
    CHECK_ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, x + (x % 3) * I);
    CHECK_PAIR(short, MPI_SHORT_INT);
    CHECK_PAIR(int, MPI_2INT);
    CHECK_PAIR(long, MPI_LONG_INT);
    CHECK_PAIR(float, MPI_FLOAT_INT);
    CHECK_PAIR(double, MPI_DOUBLE_INT);
    CHECK_PAIR(long double, MPI_LONG_DOUBLE_INT);
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++) ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

/* These two only note their calls, so the vectors need not exist. */
static MPI_Count seen, calls;
static char first[2];

static void note_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type) {
    CHECK((uintptr_t)in == (uintptr_t)first + seen * 2 && (uintptr_t)inout == (uintptr_t)in + 1 && *type == MPI_SHORT);
    seen += *count, calls++;
}

static void note(void *in, void *inout, int *count, MPI_Datatype *type) {
    note_large(in, inout, &(MPI_Count){*count}, type);
}

static void user_operations(void) {
    int in[] = {10, 20}, inout[] = {1, 2}, commutes;
    MPI_Op op, large;
    MPI_Op_create(subtract, 0, &op);
    MPI_Reduce_local(in, inout, 2, MPI_INT, op);
    CHECK(inout[0] == 9 && inout[1] == 18);
    MPI_Op_commutative(op, &commutes);
    CHECK_EQ(commutes, 0);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);

    MPI_Op_create(note, 1, &op), MPI_Op_create_c(note_large, 1, &large);
    MPI_Op_commutative(large, &commutes);
    CHECK_EQ(commutes, 1);
    MPI_Reduce_local_c(first, first + 1, 1LL << 32, MPI_SHORT, op);
    CHECK(seen == 1LL << 32 && calls == 3);
    seen = calls = 0;
    MPI_Reduce_local_c(first, first + 1, 1LL << 32, MPI_SHORT, large);
    CHECK(seen == 1LL << 32 && calls == 1);
    MPI_Op_free(&op), MPI_Op_free(&large);
}

/* Adds the first int of each item, and asks its datatype how far apart they are. */
static void add_spaced(void *in, void *inout, int *count, MPI_Datatype *type) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(*type, &lb, &extent);
    for (int i = 0; i < *count; i++) *(int *)((char *)inout + i * extent) += *(int *)((char *)in + i * extent);
}

static void a_pending_reduction_outlives_its_handles(void) {
    int ones[] = {1, 0, 1, 0}, sums[] = {0, -1, 0, -1}, size;
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Op op;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(add_spaced, 1, &op);
    MPI_Iallreduce(ones, sums, 2, spaced, op, MPI_COMM_WORLD, &request);
    MPI_Type_free(&spaced), MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sums[0] == size && sums[1] == -1 && sums[2] == size && sums[3] == -1);
}

static void bad_arguments_are_refused(void) {
    double in = 1, inout = 2;
    MPI_Op op = MPI_SUM;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Reduce_local(&in, &inout, 1, MPI_DOUBLE, MPI_BXOR), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(&in, &inout, 1, MPI_DOUBLE, MPI_MAXLOC), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(&in, &inout, 1, MPI_DOUBLE, MPI_REPLACE), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(&in, &inout, 1, MPI_DOUBLE, MPI_OP_NULL), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(&in, &inout, 1, MPI_DATATYPE_NULL, MPI_SUM), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Reduce_local(&in, &inout, -1, MPI_DOUBLE, MPI_SUM), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Reduce_local(MPI_IN_PLACE, &inout, 1, MPI_DOUBLE, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Reduce_local(&inout, &inout, 1, MPI_DOUBLE, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_OK(MPI_Reduce_local(NULL, NULL, 0, MPI_DOUBLE, MPI_SUM));
    CHECK_CLASS(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Op_free(&op), MPI_ERR_OP);
    CHECK(inout == 2 && op == MPI_SUM);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    predefined_operations();
    user_operations();
    a_pending_reduction_outlives_its_handles();
    bad_arguments_are_refused();
    return MPI_Finalize();
}
