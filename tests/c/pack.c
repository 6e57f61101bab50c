/* Derived datatypes in messages, packing, external32, and counting elements.
 * ranks: 1 2 */
#include "check.h"

#include <float.h>
#include <stddef.h>
#include <wchar.h>

#define WORLD MPI_COMM_WORLD

static int next, previous;

typedef struct {
    char kind;
    double position[3];
    short charge;
} particle;

static MPI_Datatype particle_type(void) {
    const MPI_Aint places[] = {offsetof(particle, kind), offsetof(particle, position), offsetof(particle, charge)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 3, 1}, places, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Items of 27 bytes straddle the packets of a long message. The padding stays as it was. */
static void structs_travel(int count) {
    particle *sent = calloc(count, sizeof *sent), *got = malloc(count * sizeof *got);
    MPI_Datatype type = particle_type();
    MPI_Request requests[2];
    memset(got, 0x55, count * sizeof *got);
    for (int i = 0; i < count; i++) sent[i].kind = (char)i, sent[i].position[2] = i, sent[i].charge = (short)-i;
    MPI_Isend(sent, count, type, next, 0, WORLD, requests);
    MPI_Irecv(got, count, type, previous, 0, WORLD, requests + 1);
    MPI_Type_free(&type);
    MPI_Waitall(2, requests, (MPI_Status[2]){0});
    for (int i = 0; i < count; i++) {
        CHECK(got[i].kind == (char)i && got[i].position[2] == i && got[i].charge == (short)-i);
        CHECK(((char *)&got[i])[1] == 0x55 && ((char *)&got[i])[sizeof *got - 1] == 0x55);
    }
    free(sent), free(got);
}

static void a_matrix_arrives_transposed(int n) {
    int *sent = malloc(n * n * sizeof *sent), *got = malloc(n * n * sizeof *got);
    MPI_Datatype strided, column;
    for (int i = 0; i < n * n; i++) sent[i] = i;
    MPI_Type_vector(n, 1, n, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(int), &column);
    MPI_Type_commit(&column);
    MPI_Sendrecv(sent, n * n, MPI_INT, next, 0, got, n, column, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < n * n; i++) CHECK_EQ(got[i], i % n * n + i / n);
    MPI_Type_free(&strided), MPI_Type_free(&column);
    free(sent), free(got);
}

static void addresses_count_from_the_bottom(void) {
    static double far = 2.5;
    int near = 7, position = 0;
    char packed[12];
    MPI_Aint places[2];
    MPI_Datatype both;
    MPI_Get_address(&near, places), MPI_Address(&far, places + 1);
    CHECK_EQ(MPI_Aint_add(places[0], MPI_Aint_diff(places[1], places[0])), places[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, places, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &both);
    MPI_Type_commit(&both);
    MPI_Pack(MPI_BOTTOM, 1, both, packed, sizeof packed, &position, WORLD);
    near = 0, far = 0;
    MPI_Sendrecv(packed, position, MPI_PACKED, next, 0, MPI_BOTTOM, 1, both, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(*(volatile int *)&near == 7 && *(volatile double *)&far == 2.5);
    MPI_Type_free(&both);
}

static void packed_items_follow_one_another(void) {
    particle sent = {'p', {1, 2, 3}, -1}, got = {0};
    MPI_Datatype type = particle_type();
    MPI_Count position = 0, size;
    char packed[31];
    int number = 42;
    MPI_Pack_size_c(1, type, WORLD, &size);
    CHECK_EQ(size, 27);
    MPI_Pack_c(&sent, 1, type, packed, sizeof packed, &position, WORLD);
    MPI_Pack_c(&number, 1, MPI_INT, packed, sizeof packed, &position, WORLD);
    MPI_Pack_c(NULL, 0, MPI_INT, packed, sizeof packed, &position, WORLD);
    CHECK_EQ(position, 31);
    position = number = 0;
    MPI_Unpack_c(packed, sizeof packed, &position, &got, 1, type, WORLD);
    MPI_Unpack_c(packed, sizeof packed, &position, &number, 1, MPI_INT, WORLD);
    CHECK(got.kind == 'p' && got.position[1] == 2 && got.charge == -1 && number == 42 && position == 31);
    MPI_Pack_size(1 << 30, MPI_INT, WORLD, &number);
    CHECK_EQ(number, MPI_UNDEFINED);
    MPI_Type_free(&type);
}

#define CHECK_EXTERNAL(c_type, type, value, bytes)                                                   \
    do {                                                                                             \
        c_type sent = value, got = 0;                                                                \
        char packed[sizeof bytes - 1];                                                               \
        MPI_Aint size, position = 0;                                                                 \
        MPI_Pack_external_size("external32", 1, type, &size);                                        \
        MPI_Pack_external("external32", &sent, 1, type, packed, sizeof packed, &position);           \
        CHECK(size == sizeof packed && position == size && !memcmp(packed, bytes, sizeof packed));   \
        position = 0;                                                                                \
        MPI_Unpack_external("external32", packed, sizeof packed, &position, &got, 1, type);          \
        CHECK(got == sent && position == size);                                                      \
    } while (0)

static void external32_has_fixed_sizes_and_order(void) {
    CHECK_EXTERNAL(int, MPI_INT, 0x01020304, "\1\2\3\4");
    CHECK_EXTERNAL(long, MPI_LONG, -2, "\xff\xff\xff\xfe");
    CHECK_EXTERNAL(unsigned long, MPI_UNSIGNED_LONG, 0xfffffffe, "\xff\xff\xff\xfe");
    CHECK_EXTERNAL(wchar_t, MPI_WCHAR, 0xfb01, "\xfb\1");
    CHECK_EXTERNAL(float _Complex, MPI_C_FLOAT_COMPLEX, 1, "\x3f\x80\0\0\0\0\0\0");
    CHECK_EXTERNAL(long double, MPI_LONG_DOUBLE, -1.5L - 0x1p-63L, "\xbf\xff\x80\0\0\0\0\0\0\2\0\0\0\0\0\0");
    CHECK_EXTERNAL(long double, MPI_LONG_DOUBLE, LDBL_MIN / 2, "\0\0\x80\0\0\0\0\0\0\0\0\0\0\0\0\0");
}

static void part_of_an_item_is_counted_in_elements(void) {
    MPI_Datatype type = particle_type();
    MPI_Status status;
    MPI_Count large;
    char sent[36] = "";
    particle got[2];
    int count;
    MPI_Sendrecv(sent, 36, MPI_PACKED, next, 0, got, 2, type, previous, 0, WORLD, &status);
    MPI_Get_count(&status, type, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    CHECK_EQ(count, 7);
    MPI_Get_elements(&status, MPI_DOUBLE, &count);
    CHECK_EQ(count, MPI_UNDEFINED);

    MPI_Status_set_elements(&status, MPI_DOUBLE_INT, 6);
    MPI_Get_count(&status, MPI_DOUBLE_INT, &count);
    CHECK_EQ(count, 3);
    MPI_Status_set_elements_x(&status, type, (5LL << 32) + 2);
    MPI_Get_elements_x(&status, type, &large), MPI_Get_elements(&status, type, &count);
    CHECK(large == (5LL << 32) + 2 && count == MPI_UNDEFINED);
    MPI_Type_free(&type);
}

static void a_refused_call_changes_nothing(void) {
    int numbers[2] = {1, 2}, position = 1;
    char packed[8] = "intact";
    MPI_Aint place = 0;
    MPI_Datatype fresh;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(1, MPI_INT, &fresh);
    CHECK_CLASS(MPI_Pack(numbers, 1, fresh, packed, 8, &position, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(numbers, 1, fresh, next, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Pack(numbers, 2, MPI_INT, packed, 8, &position, WORLD), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Unpack(packed, 8, &position, numbers, 2, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Pack(numbers, -1, MPI_INT, packed, 8, &position, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Pack(NULL, 1, MPI_INT, packed, 8, &position, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Pack(numbers, 1, MPI_INT, NULL, 8, &position, WORLD), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pack(numbers, 1, MPI_INT, packed, 8, &(int){-1}, WORLD), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pack(numbers, 1, MPI_INT, packed, 8, &position, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Pack_external("xdr", numbers, 1, MPI_INT, packed, 8, &place), MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_CLASS(MPI_Pack_external("external32", &(long){1L << 40}, 1, MPI_LONG, packed, 8, &place),
                MPI_ERR_VALUE_TOO_LARGE);
    CHECK(position == 1 && place == 0 && numbers[0] == 1 && numbers[1] == 2);
    CHECK_STR(packed, "intact");
    MPI_Type_free(&fresh);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    structs_travel(1), structs_travel(100), structs_travel(50000);
    a_matrix_arrives_transposed(3), a_matrix_arrives_transposed(601);
    addresses_count_from_the_bottom();
    packed_items_follow_one_another();
    external32_has_fixed_sizes_and_order();
    part_of_an_item_is_counted_in_elements();
    a_refused_call_changes_nothing();
    return MPI_Finalize();
}
