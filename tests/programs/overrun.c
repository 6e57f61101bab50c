/* Has the library write past the end of a block from malloc, which valgrind must notice. */
#include "check.h"

int main(void) {
    int sent[3] = {1, 2, 3}, *room = malloc(2 * sizeof *room);
    MPI_Init(NULL, NULL);
    MPI_Sendrecv(sent, 3, MPI_INT, 0, 0, room, 3, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    free(room);
    return MPI_Finalize();
}
