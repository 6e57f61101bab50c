/* Starting and ending, versions, clocks, memory, conversions and profiling. ranks: 1 2 */
#include <unistd.h>

#include "ring.h"

static int profiled;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    profiled++;
    return PMPI_Send(buffer, count, type, to, tag, comm);
}

static void check_phase(int want_started, int want_ended) {
    int started, ended, version, subversion, length;
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    CHECK_EQ(started, want_started);
    CHECK_EQ(ended, want_ended);

    /* These work at any time. */
    MPI_Get_version(&version, &subversion);
    CHECK(version == MPI_VERSION && subversion == MPI_SUBVERSION);
    MPI_Get_library_version(text, &length);
    CHECK(strstr(text, "shrimpi") && length == (int)strlen(text));
    MPI_Abi_get_version(&version, &subversion);
#ifdef MPI_ABI_VERSION
    CHECK(version == MPI_ABI_VERSION && subversion == MPI_ABI_SUBVERSION);
#else
    CHECK(version == -1 && subversion == -1);
#endif
    MPI_Error_string(MPI_ERR_TAG, text, &length);
    CHECK(strstr(text, "tag"));
}

static void names_and_clocks(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[256];
    int length;
    MPI_Get_processor_name(name, &length);
    gethostname(host, sizeof host);
    CHECK_STR(name, host);
    CHECK_EQ(length, strlen(host));

    double before = MPI_Wtime();
    usleep(20000);
    CHECK(MPI_Wtime() - before >= 0.02 && MPI_Wtime() - before < 60);
    CHECK(MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
    CHECK_OK(MPI_Pcontrol(1, "ignored", 2.5));
}

static void memory(void) {
    static const int counts[] = {0, 1, 1000, 1 << 20};
    int *message, *room, on_stack;
    for (int c = 0; c < LENGTH(counts); c++) {
        int count = counts[c];
        MPI_Alloc_mem(count * sizeof(int), MPI_INFO_NULL, &message);
        MPI_Alloc_mem((count + 1) * sizeof(int), MPI_INFO_NULL, &room);
        CHECK_EQ((uintptr_t)room % 16, 0);
        for (int i = 0; i < count; i++) message[i] = item(rank, i);
        room[count] = -1;
        MPI_Sendrecv(message, count, MPI_INT, right, 0, room, count, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_room(room, count);
        MPI_Free_mem(message);
        MPI_Free_mem(room);
    }

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &room);
    CHECK_EQ((uintptr_t)room % 65536, 0);
    MPI_Free_mem(room);
    MPI_Info_free(&info);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Free_mem(room), MPI_ERR_BASE);
    CHECK_CLASS(MPI_Free_mem(&on_stack), MPI_ERR_BASE);
    CHECK_CLASS(MPI_Alloc_mem(-1, MPI_INFO_NULL, &room), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &room), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
}

static void conversions(void) {
    MPI_Request request;
    MPI_Status status, copy;
    MPI_Fint words[MPI_F_STATUS_SIZE];
    int value = 0;
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_WORLD)) == MPI_COMM_WORLD);
    CHECK(MPI_Type_fromint(MPI_Type_toint(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);

    MPI_Irecv(&value, 1, MPI_INT, left, 4, MPI_COMM_WORLD, &request);
    request = MPI_Request_f2c(MPI_Request_c2f(request));
    MPI_Send(&rank, 1, MPI_INT, right, 4, MPI_COMM_WORLD);
    MPI_Wait(&request, &status);
    MPI_Status_c2f(&status, words);
    CHECK(words[MPI_F_SOURCE] == left && words[MPI_F_TAG] == 4);
    MPI_Status_f2c(words, &copy);
    check_status(&copy, left, 4, 1);

    MPI_Status_set_source(&copy, 11);
    MPI_Status_set_tag(&copy, 12);
    MPI_Status_set_error(&copy, 13);
    check_status(&copy, 11, 12, 1);
    CHECK(!MPI_Status_get_source(&copy, &value) && value == 11);
    CHECK(!MPI_Status_get_tag(&copy, &value) && value == 12);
    CHECK(!MPI_Status_get_error(&copy, &value) && value == 13 && copy.MPI_ERROR == 13);
}

int main(void) {
    int provided, level, is_main;
    check_phase(0, 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    check_phase(1, 0);
    join_ring();
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    CHECK(provided == MPI_THREAD_FUNNELED && level == provided && is_main);

    names_and_clocks();
    memory();
    conversions();
    /* The profiler saw the program's one call, and none of the library's own. */
    CHECK_EQ(profiled, 1);
    MPI_Finalize();
    check_phase(1, 1);
    return 0;
}
