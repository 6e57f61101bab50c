/* The procedures that do more than convert each argument by itself. */
#include "glue.h"

/* Attributes. libmpi keeps whether each is an address or an integer, and calls back through proxies. */
enum { ADDRESS_SIZED = 1, DEFAULT_INTEGER = 3 };
typedef void copier(int *old, int *keyval, MPI_Aint *state, MPI_Aint *in, MPI_Aint *out, int *flag, int *ierror);
typedef void deleter(int *object, int *keyval, MPI_Aint *value, MPI_Aint *state, int *ierror);
typedef int copy_proxy(copier *, int, int, MPI_Aint, int, MPI_Aint, MPI_Aint *, int *);
typedef int delete_proxy(deleter *, int, int, int, MPI_Aint, MPI_Aint);
void MPII_Keyval_set_proxy(int keyval, copy_proxy *copy, delete_proxy *delete);

static int copy_wide(copier *function, int old, int keyval, MPI_Aint state, int kind, MPI_Aint in, MPI_Aint *out, int *flag) {
    int code = 0;
    function(&old, &keyval, &state, &in, out, flag, &code);
    return code;
}

/* The callbacks of MPI 1 take default integers, which are the low halves of these. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low half comes first");
static int copy_narrow(copier *function, int old, int keyval, MPI_Aint state, int kind, MPI_Aint in, MPI_Aint *out, int *flag) {
    int code = copy_wide(function, old, keyval, state, kind, in, out, flag);
    *out = (int)*out;
    return code;
}

static int delete(deleter *function, int object, int keyval, int kind, MPI_Aint value, MPI_Aint state) {
    int code = 0;
    function(&object, &keyval, &value, &state, &code);
    return code;
}

#define ATTRIBUTES(Kind, Integer, kind, copy, Create, create, set, get)                                     \
    int MPII_##Kind##_set_attr(int, int, MPI_Aint, int), MPII_##Kind##_get_attr(int, int, MPI_Aint *, int *, int); \
    void F(create)(void *copy_fn, void *delete_fn, int *keyval, Integer *state, int *ierror) {              \
        int code = C(Create)(copy_fn, delete_fn, keyval, (void *)(MPI_Aint)*state);                         \
        if (code == MPI_SUCCESS) MPII_Keyval_set_proxy(*keyval, copy, delete);                              \
        report(ierror, code);                                                                               \
    }                                                                                                       \
    void F(set)(int *object, int *keyval, Integer *value, int *ierror) {                                    \
        report(ierror, MPII_##Kind##_set_attr(*object, *keyval, *value, kind));                             \
    }                                                                                                       \
    void F(get)(int *object, int *keyval, Integer *value, int *flag, int *ierror) {                         \
        MPI_Aint found = 0;                                                                                 \
        *flag = 0;                                                                                          \
        report(ierror, MPII_##Kind##_get_attr(*object, *keyval, &found, flag, kind));                       \
        if ((*flag = logical(*flag))) *value = (Integer)found;                                              \
    }                                                                                                       \
    ALIAS(create, create##_f08) ALIAS(set, set##_f08) ALIAS(get, get##_f08)

ATTRIBUTES(Comm, MPI_Aint, ADDRESS_SIZED, copy_wide, MPI_Comm_create_keyval, mpi_comm_create_keyval, mpi_comm_set_attr, mpi_comm_get_attr)
ATTRIBUTES(Type, MPI_Aint, ADDRESS_SIZED, copy_wide, MPI_Type_create_keyval, mpi_type_create_keyval, mpi_type_set_attr, mpi_type_get_attr)
ATTRIBUTES(Win, MPI_Aint, ADDRESS_SIZED, copy_wide, MPI_Win_create_keyval, mpi_win_create_keyval, mpi_win_set_attr, mpi_win_get_attr)
ATTRIBUTES(Comm, int, DEFAULT_INTEGER, copy_narrow, MPI_Keyval_create, mpi_keyval_create, mpi_attr_put, mpi_attr_get)

/* The callbacks get the program's own variable, which they may change. */
void MPII_Grequest_set_lang_f77(MPI_Request request);
void F(mpi_grequest_start)(void *query, void *release, void *cancel, MPI_Aint *state, int *request, int *ierror) {
    int code = C(MPI_Grequest_start)(query, release, cancel, state, request);
    if (code == MPI_SUCCESS) MPII_Grequest_set_lang_f77(*request);
    report(ierror, code);
}
ALIAS(mpi_grequest_start, mpi_grequest_start_f08)

/* Representations of files. One lasts as long as the process. */
typedef void converter(void *user, int *datatype, MPI_Count *count, void *file, MPI_Offset *at, MPI_Aint *state, int *ierror);
typedef void measurer(int *datatype, MPI_Aint *extent, MPI_Aint *state, int *ierror);
converter mpi_conversion_fn_null_, mpi_conversion_fn_null_c_;
struct representation {
    converter *read, *write;
    measurer *extent;
    MPI_Aint state;
};

#define CONVERT(name, way, Count)                                                                    \
    static int name(void *user, MPI_Datatype datatype, Count count, void *file, MPI_Offset at, void *state) { \
        struct representation *it = state;                                                           \
        MPI_Count wide = count;                                                                      \
        int code = 0;                                                                                \
        it->way(user, &datatype, &wide, file, &at, &it->state, &code);                               \
        return code;                                                                                 \
    }

static int measure(MPI_Datatype datatype, MPI_Aint *extent, void *state) {
    struct representation *it = state;
    int code = 0;
    it->extent(&datatype, extent, &it->state, &code);
    return code;
}

