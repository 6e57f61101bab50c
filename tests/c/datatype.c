/* Datatype constructors, bounds, decoding, names, and their errors.
 * ranks: 1 */
#include "check.h"

#include <limits.h>
#include <stddef.h>
#include <wchar.h>

#define CHECK_SHAPE(type, size, lb, extent, true_lb, true_extent) \
    check_shape(__LINE__, type, (MPI_Count[]){size, lb, extent, true_lb, true_extent})

static void check_shape(int line, MPI_Datatype type, const MPI_Count want[5]) {
    const char *what[] = {"size", "lb", "extent", "true lb", "true extent"};
    MPI_Count large[5], old[5];
    MPI_Aint plain[5];
    int size;
    MPI_Type_size_c(type, large), MPI_Type_size_x(type, old), MPI_Type_size(type, &size);
    MPI_Type_get_extent_c(type, large + 1, large + 2), MPI_Type_get_true_extent_c(type, large + 3, large + 4);
    MPI_Type_get_extent_x(type, old + 1, old + 2), MPI_Type_get_true_extent_x(type, old + 3, old + 4);
    MPI_Type_get_extent(type, plain + 1, plain + 2), MPI_Type_get_true_extent(type, plain + 3, plain + 4);
    check_equal(__FILE__, line, "int size", size, want[0] > INT_MAX ? MPI_UNDEFINED : want[0]);
    for (int i = 0; i < 5; i++) {
        check_equal(__FILE__, line, what[i], large[i], want[i]);
        check_equal(__FILE__, line, what[i], old[i], want[i]);
        if (i) check_equal(__FILE__, line, what[i], plain[i], want[i]);
    }
}

#define CHECK_PLAIN(type, c_type) CHECK_SHAPE(type, sizeof(c_type), 0, sizeof(c_type), 0, sizeof(c_type))
#define CHECK_PAIR(type, c_type)                                                                  \
    do {                                                                                          \
        typedef struct { c_type value; int index; } pair;                                         \
        CHECK_SHAPE(type, sizeof(c_type) + 4, 0, sizeof(pair), 0, offsetof(pair, index) + 4);     \
    } while (0)

static void predefined_types_match_the_compiler(void) {
    CHECK_PLAIN(MPI_CHAR, char), CHECK_PLAIN(MPI_WCHAR, wchar_t), CHECK_PLAIN(MPI_SHORT, short);
    CHECK_PLAIN(MPI_INT, int), CHECK_PLAIN(MPI_LONG, long), CHECK_PLAIN(MPI_LONG_LONG, long long);
    CHECK_PLAIN(MPI_FLOAT, float), CHECK_PLAIN(MPI_DOUBLE, double), CHECK_PLAIN(MPI_LONG_DOUBLE, long double);
    CHECK_PLAIN(MPI_C_BOOL, _Bool), CHECK_PLAIN(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex);
    CHECK_PLAIN(MPI_AINT, MPI_Aint), CHECK_PLAIN(MPI_OFFSET, MPI_Offset), CHECK_PLAIN(MPI_COUNT, MPI_Count);
    CHECK_PAIR(MPI_SHORT_INT, short);
    CHECK_PAIR(MPI_2INT, int);
    CHECK_PAIR(MPI_LONG_INT, long);
    CHECK_PAIR(MPI_FLOAT_INT, float);
    CHECK_PAIR(MPI_DOUBLE_INT, double);
    CHECK_PAIR(MPI_LONG_DOUBLE_INT, long double);
}

/* Checks which ints of an array one item of `type` takes, and what it decodes to; then frees it.
 * In the lists, `arguments` has the integers, then the addresses, then the large counts. */
#define CHECK_MADE(type, combiner, arguments, taken) check_made(__LINE__, &type, combiner, arguments, taken)

