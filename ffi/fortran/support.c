/* Fortran's special objects and predefined callbacks, and the conversions of plain arguments. */
#include <stdio.h>
#include <string.h>

#include "glue.h"

/* With values, these are no longer common symbols. So the linker makes every library's block a
 * reference to these, and there is one copy even among libraries that are loaded apart. */
#define BLOCK __attribute__((aligned(16)))
BLOCK struct first mpipriv1_ = {.bottom = 1};
BLOCK struct second mpipriv2_ = {.errcodes = 1};
BLOCK struct third mpiprivc_ = {' ', ' '};
BLOCK int mpifcmb5_ = 1, mpifcmb9_ = 1, mpifcmba_ = 1;

__attribute__((constructor)) static void tell_c(void) {
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpipriv1_.status;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpipriv2_.statuses;
    /* MPICH's library, if it is loaded too, compares with objects of its own. */
    if (!MPI_F08_STATUS_IGNORE) {
        MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&shrimpi_status_ignore;
        MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&shrimpi_statuses_ignore;
    }
}

void *buffer_of(void *address) {
    if (address == &mpipriv1_.bottom) return MPI_BOTTOM;
    if (address == &mpipriv1_.in_place) return MPI_IN_PLACE;
    return address == &mpifcmba_ ? MPI_BUFFER_AUTOMATIC : address;
}

void *detached(void *address) { return address == MPI_BUFFER_AUTOMATIC ? &mpifcmba_ : address; }

MPI_Status *status_of(MPI_Status *status) {
    int is_plain = status == &mpipriv1_.status || status == &mpipriv2_.statuses;
    int is_typed = status == &shrimpi_status_ignore || status == &shrimpi_statuses_ignore;
    return is_plain || is_typed ? MPI_STATUS_IGNORE : status;
}

int *weights_of(int *weights) {
    return weights == &mpifcmb5_ ? MPI_UNWEIGHTED : weights == &mpifcmb9_ ? MPI_WEIGHTS_EMPTY : weights;
}

/* The count may be MPI_UNDEFINED too, which is negative. */
void count_from_one(int *indices, int count) {
    for (int i = 0; i < count; i++) indices[i] += indices[i] != MPI_UNDEFINED;
}

void refuse(const char *function, const char *why) {
    fprintf(stderr, "shrimpi: %s: %s\n", function, why);
    PMPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void *allocate(size_t size) {
    void *memory = malloc(size ? size : 1);
    if (!memory) refuse("Fortran", "there is no memory for a copy of an argument");
    return memory;
}

MPI_Aint *widen(const int *numbers, int count) {
    MPI_Aint *wide = allocate(count > 0 ? count * sizeof *wide : 0);
    for (int i = 0; i < count; i++) wide[i] = numbers[i];
    return wide;
}

/* A C string, without the blanks at the end and perhaps at the start. */
char *trim(const char *text, size_t length, int at_start) {
    while (length && text[length - 1] == ' ') length--;
    while (at_start && length && *text == ' ') text++, length--;
    char *copy = memcpy(allocate(length + 1), text, length);
    copy[length] = 0;
    return copy;
}

void pad(char *place, size_t length, const char *text) {
    size_t used = strnlen(text, length);
    memset((char *)memcpy(place, text, used) + used, ' ', length - used);
}

#define SAME_AS(name) __attribute__((alias(#name)))

void mpi_null_copy_fn_(int *old, int *keyval, void *state, void *in, void *out, int *flag, int *ierror) {
    *flag = *ierror = 0;
}
__typeof__(mpi_null_copy_fn_) mpi_comm_null_copy_fn_ SAME_AS(mpi_null_copy_fn_),
    mpi_type_null_copy_fn_ SAME_AS(mpi_null_copy_fn_), mpi_win_null_copy_fn_ SAME_AS(mpi_null_copy_fn_);

void mpi_null_delete_fn_(int *object, int *keyval, void *value, void *state, int *ierror) { *ierror = 0; }
__typeof__(mpi_null_delete_fn_) mpi_comm_null_delete_fn_ SAME_AS(mpi_null_delete_fn_),
    mpi_type_null_delete_fn_ SAME_AS(mpi_null_delete_fn_), mpi_win_null_delete_fn_ SAME_AS(mpi_null_delete_fn_);

void mpi_dup_fn_(int *old, int *keyval, int *state, int *in, int *out, int *flag, int *ierror) {
    *out = *in, *flag = shrimpi_true, *ierror = 0;
}

void mpi_comm_dup_fn_(int *old, int *keyval, void *state, MPI_Aint *in, MPI_Aint *out, int *flag, int *ierror) {
    *out = *in, *flag = shrimpi_true, *ierror = 0;
}
__typeof__(mpi_comm_dup_fn_) mpi_type_dup_fn_ SAME_AS(mpi_comm_dup_fn_), mpi_win_dup_fn_ SAME_AS(mpi_comm_dup_fn_);

/* Only their addresses are used. */
void mpi_conversion_fn_null_(void) { refuse("MPI_CONVERSION_FN_NULL", "it is not to be called"); }
void mpi_conversion_fn_null_c_(void) SAME_AS(mpi_conversion_fn_null_);

/* The compiler must take it that these read and write their argument. */
void mpi_f_sync_reg_(void *buf) {}
void mpi_f_sync_reg_f08ts_(void *buf) SAME_AS(mpi_f_sync_reg_);
