/* Jobs that spawn and meet others. The first argument names the case; a spawned copy plays its other half. */
#include <dirent.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"
#include "heap.h"

#define WORLD MPI_COMM_WORLD
#define NO_INFO MPI_INFO_NULL

static MPI_Comm parent;
static char **arguments;
static int rank;

static MPI_Comm spawn(int ranks, MPI_Info info) {
    MPI_Comm children;
    if (parent != MPI_COMM_NULL) return parent;
    CHECK_OK(MPI_Comm_spawn(arguments[0], arguments + 1, ranks, info, 0, WORLD, &children, MPI_ERRCODES_IGNORE));
    return children;
}

static MPI_Info hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* Short and long messages, a collective and a window, among the ranks of both sides. */
static void work(MPI_Comm inter, int count) {
    MPI_Comm all;
    MPI_Win window;
    int own, size, sum, cell = 0, *message = malloc(count * sizeof *message);
    MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &all);
    MPI_Comm_rank(all, &own);
    MPI_Comm_size(all, &size);
    for (int i = 0; i < count; i++) message[i] = own + i;
    MPI_Sendrecv_replace(message, count, MPI_INT, (own + 1) % size, 0, MPI_ANY_SOURCE, 0, all, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) CHECK_EQ(message[i], (own + size - 1) % size + i);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK_EQ(sum, size * (size - 1) / 2);
    MPI_Win_create(&cell, sizeof cell, 1, NO_INFO, all, &window);
    MPI_Win_fence(0, window);
    for (int target = 0; target < size; target++) MPI_Accumulate(&own, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(cell, sum);
    MPI_Win_free(&window);
    MPI_Comm_free(&all);
    free(message);
}

static void family(void) {
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm inter = spawn(2, arguments[2] ? hint("host", arguments[2]) : NO_INFO);
    int *universe, found, size;
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
    MPI_Comm_size(WORLD, &size);
    CHECK(found && *universe > size);
    work(inter, 1);
    work(inter, 1 << 20);
    MPI_Get_processor_name(host, &(int){0});
    if (parent != MPI_COMM_NULL) printf("child %d on %s\n", rank, host);
    MPI_Comm_disconnect(&inter);
    MPI_Comm_get_parent(&inter);
    CHECK(inter == MPI_COMM_NULL);
}

/* Arguments stay text, and each program has its own hints. Neither side disconnects. */
static void multiple(void) {
    char **words[] = {(char *[]){"multiple", ":", "$(x) 'y'", "", "-n", NULL}, (char *[]){"multiple", NULL}}, folder[99];
    int codes[3] = {-1, -1, -1}, *appnum, found;
    MPI_Comm inter = parent;
    if (parent == MPI_COMM_NULL) {
        MPI_Comm_spawn_multiple(2, (char *[]){arguments[0], arguments[0]}, words, (int[]){1, 2},
                                (MPI_Info[]){NO_INFO, hint("wdir", "/usr")}, 0, WORLD, &inter, codes);
        CHECK(!codes[0] && !codes[1] && !codes[2]);
    } else {
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &appnum, &found);
        CHECK(found && *appnum == (rank > 0));
        for (int i = 0; words[*appnum][i]; i++) CHECK_STR(arguments[i + 1], words[*appnum][i]);
        if (*appnum) CHECK_STR(getcwd(folder, sizeof folder), "/usr");
    }
    work(inter, 100);
}

static int descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static int mappings(void) {
    FILE *file = fopen("/proc/self/maps", "r");
    int count = 0;
    for (int byte; (byte = getc(file)) != EOF;) count += byte == '\n';
    fclose(file);
    return count;
}

static void rounds(void) {
    long before[3] = {0};
    /* A table of handles grows to a fixed size before it reuses a slot. */
    for (int i = 0; i < 2000 && parent == MPI_COMM_NULL; i++) {
        MPI_Comm comm;
        MPI_Win window;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Win_create(NULL, 0, 1, NO_INFO, comm, &window);
        MPI_Win_free(&window), MPI_Comm_free(&comm);
    }
    for (int round = -10; round < atoi(arguments[2]); round++) {
        MPI_Comm inter = spawn(1, NO_INFO);
        work(inter, 10000);
        MPI_Comm_disconnect(&inter);
        if (parent != MPI_COMM_NULL) return;
        if (round == -1) before[0] = descriptors(), before[1] = mappings(), before[2] = heap();
    }
    CHECK_EQ(descriptors(), before[0]);
    CHECK(mappings() <= before[1] + 2);
    /* Each process that was ever met keeps 12 bytes, in lists that double. */
    if (heap() > before[2] + 8192 + 24 * atoi(arguments[2])) FAIL("the heap has grown by %ld bytes", heap() - before[2]);
}

static void refused(void) {
    char port[MPI_MAX_PORT_NAME];
    int code = 0;
    MPI_Comm inter;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Comm_spawn("./no such program", MPI_ARGV_NULL, 1, NO_INFO, 0, WORLD, &inter, &code), MPI_ERR_SPAWN);
    CHECK(inter == MPI_COMM_NULL && (rank > 0 || code != MPI_SUCCESS));
    CHECK_CLASS(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, NO_INFO, 0, WORLD, &inter, &code), MPI_ERR_SPAWN);
    CHECK_CLASS(MPI_Comm_spawn("true", MPI_ARGV_NULL, -1, NO_INFO, 0, WORLD, &inter, &code), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_connect("anything", NO_INFO, 0, WORLD, &inter), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Lookup_name("nothing", NO_INFO, port), MPI_ERR_NAME);
    CHECK_CLASS(MPI_Unpublish_name("nothing", NO_INFO, "x"), MPI_ERR_SERVICE);
    MPI_Open_port(NO_INFO, port);
    CHECK_CLASS(MPI_Comm_connect(port, hint("timeout", "0.2"), 0, WORLD, &inter), MPI_ERR_PORT);
    MPI_Close_port(port);
    CHECK_CLASS(MPI_Comm_connect(port, NO_INFO, 0, WORLD, &inter), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_accept(port, NO_INFO, 0, WORLD, &inter), MPI_ERR_PORT);
}

/* The child dies while its parent waits for it. */
static void killed(void) {
    MPI_Comm inter = spawn(1, NO_INFO);
    if (parent != MPI_COMM_NULL) raise(SIGKILL);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
}

static void server(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    if (rank == 0) MPI_Open_port(NO_INFO, port), MPI_Publish_name("a/service", NO_INFO, port), puts(port);
    MPI_Comm_accept(port, NO_INFO, 0, WORLD, &inter);
    work(inter, 100000);
    MPI_Comm_disconnect(&inter);
}

static void client(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    if (!arguments[2]) MPI_Lookup_name("a/service", NO_INFO, port);
    MPI_Comm_connect(arguments[2] ? arguments[2] : port, NO_INFO, 0, WORLD, &inter);
    work(inter, 100000);
    MPI_Comm_disconnect(&inter);
}

/* The standard input is a socket to another job. */
static void join(void) {
    MPI_Comm inter;
    char byte = 0;
    MPI_Comm_join(0, &inter);
    CHECK(write(0, "x", 1) == 1 && read(0, &byte, 1) == 1 && byte == 'x');
    work(inter, 100);
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    MPI_Comm_rank(WORLD, &rank);
    arguments = argv;
#define CASE(name) if (!strcmp(argv[1], #name)) name(); else
    CASE(family) CASE(multiple) CASE(rounds) CASE(refused) CASE(killed) CASE(server) CASE(client) CASE(join)
    FAIL("there is no case %s", argv[1]);
    MPI_Finalize();
    return 0;
}