#define REGISTER(name, Name, Count, none)                                                            \
    CONVERT(name##_read, read, Count)                                                                \
    CONVERT(name##_write, write, Count)                                                              \
    void F(name)(char *datarep, converter *read, converter *write, measurer *extent, MPI_Aint *state, int *ierror, size_t length) { \
        TEXT text = trim(datarep, length, 1);                                                        \
        struct representation *it = allocate(sizeof *it);                                            \
        *it = (struct representation){read, write, extent, *state};                                  \
        report(ierror, C(Name)(text, read == none ? NULL : name##_read, write == none ? NULL : name##_write, measure, it)); \
    }                                                                                                \
    ALIAS(name, name##_f08)

REGISTER(mpi_register_datarep, MPI_Register_datarep, int, mpi_conversion_fn_null_)
REGISTER(mpi_register_datarep_c, MPI_Register_datarep_c, MPI_Count, mpi_conversion_fn_null_c_)

/* Strings whose room the program gives. In Fortran that does not count a terminator. */
void F(mpi_info_get)(int *info, char *key, int *valuelen, char *value, int *flag, int *ierror, size_t key_length, size_t length) {
    TEXT name = trim(key, key_length, 1);
    char found[MPI_MAX_INFO_VAL + 1];
    *flag = 0;
    report(ierror, C(MPI_Info_get)(*info, name, *valuelen, found, flag));
    if ((*flag = logical(*flag))) pad(value, length, found);
}
ALIAS(mpi_info_get, mpi_info_get_f08)

static int with_terminator(int room) { return room > 0 && room <= MPI_MAX_INFO_VAL ? room + 1 : room; }

void F(mpi_info_get_string)(int *info, char *key, int *buflen, char *value, int *flag, int *ierror, size_t key_length, size_t length) {
    TEXT name = trim(key, key_length, 1);
    char found[MPI_MAX_INFO_VAL + 1];
    int room = with_terminator(*buflen);
    *flag = 0;
    report(ierror, C(MPI_Info_get_string)(*info, name, &room, found, flag));
    if (*flag && *buflen > 0) pad(value, length, found);
    if ((*flag = logical(*flag))) *buflen = room - 1;
}
ALIAS(mpi_info_get_string, mpi_info_get_string_f08)

void F(mpi_session_get_nth_pset)(int *session, int *info, int *n, int *pset_len, char *name, int *ierror, size_t length) {
    char found[MPI_MAX_PSET_NAME_LEN];
    int room = with_terminator(*pset_len), code = C(MPI_Session_get_nth_pset)(*session, *info, *n, &room, found);
    if (code == MPI_SUCCESS && *pset_len > 0) pad(name, length, found);
    if (code == MPI_SUCCESS) *pset_len = room - 1;
    report(ierror, code);
}
ALIAS(mpi_session_get_nth_pset, mpi_session_get_nth_pset_f08)

void F(mpi_cart_get)(int *comm, int *maxdims, int *dims, int *periods, int *coords, int *ierror) {
    int ndims = 0, code = C(MPI_Cart_get)(*comm, *maxdims, dims, periods, coords);
    if (code == MPI_SUCCESS) PMPI_Cartdim_get(*comm, &ndims);
    for (int i = 0; i < ndims; i++) periods[i] = logical(periods[i]);
    report(ierror, code);
}
ALIAS(mpi_cart_get, mpi_cart_get_f08)

/* Spawning. Only the root's arrays may be read. */
static int is_root(int root, MPI_Comm comm) {
    int rank;
    return comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

/* The strings that lie `step` bytes apart: `count` of them, or up to a blank one. A null pointer follows. */
static char **strings(const char *first, size_t length, size_t step, int count) {
    for (int i = 0; count < 0; i++) {
        TEXT text = trim(first + i * step, length, 1);
        if (!*text) count = i;
    }
    char **list = allocate((count + 1) * sizeof *list);
    for (int i = 0; i < count; i++) list[i] = trim(first + i * step, length, 1);
    list[count] = NULL;
    return list;
}

static void free_strings(char **list) {
    for (char **text = list; text && *text; text++) free(*text);
    free(list);
}

static int *codes_of(int *codes) { return codes == &mpipriv2_.errcodes ? MPI_ERRCODES_IGNORE : codes; }

void F(mpi_comm_spawn)(char *command, char *argv, int *maxprocs, int *info, int *root, int *comm, int *intercomm,
                       int *codes, int *ierror, size_t command_length, size_t length) {
    int is_read = is_root(*root, *comm);
    TEXT program = trim(command, is_read ? command_length : 0, 1);
    char **words = is_read && argv != &mpiprivc_.argv ? strings(argv, length, length, -1) : MPI_ARGV_NULL;
    report(ierror, C(MPI_Comm_spawn)(program, words, *maxprocs, *info, *root, *comm, intercomm, codes_of(codes)));
    free_strings(words);
}
ALIAS(mpi_comm_spawn, mpi_comm_spawn_f08)

void F(mpi_comm_spawn_multiple)(int *count, char *commands, char *argvs, int *maxprocs, int *infos, int *root, int *comm,
                                int *intercomm, int *codes, int *ierror, size_t command_length, size_t length) {
    int read = is_root(*root, *comm) && *count > 0 ? *count : 0;
    char **programs = strings(commands, command_length, command_length, read);
    OWNED char ***words = allocate(read * sizeof *words);
    for (int i = 0; i < read; i++)
        words[i] = argvs == &mpiprivc_.argvs ? MPI_ARGV_NULL : strings(argvs + i * length, length, read * length, -1);
    report(ierror, C(MPI_Comm_spawn_multiple)(*count, programs, words, maxprocs, infos, *root, *comm, intercomm, codes_of(codes)));
    for (int i = 0; i < read; i++) free_strings(words[i]);
    free_strings(programs);
}
ALIAS(mpi_comm_spawn_multiple, mpi_comm_spawn_multiple_f08)
