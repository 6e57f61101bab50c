/* What the tests of windows share: a window of `int`s, on each kind of memory. */
#ifndef WINDOW_H
#define WINDOW_H

#include <sys/mman.h>

#include "ring.h"

enum { ALLOCATED, SHARED, HEAP, ODD, MPI_HEAP, MAPPED, DYNAMIC, KINDS };

typedef struct {
    MPI_Win win;
    int kind, count;
    /* This rank's part, which is not aligned in an ODD window, and what it was cut from. */
    char *memory;
    void *block;
    /* By rank, the displacement of the first int; and that of one int. */
    MPI_Aint *starts, step;
} Window;

/* Collective. Each rank has `count` zeroes. A SHARED window on several hosts is an ALLOCATED one. */
static inline Window open_window(int kind, int count) {
    Window it = {MPI_WIN_NULL, kind, count, NULL, NULL, calloc(size, sizeof(MPI_Aint)), 1};
    MPI_Aint bytes = count * sizeof(int);
    MPI_Comm host;
    int neighbours;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    if (kind == SHARED && neighbours == size) {
        MPI_Win_allocate_shared(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &it.memory, &it.win);
    } else if (kind <= SHARED) {
        MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &it.memory, &it.win);
    } else {
        if (kind == MPI_HEAP) MPI_Alloc_mem(bytes + 8192, MPI_INFO_NULL, &it.block);
        else if (kind == MAPPED) it.block = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        else it.block = malloc(bytes + 1);
        it.memory = (char *)it.block + (kind == ODD);
        if (kind != DYNAMIC) MPI_Win_create(it.memory, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &it.win);
    }
    if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &it.win);
        MPI_Win_attach(it.win, it.memory, bytes);
        MPI_Get_address(it.memory, &it.starts[rank]);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, it.starts, 1, MPI_AINT, MPI_COMM_WORLD);
        it.step = sizeof(int);
    }
    if (count) memset(it.memory, 0, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    return it;
}

static inline void close_window(Window *it) {
    CHECK_OK(MPI_Win_free(&it->win));
    CHECK(it->win == MPI_WIN_NULL);
    if (it->kind == MPI_HEAP) MPI_Free_mem(it->block);
    else if (it->kind == MAPPED) munmap(it->block, it->count * sizeof(int) + 1);
    else free(it->block);
    free(it->starts);
}

/* The displacement of an int at a rank. */
static inline MPI_Aint at(const Window *it, int target, int index) { return it->starts[target] + index * it->step; }

/* One of this rank's ints. */
static inline int own(const Window *it, int index) {
    int value;
    memcpy(&value, it->memory + index * sizeof value, sizeof value);
    return value;
}

#endif
