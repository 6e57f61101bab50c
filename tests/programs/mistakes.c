/* Students' mistakes on two ranks; the argument picks one. A report must name each line that is marked with its case. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (!strcmp(argv[1], name))

static int grid[4][4];

/* Right programs that look like some of the wrong ones. */
static void right(int other) {
    MPI_Datatype column;
    MPI_Request all[4];
    MPI_Type_vector(4, 1, 4, MPI_INT, &column);
    MPI_Type_commit(&column);
    for (int at = 0; at < 16; at++) grid[at / 4][at % 4] = at;
    MPI_Irecv(&grid[0][0], 1, column, other, 0, WORLD, &all[0]);
    MPI_Irecv(&grid[0][3], 1, column, other, 1, WORLD, &all[1]);
    MPI_Isend(&grid[0][1], 1, column, other, 0, WORLD, &all[2]);
    MPI_Isend(&grid[0][1], 1, column, other, 1, WORLD, &all[3]);
    grid[2][2] = -1;
    MPI_Waitall(4, all, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(&grid[0][0], 1, column, other, 0, &grid[0][2], 1, column, other, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&column);
    /* A short message leaves the rest of a buffer as it was. */
    MPI_Irecv(grid[3], 4, MPI_INT, other, 0, WORLD, &all[0]);
    MPI_Send(&grid[1][2], 1, MPI_INT, other, 0, WORLD);
    MPI_Wait(&all[0], MPI_STATUS_IGNORE);
    printf("%d %d %d %d\n", grid[3][0], grid[3][1], grid[3][2], grid[3][3]);
}

static void *barrier(void *nothing) {
    MPI_Barrier(WORLD); /* thread */
    return nothing;
}

int main(int argc, char **argv) {
    int rank, numbers[8] = {0}, flag = 0;
    MPI_Request request, second;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    int other = 1 - rank;

    if (IS("right")) right(other);
    if (IS("fatal") && rank == 0) MPI_Send(numbers, 1, MPI_INT, 7, 0, WORLD); /* fatal */
    if (IS("deadlock")) MPI_Recv(numbers, 1, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE); /* deadlock */
    if (IS("crash") && rank == 0) MPI_Send((void *)8, 4, MPI_INT, other, 0, WORLD); /* crash */
    if (IS("own_crash") && rank == 0) *(volatile int *)(size_t)argc = 1; /* own_crash */
    if (IS("roots")) MPI_Bcast(numbers, 1, MPI_INT, rank, WORLD); /* roots */
    if (IS("changed_send")) {
        MPI_Isend(numbers, 4, MPI_INT, other, 0, WORLD, &request); /* changed_send */
        numbers[3] = 1;
        MPI_Recv(numbers + 4, 4, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* changed_send */
    }
    if (IS("changed_get")) {
        MPI_Win window;
        MPI_Win_create(grid, sizeof grid, 1, MPI_INFO_NULL, WORLD, &window);
        MPI_Win_fence(0, window);
        MPI_Get(numbers, 4, MPI_INT, other, 0, 4, MPI_INT, window); /* changed_get */
        numbers[0] = 1;
        MPI_Win_fence(0, window); /* changed_get */
    }
    if (IS("early_read")) {
        MPI_Irecv(numbers, 4, MPI_INT, other, 0, WORLD, &request);
        MPI_Send(numbers + 4, 4, MPI_INT, other, 0, WORLD);
        MPI_Barrier(WORLD);
        printf("before %d\n", numbers[0]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        printf("after %d\n", numbers[0]);
    }
    if (IS("overlap")) {
        MPI_Irecv(numbers, 4, MPI_INT, other, 0, WORLD, &request); /* overlap */
        MPI_Irecv(numbers + 3, 4, MPI_INT, other, 1, WORLD, &second); /* overlap */
    }
    if (IS("sendrecv"))
        MPI_Sendrecv(numbers, 4, MPI_INT, other, 0, numbers + 2, 4, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE); /* sendrecv */
    if (IS("left") && rank == 0) MPI_Irecv(numbers, 4, MPI_INT, other, 0, WORLD, &request); /* left */
    if (IS("leak")) {
        MPI_Comm twin;
        MPI_Comm_dup(WORLD, &twin); /* leak */
    }
    if (IS("thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, barrier, NULL);
        pthread_join(thread, NULL);
    }
    if (IS("polls")) {
        MPI_Irecv(numbers, 4, MPI_INT, other, 5, WORLD, &request);
        while (rank == 0 && !flag) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        sleep(100);
    }
    if (IS("overrun")) {
        int count = atoi(argv[2]);
        char *bytes = calloc(count - rank, 1);
        if (rank == 0) MPI_Send(bytes, count, MPI_CHAR, 1, 0, WORLD);
        if (rank == 1) MPI_Recv(bytes, count, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE); /* overrun */
        free(bytes);
    }
    if (IS("types")) {
        double real = 0;
        MPI_Bcast(&real, 1, MPI_FLOAT, 0, WORLD); /* types */
        MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Bcast(&real, sizeof real, MPI_BYTE, 0, WORLD);
        MPI_Bcast(grid[0], 16, MPI_INT, 0, WORLD);
    }
    return MPI_Finalize();
}
