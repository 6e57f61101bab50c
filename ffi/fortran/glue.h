/* What stands between a Fortran procedure and its C function.
 *
 * Every argument comes by reference, and the lengths of strings follow the last. A name is in lower
 * case, with one underscore added. A handle is the same integer in both languages, except a file's,
 * and a status is the same words; so arrays of them need no conversion.
 *
 * A file of procedures is compiled twice: with PROFILING, it defines the PMPI names and calls those. */
#include <mpi.h>
#include <stddef.h>
#include <stdlib.h>

#ifdef PROFILING
#define F(name) p##name##_
#define C(name) P##name
#define ALIAS(name, other) __typeof__(F(name)) F(other) __attribute__((alias("p" #name "_")));
#else
#define F(name) name##_
#define C(name) name
#define ALIAS(name, other) __typeof__(F(name)) F(other) __attribute__((alias(#name "_")));
#endif

/* The common blocks of special.inc, and the like objects of mpi_f08. */
extern struct first { int bottom, in_place; MPI_Status status; } mpipriv1_;
extern struct second { MPI_Status statuses; int errcodes; } mpipriv2_;
extern struct third { char argvs, argv; } mpiprivc_;
extern int mpifcmb5_, mpifcmb9_, mpifcmba_, shrimpi_true;
extern MPI_Status shrimpi_status_ignore, shrimpi_statuses_ignore;

#pragma GCC visibility push(hidden)

/* support.c */
void *buffer_of(void *address);
void *detached(void *address);
MPI_Status *status_of(MPI_Status *status);
int *weights_of(int *weights);
void count_from_one(int *indices, int count);
void *allocate(size_t size);
MPI_Aint *widen(const int *numbers, int count);
char *trim(const char *text, size_t length, int at_start);
void pad(char *place, size_t length, const char *text);
__attribute__((noreturn)) void refuse(const char *function, const char *why);

static inline void release(void *pointer) { free(*(void **)pointer); }
/* A pointer that is freed at the end of its block. */
#define OWNED __attribute__((cleanup(release)))
#define TEXT OWNED char *

/* False is 0 for every compiler, so only results need this. */
static inline int logical(int flag) { return flag ? shrimpi_true : 0; }

/* In mpi_f08, ierror is optional. */
static inline void report(int *ierror, int code) {
    if (ierror) *ierror = code;
}

/* sections.c */
struct section {
    char *base;
    MPI_Aint item, count;
    /* 0 if the elements follow each other. */
    int rank;
    struct { MPI_Aint extent, stride; } axes[15];
};

/* What has been made for the sections of one call. */
struct call {
    struct copy *copies;
    MPI_Datatype datatypes[2];
    int made;
};

struct whole {
    void *base;
    MPI_Count count;
    MPI_Datatype datatype;
};

void *contiguous(struct section *section, const char *function);
void *copied(struct call *call, struct section *section);
struct whole whole(struct call *call, struct section *section, MPI_Count count, MPI_Datatype datatype, const char *function);
int conclude(struct call *call, int code, MPI_Request *request);

#pragma GCC visibility pop
