/* A constructor that fails leaves the null handle, even for its error handler to see. A call that fails
 * on a handle that it was only to change leaves that alone, and so do some constructors with a valid one.
 * ranks: 1 2 */
#include "comms.h"

#define WORLD MPI_COMM_WORLD
static MPI_Comm comm;
static MPI_Group group;
static MPI_Datatype type;
static MPI_Op op;
static MPI_Info info;
static MPI_Errhandler handler;
static MPI_Request request;
static int number, minus = -1;

/* The call fails, and `made` is then `null`, whatever it held. */
#define LEAVES(made, null, call)                                                                             \
    (memset(&made, 0x5a, sizeof made), CHECK((call) != MPI_SUCCESS), CHECK(made == null && #call))
#define COMM(call) LEAVES(comm, MPI_COMM_NULL, call)
#define GROUP(call) LEAVES(group, MPI_GROUP_NULL, call)
#define TYPE(call) LEAVES(type, MPI_DATATYPE_NULL, call)
#define REQUEST(call) LEAVES(request, MPI_REQUEST_NULL, call)

static void communicators(void) {
    int too_many = size + 1;
    COMM(MPI_Cart_create(WORLD, 1, &too_many, &number, 0, &comm));
    COMM(MPI_Cart_sub(WORLD, &number, &comm));
    COMM(MPI_Graph_create(WORLD, -1, &number, &number, 0, &comm));
    COMM(MPI_Dist_graph_create(WORLD, -1, &number, &number, &number, &number, MPI_INFO_NULL, 0, &comm));
    COMM(MPI_Comm_dup(MPI_COMM_NULL, &comm));
    COMM(MPI_Comm_idup(MPI_COMM_NULL, &comm, &request));
    COMM(MPI_Comm_idup(WORLD, &comm, NULL));
    COMM(MPI_Comm_split(WORLD, -5, 0, &comm));
    COMM(MPI_Comm_split_type(WORLD, -5, 0, MPI_INFO_NULL, &comm));
    COMM(MPI_Comm_create(WORLD, MPI_GROUP_NULL, &comm));
    COMM(MPI_Comm_create_group(WORLD, MPI_GROUP_NULL, 0, &comm));
    COMM(MPI_Comm_create_from_group(MPI_GROUP_NULL, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    COMM(MPI_Intercomm_create(WORLD, size, WORLD, 0, 0, &comm));
    COMM(MPI_Intercomm_merge(WORLD, 0, &comm));
    CHECK_CLASS(MPI_Comm_dup(WORLD, NULL), MPI_ERR_ARG);
}

static void other_objects(void) {
    GROUP(MPI_Comm_group(MPI_COMM_NULL, &group));
    GROUP(MPI_Comm_remote_group(WORLD, &group));
    GROUP(MPI_Group_incl(MPI_GROUP_EMPTY, 1, &number, &group));
    GROUP(MPI_Group_union(MPI_GROUP_EMPTY, MPI_GROUP_NULL, &group));
    TYPE(MPI_Type_contiguous(-1, MPI_INT, &type));
    TYPE(MPI_Type_vector_c(1, 1, 1, MPI_DATATYPE_NULL, &type));
    TYPE(MPI_Type_indexed(1, &minus, &number, MPI_INT, &type));
    TYPE(MPI_Type_dup(MPI_DATATYPE_NULL, &type));
    TYPE(MPI_Type_create_f90_integer(1000, &type));
    LEAVES(op, MPI_OP_NULL, MPI_Op_create(NULL, 1, &op));
    LEAVES(info, MPI_INFO_NULL, MPI_Info_dup(MPI_INFO_NULL, &info));
    LEAVES(info, MPI_INFO_NULL, MPI_Comm_get_info(MPI_COMM_NULL, &info));
    LEAVES(handler, MPI_ERRHANDLER_NULL, MPI_Comm_create_errhandler(NULL, &handler));
    LEAVES(handler, MPI_ERRHANDLER_NULL, MPI_Comm_get_errhandler(MPI_COMM_NULL, &handler));
}

static void requests(void) {
    MPI_Message message = MPI_MESSAGE_NULL;
    REQUEST(MPI_Imrecv(&number, 1, MPI_INT, &message, &request));
    LEAVES(message, MPI_MESSAGE_NULL, MPI_Mprobe(0, 0, MPI_COMM_NULL, &message, MPI_STATUS_IGNORE));
    REQUEST(MPI_Irecv(&number, 1, MPI_INT, size, 0, WORLD, &request));
    REQUEST(MPI_Recv_init(&number, -1, MPI_INT, 0, 0, WORLD, &request));
    REQUEST(MPI_Isendrecv(&minus, 1, MPI_INT, size, 0, &number, 1, MPI_INT, size, 0, WORLD, &request));
    REQUEST(MPI_Isendrecv_replace(&number, -1, MPI_INT, 0, 0, 0, 0, WORLD, &request));
    REQUEST(MPI_Comm_iflush_buffer(MPI_COMM_NULL, &request));
    REQUEST(MPI_Isend(&number, 1, MPI_INT, size, 0, WORLD, &request));
    REQUEST(MPI_Ssend_init(&number, -1, MPI_INT, 0, 0, WORLD, &request));
    REQUEST(MPI_Ibcast(&number, 1, MPI_INT, size, WORLD, &request));
    REQUEST(MPI_Allreduce_init(&number, &number, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request));
    REQUEST(MPI_Comm_idup(MPI_COMM_NULL, &comm, &request));
}

static void others_are_left_alone(void) {
    comm = WORLD, type = MPI_INT, op = MPI_SUM;
    CHECK(MPI_Comm_free(&comm) != MPI_SUCCESS && comm == WORLD);
    CHECK(MPI_Type_free(&type) != MPI_SUCCESS && type == MPI_INT);
    CHECK(MPI_Op_free(&op) != MPI_SUCCESS && op == MPI_SUM);
    CHECK(MPI_Comm_split(comm, -5, 0, &comm) != MPI_SUCCESS && comm == WORLD);
    CHECK(MPI_Type_contiguous(-1, type, &type) != MPI_SUCCESS && type == MPI_INT);
    CHECK(MPI_Cart_create(WORLD, -1, &number, &number, 0, &comm) != MPI_SUCCESS && comm == MPI_COMM_NULL);
    CHECK_OK(MPI_Irecv(&number, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    CHECK(MPI_Start(&request) != MPI_SUCCESS && request != MPI_REQUEST_NULL);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static int calls;

static void on_error(MPI_Comm *of, int *code, ...) {
    CHECK(*of == WORLD && *code != MPI_SUCCESS && comm == MPI_COMM_NULL);
    calls++;
}

int main(void) {
    start_returning(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    communicators();
    other_objects();
    requests();
    others_are_left_alone();
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler), MPI_Errhandler_free(&handler);
    COMM(MPI_Comm_split(WORLD, -5, 0, &comm));
    CHECK_EQ(calls, 1);
    return MPI_Finalize();
}