static void check_made(int line, MPI_Datatype *type, int combiner, const char *arguments, const char *taken) {
    int source[64], packed[64], integers[32], bytes = 0, found;
    MPI_Count lengths[4], counts[32];
    MPI_Aint addresses[32];
    MPI_Datatype old[4];
    char text[512] = "", *end = text;

    for (int i = 0; i < LENGTH(source); i++) source[i] = i;
    MPI_Type_commit(type);
    MPI_Pack(source, 1, *type, packed, sizeof packed, &bytes, MPI_COMM_WORLD);
    for (int i = 0; i < bytes / 4; i++) end += sprintf(end, i ? " %d" : "%d", packed[i]);
    check_text(__FILE__, line, "the data", text, taken);

    MPI_Type_get_envelope_c(*type, lengths, lengths + 1, lengths + 2, lengths + 3, &found);
    check_equal(__FILE__, line, "the combiner", found, combiner);
    MPI_Type_get_contents_c(*type, 32, 32, 32, 4, integers, addresses, counts, old);
    end = text + sprintf(text, "i");
    for (int i = 0; i < lengths[0]; i++) end += sprintf(end, " %d", integers[i]);
    end += sprintf(end, " a");
    for (int i = 0; i < lengths[1]; i++) end += sprintf(end, " %ld", (long)addresses[i]);
    end += sprintf(end, " c");
    for (int i = 0; i < lengths[2]; i++) end += sprintf(end, " %lld", (long long)counts[i]);
    check_text(__FILE__, line, "the arguments", text, arguments);
    CHECK(lengths[3] > 0 && old[0] == MPI_INT);

    MPI_Type_free(type);
    CHECK(*type == MPI_DATATYPE_NULL);
}

static void each_constructor_in_both_forms(void) {
    const int lengths[] = {2, 1}, items[] = {5, 1};
    const MPI_Aint bytes[] = {20, 4};
    const MPI_Count large_lengths[] = {2, 1}, large_items[] = {5, 1}, large_bytes[] = {20, 4};
    const MPI_Datatype types[] = {MPI_INT, MPI_2INT};
    MPI_Datatype t;

    MPI_Type_dup(MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_DUP, "i a c", "0");
    MPI_Type_contiguous(3, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_CONTIGUOUS, "i 3 a c", "0 1 2");
    MPI_Type_contiguous_c(3, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_CONTIGUOUS, "i a c 3", "0 1 2");
    MPI_Type_vector(3, 2, 4, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_VECTOR, "i 3 2 4 a c", "0 1 4 5 8 9");
    MPI_Type_vector_c(3, 2, 4, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_VECTOR, "i a c 3 2 4", "0 1 4 5 8 9");
    MPI_Type_create_hvector(2, 1, 12, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HVECTOR, "i 2 1 a 12 c", "0 3");
    MPI_Type_create_hvector_c(2, 1, 12, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HVECTOR, "i a c 2 1 12", "0 3");
    MPI_Type_indexed(2, lengths, items, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_INDEXED, "i 2 2 1 5 1 a c", "5 6 1");
    MPI_Type_indexed_c(2, large_lengths, large_items, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_INDEXED, "i a c 2 2 1 5 1", "5 6 1");
    MPI_Type_create_hindexed(2, lengths, bytes, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HINDEXED, "i 2 2 1 a 20 4 c", "5 6 1");
    MPI_Type_create_hindexed_c(2, large_lengths, large_bytes, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HINDEXED, "i a c 2 2 1 20 4", "5 6 1");
    MPI_Type_create_indexed_block(2, 3, items, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_INDEXED_BLOCK, "i 2 3 5 1 a c", "5 6 7 1 2 3");
    MPI_Type_create_indexed_block_c(2, 3, large_items, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_INDEXED_BLOCK, "i a c 2 3 5 1", "5 6 7 1 2 3");
    MPI_Type_create_hindexed_block(2, 1, bytes, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HINDEXED_BLOCK, "i 2 1 a 20 4 c", "5 1");
    MPI_Type_create_hindexed_block_c(2, 1, large_bytes, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HINDEXED_BLOCK, "i a c 2 1 20 4", "5 1");
    MPI_Type_create_struct(2, lengths, bytes, types, &t);
    CHECK_MADE(t, MPI_COMBINER_STRUCT, "i 2 2 1 a 20 4 c", "5 6 1 2");
    MPI_Type_create_struct_c(2, large_lengths, large_bytes, types, &t);
    CHECK_MADE(t, MPI_COMBINER_STRUCT, "i a c 2 2 1 20 4", "5 6 1 2");
    MPI_Type_create_resized(MPI_INT, -4, 12, &t);
    CHECK_MADE(t, MPI_COMBINER_RESIZED, "i a -4 12 c", "0");
    MPI_Type_create_resized_c(MPI_INT, -4, 12, &t);
    CHECK_MADE(t, MPI_COMBINER_RESIZED, "i a c -4 12", "0");
    MPI_Type_hvector(2, 1, 12, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HVECTOR, "i 2 1 a 12 c", "0 3");
    MPI_Type_hindexed(2, lengths, bytes, MPI_INT, &t);
    CHECK_MADE(t, MPI_COMBINER_HINDEXED, "i 2 2 1 a 20 4 c", "5 6 1");
}

