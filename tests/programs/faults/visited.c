/* Each rank prints the addresses that it listens at, in a line. When standard input ends, traffic begins. */
#include <netinet/in.h>
#include <poll.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "traffic.h"

static void show(int fd) {
    union {
        struct sockaddr any;
        struct sockaddr_in ip;
        struct sockaddr_un local;
    } address = {0};
    int listens = 0;
    socklen_t length = sizeof address;
    if (getsockname(fd, &address.any, &length)) return;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    if (address.any.sa_family != AF_UNIX && listens) printf("%d ", ntohs(address.ip.sin_port));
    if (address.any.sa_family == AF_UNIX && !strncmp(address.local.sun_path + 1, "shrimpi-", 8))
        printf("%.*s ", (int)(length - offsetof(struct sockaddr_un, sun_path) - 1), address.local.sun_path + 1);
}

int main(void) {
    int found;
    MPI_Init(NULL, NULL);
    join_ring();
    for (int fd = 3; fd < 256; fd++) show(fd);
    puts(""), fflush(stdout);
    while (rank == 0 && !poll(&(struct pollfd){0, POLLIN, 0}, 1, 0))
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Bcast(&found, 1, MPI_INT, 0, MPI_COMM_WORLD);
    traffic();
    return MPI_Finalize();
}
