/* Usage: verbs_pages [no-userfaultfd]
 *
 * Gives a buffer new pages between two transfers, by every route and on each side. Rank 1 prints
 * "fresh" or "STALE" for each, with the route; a name that ends in '?' leaves pinned pages in place. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { PAGE = 4096, LEN = 32 * PAGE, WRITABLE = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };
/* malloc gives a block of this size a mapping of its own. */
enum { OWN_MAPPING = 64 << 20 };

static int rank, file = -1;
static pid_t child;

static char *map(char *at, size_t len, int flags, int fd) {
    char *start = mmap(at, len, WRITABLE, flags, fd, 0);
    CHECK(start != MAP_FAILED && (!at || start == at));
    return start;
}

static char *map_file(int flags) {
    file = memfd_create("buffer", 0);
    CHECK(!ftruncate(file, LEN));
    return map(NULL, LEN, flags, file);
}

static char *attach(char *at, int flags) {
    int segment = shmget(IPC_PRIVATE, LEN, 0600);
    char *start = shmat(segment, at, flags);
    CHECK(start != (char *)-1 && !shmctl(segment, IPC_RMID, NULL));
    return start;
}

/* Where buffers come from. */
static char *anonymous(void) { return map(NULL, LEN, PRIVATE, -1); }
static char *shared(void) { return map(NULL, LEN, MAP_SHARED | MAP_ANONYMOUS, -1); }
static char *shared_file(void) { return map_file(MAP_SHARED); }
static char *private_file(void) { return map_file(MAP_PRIVATE); }
static char *segment(void) { return attach(NULL, 0); }
static char *allocated(void) { return malloc(OWN_MAPPING); }
static char *heap_top(void) {
    /* Leaves malloc so much room below the buffer that it does not move the break meanwhile. */
    void *room[16];
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    for (int i = 0; i < LENGTH(room); i++) room[i] = malloc(LEN / 4);
    for (int i = 0; i < LENGTH(room); i++) free(room[i]);
    return sbrk(LEN);
}
static char *global(void) {
    static _Alignas(PAGE) char array[LEN];
    return array;
}

/* How they get new pages. */
static void unmap_and_map(char *at) {
    CHECK(!munmap(at, LEN));
    map(at, LEN, PRIVATE | MAP_FIXED_NOREPLACE, -1);
}
static void bypass_libc(char *at) {
    CHECK(!syscall(SYS_munmap, at, LEN));
    CHECK(syscall(SYS_mmap, at, LEN, WRITABLE, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0) == (long)at);
}
static void map_over(char *at) { map(at, LEN, PRIVATE | MAP_FIXED, -1); }
static void map_over_a_page(char *at) { map(at + LEN / 2, PAGE, PRIVATE | MAP_FIXED, -1); }
static void move(char *from, char *to, int flags) {
    CHECK(mremap(from, LEN, LEN, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}
static void move_away(char *at) {
    move(at, anonymous(), 0);
    map(at, LEN, PRIVATE | MAP_FIXED_NOREPLACE, -1);
}
static void move_pages_away(char *at) { move(at, anonymous(), MREMAP_DONTUNMAP); }
static void move_onto(char *at) { move(anonymous(), at, 0); }
static void shrink_and_grow(char *at) { CHECK(mremap(at, LEN, PAGE, 0) == at && mremap(at, PAGE, LEN, 0) == at); }
static void discard(char *at) { CHECK(!madvise(at, LEN, MADV_DONTNEED)); }
static void discard_the_last_page(char *at) { CHECK(!madvise(at + LEN - PAGE, PAGE, MADV_DONTNEED)); }
static void free_lazily(char *at) { CHECK(!madvise(at, LEN, MADV_FREE) && !madvise(at, LEN, MADV_PAGEOUT)); }
static void free_and_allocate(char *at) {
    long before = (long)at;
    free(at);
    CHECK((long)allocated() == before);
}
static void lower_the_break(char *at) { CHECK(sbrk(-LEN) == at + LEN && sbrk(LEN) == at); }
static void attach_over(char *at) { attach(at, SHM_REMAP); }
static void attach_over_and_map(char *at) {
    CHECK(!shmdt(attach(at, SHM_REMAP)));
    map(at, LEN, PRIVATE | MAP_FIXED_NOREPLACE, -1);
}
static void detach_and_attach(char *at) {
    CHECK(!shmdt(at));
    attach(at, 0);
}
static void cut_the_file(char *at) { CHECK(at && !ftruncate(file, 0) && !ftruncate(file, LEN)); }
static void punch_a_hole(char *at) {
    CHECK(at && !fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE, PAGE));
}
static void *map_over_in_thread(void *at) { return map(at, LEN, PRIVATE | MAP_FIXED, -1); }
static void in_another_thread(char *at) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, map_over_in_thread, at) && !pthread_join(thread, NULL));
}
static void in_another_process(char *at) {
    int status;
    if (!fork()) _exit(madvise(at, LEN, MADV_REMOVE));
    CHECK(wait(&status) > 0 && status == 0);
}
/* The child shares every page until someone writes to it, and must be free to unmap. */
static void fork_a_child(char *at) {
    int ready[2];
    CHECK(!pipe(ready));
    if (!(child = fork())) {
        if (!munmap(at, LEN) && write(ready[1], "", 1) == 1) pause();
        _exit(1);
    }
    close(ready[1]);
    CHECK(read(ready[0], &(char){0}, 1) == 1);
}
/* The first transfer saw the kernel's shared page of zeros. */
static void write_at_last(char *at) { at[0] = 1; }

