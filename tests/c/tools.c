/* The tool interface: settings before the start, and counters after it. ranks: 2 */
#include "ring.h"

static MPI_T_pvar_session session;

static MPI_T_pvar_handle meter(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK_EQ(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static unsigned long long value(MPI_T_pvar_handle handle) {
    unsigned long long number;
    CHECK_EQ(MPI_T_pvar_read(session, handle, &number), MPI_SUCCESS);
    return number;
}

static void pass_on(void) {
    MPI_Sendrecv_replace((int[10]){0}, 10, MPI_INT, right, 0, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(void) {
    int level, index, room;
    MPI_T_cvar_handle transports;
    CHECK_EQ(MPI_T_cvar_get_num(&index), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &level), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_get_index("SHRIMPI_NOTHING", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_get_index("SHRIMPI_TRANSPORTS", &index), MPI_SUCCESS);
    MPI_T_cvar_handle_alloc(index, NULL, &transports, &room);
    char text[room];
    MPI_T_cvar_read(transports, text);
    CHECK_STR(text, getenv("SHRIMPI_TRANSPORTS"));
    CHECK(MPI_T_cvar_write(transports, "pigeon") != MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_write(transports, "tcp"), MPI_SUCCESS);

    MPI_Init(NULL, NULL);
    join_ring();
    CHECK_EQ(MPI_T_cvar_write(transports, "shm"), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle tcp = meter("tcp_messages", MPI_T_PVAR_CLASS_COUNTER), shm = meter("shm_messages", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle early = meter("early_messages", MPI_T_PVAR_CLASS_LEVEL);
    pass_on();
    CHECK_EQ(value(tcp), 0);
    CHECK_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
    pass_on(), pass_on();
    MPI_T_pvar_stop(session, tcp);
    pass_on();
    CHECK(value(tcp) == 2 && value(shm) == 0);
    MPI_T_pvar_reset(session, tcp);
    CHECK_EQ(value(tcp), 0);

    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_INT, right, 1, MPI_COMM_WORLD, &request);
    MPI_Probe(left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(value(early) >= 1);
    MPI_Recv(NULL, 0, MPI_INT, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(MPI_T_pvar_stop(session, early), MPI_T_ERR_PVAR_NO_STARTSTOP);
    MPI_T_pvar_session_free(&session);
    MPI_Finalize();
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
