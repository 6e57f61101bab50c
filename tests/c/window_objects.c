/* What windows know of themselves, and memory that ranks share. ranks: 1 3 */
#include <stdint.h>

#include "window.h"

static int deletions, handled;

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key, (void)state;
    deletions += (int)(intptr_t)value;
    return MPI_SUCCESS;
}

static void remember(MPI_Win *win, int *code, ...) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win_get_name(*win, name, &length);
    CHECK_STR(name, "halo");
    MPI_Error_class(*code, &handled);
}

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static void check_hint(MPI_Win win, const char *key, const char *want) {
    MPI_Info info;
    char value[64];
    int found, room = sizeof value;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK_STR(found ? value : "(none)", want);
    MPI_Info_free(&info);
}

static void properties(int kind, int flavor) {
    Window w = open_window(kind, 10);
    MPI_Errhandler handler;
    MPI_Group group, world;
    MPI_Info info;
    int key, likeness;
    CHECK(attribute(w.win, MPI_WIN_BASE) == (kind == DYNAMIC ? MPI_BOTTOM : w.memory));
    CHECK_EQ(*(MPI_Aint *)attribute(w.win, MPI_WIN_SIZE), kind == DYNAMIC ? 0 : 40);
    CHECK_EQ(*(int *)attribute(w.win, MPI_WIN_DISP_UNIT), kind == DYNAMIC ? 1 : 4);
    CHECK_EQ(*(int *)attribute(w.win, MPI_WIN_CREATE_FLAVOR), flavor);
    CHECK_EQ(*(int *)attribute(w.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    CHECK(MPI_Win_f2c(MPI_Win_c2f(w.win)) == w.win);

    MPI_Win_get_group(w.win, &group), MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_compare(group, world, &likeness);
    CHECK_EQ(likeness, MPI_IDENT);
    MPI_Group_free(&group), MPI_Group_free(&world);

    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "raw,waw"), MPI_Info_set(info, "no_locks", "perhaps"), MPI_Info_set(info, "x", "y");
    MPI_Win_set_info(w.win, info);
    MPI_Info_free(&info);
    check_hint(w.win, "accumulate_ordering", "raw,waw"), check_hint(w.win, "no_locks", "false"), check_hint(w.win, "x", "(none)");

    MPI_Win_get_errhandler(w.win, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Win_set_name(w.win, "halo");
    MPI_Win_create_errhandler(remember, &handler);
    MPI_Win_set_errhandler(w.win, handler);
    CHECK_CLASS(MPI_Comm_set_errhandler(MPI_COMM_SELF, handler), MPI_ERR_ARG);
    MPI_Errhandler_free(&handler);
    MPI_Win_complete(w.win);
    CHECK_EQ(handled, MPI_ERR_RMA_SYNC);
    MPI_Win_call_errhandler(w.win, MPI_ERR_OTHER);
    CHECK_EQ(handled, MPI_ERR_OTHER);

    deletions = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(w.win, key, (void *)1);
    MPI_Win_delete_attr(w.win, key);
    MPI_Win_set_attr(w.win, key, (void *)10);
    CHECK(attribute(w.win, key) == (void *)10);
    MPI_Win_free_keyval(&key);
    close_window(&w);
    CHECK_EQ(deletions, 11);
}

/* Parts of no size and of odd sizes follow each other, unless gaps are allowed. */
static void shared(MPI_Comm host, int has_gaps) {
    MPI_Info info;
    MPI_Win win;
    MPI_Aint bytes;
    char *base, *theirs, *end = NULL;
    int place, ranks, unit;
    MPI_Comm_rank(host, &place), MPI_Comm_size(host, &ranks);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", has_gaps ? "true" : "false");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "1024");
    MPI_Win_allocate_shared(3 * place, 1 + place, info, host, &base, &win);
    MPI_Info_free(&info);
    CHECK((uintptr_t)base % (has_gaps ? 1024 : place ? 1 : 128) == 0);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    if (place) memset(base, place, 3 * place);
    MPI_Win_sync(win), MPI_Barrier(host), MPI_Win_sync(win);
    for (int other = 0; other < ranks; other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &theirs);
        CHECK(bytes == 3 * other && unit == 1 + other && (has_gaps || !end || theirs == end));
        for (int i = 0; i < bytes; i++) CHECK_EQ(theirs[i], other);
        end = theirs + bytes;
    }
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &theirs);
    CHECK_EQ(bytes, ranks > 1 ? 3 : 0);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

int main(void) {
    MPI_Comm host;
    MPI_Init(NULL, NULL);
    join_ring();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    properties(ALLOCATED, MPI_WIN_FLAVOR_ALLOCATE);
    properties(HEAP, MPI_WIN_FLAVOR_CREATE);
    properties(DYNAMIC, MPI_WIN_FLAVOR_DYNAMIC);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    shared(host, 0), shared(host, 1), shared(MPI_COMM_SELF, 0);
    MPI_Comm_free(&host);
    MPI_Finalize();
    return 0;
}