static const struct route {
    const char *name;
    char *(*make)(void);
    void (*replace)(char *);
} routes[] = {
    {"munmap, mmap", anonymous, unmap_and_map},
    {"raw system calls", anonymous, bypass_libc},
    {"MAP_FIXED", anonymous, map_over},
    {"MAP_FIXED on one page", anonymous, map_over_a_page},
    {"MAP_FIXED on a static array", global, map_over},
    {"mremap away", anonymous, move_away},
    {"MREMAP_DONTUNMAP", anonymous, move_pages_away},
    {"mremap onto", anonymous, move_onto},
    {"mremap down and up", anonymous, shrink_and_grow},
    {"MADV_DONTNEED", anonymous, discard},
    {"MADV_DONTNEED on one page", anonymous, discard_the_last_page},
    {"MADV_FREE?", anonymous, free_lazily},
    {"free, malloc", allocated, free_and_allocate},
    {"sbrk", heap_top, lower_the_break},
    {"SHM_REMAP", anonymous, attach_over},
    {"SHM_REMAP, shmdt, mmap", anonymous, attach_over_and_map},
    {"shmdt, shmat", segment, detach_and_attach},
    {"ftruncate, shared", shared_file, cut_the_file},
    {"ftruncate, private", private_file, cut_the_file},
    {"fallocate", shared_file, punch_a_hole},
    {"another thread", anonymous, in_another_thread},
    {"another process", shared, in_another_process},
    {"fork?", anonymous, fork_a_child},
    {"first write?", anonymous, write_at_last},
};

/* Rank 0 sends bytes of `value`, and rank 1 returns whether it got them. Zeros are not written. */
static int transfer(char *buffer, char value) {
    if (rank == 0) {
        if (value) memset(buffer, value, LEN);
        return MPI_Send(buffer, LEN, MPI_CHAR, 1, 0, MPI_COMM_WORLD) == MPI_SUCCESS;
    }
    memset(buffer, -1, LEN);
    MPI_Recv(buffer, LEN, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return buffer[0] == value && !memcmp(buffer, buffer + 1, LEN - 1);
}

static void follow(const struct route *route, int side) {
    char *buffer = route->make();
    CHECK(transfer(buffer, route->replace == write_at_last ? 0 : 'a'));
    if (rank == side) route->replace(buffer);
    int fresh = transfer(buffer, 'b');
    if (rank == 1) printf("%s %s: %s\n", fresh ? "fresh" : "STALE", side ? "receiver" : "sender", route->name);
    if (child) CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
    child = 0;
}

static void refuse_userfaultfd(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {LENGTH(rules), rules};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

int main(int argc, char **argv) {
    if (argc > 1) refuse_userfaultfd();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < LENGTH(routes); i++)
        for (int side = 0; side < 2; side++) follow(&routes[i], side);
    MPI_Finalize();
}