static void arrays(void) {
    const int distributions[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    const int blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2}, grid[] = {2, 2};
    char want[128];
    MPI_Datatype t;

    MPI_Type_create_subarray(2, (int[]){4, 5}, (int[]){2, 2}, (int[]){1, 3}, MPI_ORDER_C, MPI_INT, &t);
    CHECK_SHAPE(t, 16, 0, 80, 32, 28);
    sprintf(want, "i 2 4 5 2 2 1 3 %d a c", MPI_ORDER_C);
    CHECK_MADE(t, MPI_COMBINER_SUBARRAY, want, "8 9 13 14");
    MPI_Type_create_subarray_c(2, (MPI_Count[]){4, 5}, (MPI_Count[]){2, 2}, (MPI_Count[]){1, 3},
                               MPI_ORDER_FORTRAN, MPI_INT, &t);
    sprintf(want, "i 2 %d a c 4 5 2 2 1 3", MPI_ORDER_FORTRAN);
    CHECK_MADE(t, MPI_COMBINER_SUBARRAY, want, "13 14 17 18");

    /* Rank 1 holds rows 0 and 1 of three, and columns 2, 3 and 6 of seven. */
    MPI_Type_create_darray(4, 1, 2, (int[]){3, 7}, distributions, blocks, grid, MPI_ORDER_C, MPI_INT, &t);
    sprintf(want, "i 4 1 2 3 7 %d %d %d 2 2 2 %d a c", distributions[0], distributions[1], blocks[0], MPI_ORDER_C);
    CHECK_MADE(t, MPI_COMBINER_DARRAY, want, "2 3 6 9 10 13");
    MPI_Type_create_darray_c(4, 1, 2, (MPI_Count[]){3, 7}, distributions, blocks, grid, MPI_ORDER_C, MPI_INT, &t);
    sprintf(want, "i 4 1 2 %d %d %d 2 2 2 %d a c 3 7", distributions[0], distributions[1], blocks[0], MPI_ORDER_C);
    CHECK_MADE(t, MPI_COMBINER_DARRAY, want, "2 3 6 9 10 13");
}

static void bounds(void) {
    const int ones[] = {1, 1, 1};
    MPI_Datatype padded, backwards, row, huge, empty;
    MPI_Aint lb, ub, extent;

    MPI_Type_create_struct(2, ones, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &padded);
    CHECK_SHAPE(padded, 9, 0, 16, 0, 9);
    MPI_Type_create_resized(MPI_INT, 2, -10, &backwards);
    MPI_Type_contiguous(3, backwards, &row);
    CHECK_SHAPE(row, 12, -18, 10, -20, 24);
    MPI_Type_lb(row, &lb), MPI_Type_ub(row, &ub), MPI_Type_extent(row, &extent);
    CHECK(lb == -18 && ub == -8 && extent == 10);
    MPI_Type_vector_c(1LL << 40, 1, 2, padded, &huge);
    CHECK_SHAPE(huge, 9LL << 40, 0, (32LL << 40) - 16, 0, (32LL << 40) - 23);
    MPI_Type_indexed(0, NULL, NULL, padded, &empty);
    CHECK_SHAPE(empty, 0, 0, 0, 0, 0);
#ifdef MPI_UB
    MPI_Datatype marked;
    MPI_Type_struct(3, ones, (MPI_Aint[]){-2, 0, 7}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &marked);
    CHECK_SHAPE(marked, 4, -2, 9, 0, 4);
    MPI_Type_free(&marked);
#endif
    MPI_Type_free(&padded), MPI_Type_free(&backwards), MPI_Type_free(&row);
    MPI_Type_free(&huge), MPI_Type_free(&empty);
}

static void a_long_contiguous_type_decodes_in_the_reported_version(void) {
    const MPI_Count count = 2LL * INT_MAX + 5;
    MPI_Count lengths[4];
    MPI_Datatype t;
    int version, subversion, combiner;
    MPI_Get_version(&version, &subversion);
    MPI_Type_contiguous_c(count, MPI_DOUBLE_INT, &t);
    CHECK_SHAPE(t, 12 * count, 0, 16 * count, 0, 16 * count - 4);
    MPI_Type_get_envelope_c(t, lengths, lengths + 1, lengths + 2, lengths + 3, &combiner);
    CHECK_EQ(combiner, version < 4 ? MPI_COMBINER_STRUCT : MPI_COMBINER_CONTIGUOUS);
    CHECK_EQ(lengths[2], version < 4 ? 0 : 1);
    MPI_Type_free(&t);
}

