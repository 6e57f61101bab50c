/* Traffic with some standard streams closed, which stay closed while the program writes to them.
 * Usage: no_streams before|after DIGITS, where the first word refers to MPI_Init. */
#include <fcntl.h>

#include "traffic.h"

static const char *closed;
static int complaints;

static void close_streams(void) {
    for (const char *digit = closed; *digit; digit++) close(*digit - '0');
}

static void scribble(void) {
    static char junk[1 << 16] = "not a packet";
    for (const char *digit = closed; *digit; digit++) {
        if (write(*digit - '0', junk, sizeof junk) == -1 && fcntl(*digit - '0', F_GETFD) == -1) continue;
        dup2(complaints, 2);
        FAIL("descriptor %c is open", *digit);
    }
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 3);
    closed = argv[2], complaints = dup(2);
    if (!strcmp(argv[1], "before")) close_streams();
    MPI_Init(NULL, NULL);
    if (!strcmp(argv[1], "after")) close_streams();
    join_ring();
    for (int round = 0; round < 2; round++) traffic(), scribble();
    MPI_Finalize();
    scribble();
    return 0;
}
