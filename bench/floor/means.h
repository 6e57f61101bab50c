/* The means by which two processes can move a message. */
#pragma once
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/uio.h>

#include "ring.h"

/* Sends `sent` bytes at `out` while `wanted` bytes arrive at `in`. One of the two is zero, or they are equal.
 * The processes pass the same addresses, so each knows the other's. */
typedef void Move(char *out, long sent, char *in, long wanted);

static int wire;
/* How far the other process's buffers lie from this one's, when they are in shared memory. */
static long across;

/* Only the signal that a message is ready: what is left is the work on it. */
static void no_copy(char *out, long sent, char *in, long wanted) {
    (void)in;
    char signal;
    if (sent) while (!ring_put(out, 1)) {}
    if (wanted) while (!ring_take(&signal, 1, memcpy)) {}
}

static void by_ring(char *out, long sent, char *in, long wanted) {
    for (long put = 0, got = 0; put < sent || got < wanted;) {
        if (put < sent) put += ring_put(out + put, sent - put);
        if (got < wanted) got += ring_take(in + got, wanted - got, memcpy);
    }
}

/* The sender's share of a single copy: half, unless it has a message of its own to fetch. */
static long pushed(long sent, long wanted) { return sent && wanted ? 0 : (sent + wanted) / 2; }

/* One copy between buffers that both processes map. */
static void by_mapping(char *out, long sent, char *in, long wanted) {
    long half = pushed(sent, wanted);
    meet();
    if (wanted) memcpy(in + half, out + across + half, wanted - half);
    else memcpy(in + across, out, half);
    meet();
}

/* Whether the kernel copied the bytes from the other process's `from`, or else to its `to`. */
static int cross(int pull, char *from, char *to, long bytes) {
    struct iovec source = {from, bytes}, target = {to, bytes};
    return bytes == (pull ? process_vm_readv(other, &target, 1, &source, 1, 0)
                          : process_vm_writev(other, &source, 1, &target, 1, 0));
}

static void by_pull(char *out, long sent, char *in, long wanted) {
    (void)sent;
    meet();
    if (wanted) need(cross(1, out, in, wanted), "process_vm_readv");
    meet();
}

static void by_pull_and_push(char *out, long sent, char *in, long wanted) {
    long half = pushed(sent, wanted);
    meet();
    if (wanted) need(cross(1, out + half, in + half, wanted - half), "process_vm_readv");
    else need(cross(0, out, in, half), "process_vm_writev");
    meet();
}

/* Whether both processes may use the last two. */
static int may_cross(void) {
    static char from, to;
    meet();
    return slowest(!cross(1, &from, &to, 1)) == 0;
}

static long moved(long result) {
    need(result > 0 || (result < 0 && errno == EAGAIN), "socket");
    return result > 0 ? result : 0;
}

/* It spins in `poll`, since a `recv` that finds nothing takes the lock that the arriving bytes need. */
static void by_socket(char *out, long sent, char *in, long wanted) {
    for (long put = 0, got = 0; put < sent || got < wanted;) {
        if (put < sent) put += moved(send(wire, out + put, sent - put, MSG_DONTWAIT));
        struct pollfd ready = {wire, (put < sent ? POLLOUT : 0) | (got < wanted ? POLLIN : 0), 0};
        while (ready.events && poll(&ready, 1, 0) == 0) {}
        if (ready.revents & POLLIN) got += moved(recv(wire, in + got, wanted - got, MSG_DONTWAIT));
        else need(!(ready.revents & (POLLERR | POLLHUP)), "socket");
    }
}

/* The system's default may pace its packets, which only costs time on loopback. */
static void unpace(int socket) { setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, "reno", 4); }

/* Parts into two processes that have rings and a loopback connection between them. */
static void part_with_means(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    unpace(listener);
    need(!bind(listener, (void *)&address, length) && !listen(listener, 1), "listen");
    getsockname(listener, (void *)&address, &length);
    rings = shared(2 * sizeof *rings);
    part();
    wire = rank ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    unpace(wire);
    need(wire >= 0 && (rank == 0 || !connect(wire, (void *)&address, length)), "connect");
    setsockopt(wire, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}