static void a_part_outlives_its_handle(void) {
    MPI_Datatype inner, outer, got, innermost;
    int integers[3], lengths[3], combiner;
    MPI_Type_vector(2, 1, 3, MPI_SHORT, &inner);
    MPI_Type_contiguous(5, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 1, 0, 1, integers, NULL, &got);
    MPI_Type_free(&outer);
    MPI_Type_get_envelope(got, lengths, lengths + 1, lengths + 2, &combiner);
    CHECK(combiner == MPI_COMBINER_VECTOR && lengths[0] == 3 && lengths[1] == 0 && lengths[2] == 1);
    MPI_Type_get_contents(got, 3, 0, 1, integers, NULL, &innermost);
    CHECK(integers[2] == 3 && innermost == MPI_SHORT);
    MPI_Type_free(&got);
    MPI_Type_get_envelope(MPI_DOUBLE_INT, lengths, lengths + 1, lengths + 2, &combiner);
    CHECK_EQ(combiner, MPI_COMBINER_NAMED);
}

static void names_and_look_ups(void) {
    char name[MPI_MAX_OBJECT_NAME], long_name[2 * MPI_MAX_OBJECT_NAME] = "";
    int length, request[2];
    MPI_Datatype t, again;

    MPI_Type_get_name(MPI_UNSIGNED_LONG, name, &length);
    CHECK_STR(name, "MPI_UNSIGNED_LONG");
    MPI_Type_dup(MPI_INT, &t);
    MPI_Type_get_name(t, name, &length);
    CHECK_EQ(length, 0);
    MPI_Type_set_name(t, memset(long_name, 'x', sizeof long_name - 1));
    MPI_Type_get_name(t, name, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && strspn(name, "x") == (size_t)length);
    MPI_Type_free(&t);

    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &t);
    CHECK(t == MPI_REAL8);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &t);
    CHECK(t == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_CHAR, MPI_DOUBLE, &t);
    CHECK(t == MPI_DATATYPE_NULL);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &t), MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    CHECK(t == again);
    CHECK_PLAIN(t, double);
    MPI_Type_get_contents(t, 2, 0, 0, request, NULL, NULL);
    CHECK(request[0] == 10 && request[1] == MPI_UNDEFINED);
    CHECK_CLASS(MPI_Type_free(&t), MPI_ERR_TYPE);
    MPI_Type_create_f90_integer(4, &t), MPI_Type_create_f90_complex(6, 30, &again);
    CHECK_PLAIN(t, short), CHECK_PLAIN(again, float _Complex);
}

static void bad_arguments_are_refused(void) {
    const int two[] = {2}, three[] = {3}, block[] = {MPI_DISTRIBUTE_BLOCK};
    MPI_Datatype t = MPI_INT, large, stale;
    int n;

    CHECK_CLASS(MPI_Type_free(&t), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_contiguous(-1, MPI_INT, &t), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &t), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_contiguous_c(1LL << 62, MPI_INT, &t), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Type_vector(1, -1, 1, MPI_INT, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_indexed(1, two, NULL, MPI_INT, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(0, three, two, two, MPI_ORDER_C, MPI_INT, &t), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Type_create_subarray(1, three, two, two, MPI_ORDER_C, MPI_INT, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(1, three, two, (int[]){0}, 0, MPI_INT, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_darray(2, 2, 1, three, block, two, two, MPI_ORDER_C, MPI_INT, &t), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Type_create_darray(3, 0, 1, three, block, two, two, MPI_ORDER_C, MPI_INT, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_darray(2, 0, 1, (int[]){5}, block, two, two, MPI_ORDER_C, MPI_INT, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 3, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_f90_real(99, 0, &t), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_get_contents(MPI_INT, 1, 0, 1, &n, NULL, &t), MPI_ERR_TYPE);
    CHECK(t == MPI_INT);

    MPI_Type_contiguous_c(2, MPI_INT, &large);
    CHECK_CLASS(MPI_Type_get_envelope(large, &n, &n, &n, &n), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_get_contents_c(large, 0, 0, 0, 1, NULL, NULL, NULL, &t), MPI_ERR_ARG);
    stale = large;
    MPI_Type_free(&large);
    CHECK_CLASS(MPI_Type_size(stale, &n), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_free(&stale), MPI_ERR_TYPE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    predefined_types_match_the_compiler();
    each_constructor_in_both_forms();
    arrays();
    bounds();
    a_long_contiguous_type_decodes_in_the_reported_version();
    a_part_outlives_its_handle();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    names_and_look_ups();
    bad_arguments_are_refused();
    return MPI_Finalize();
}
