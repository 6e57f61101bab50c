/* Traffic, with the calls that containers deny taken from rank 1: "early", before MPI_Init, or
 * "late", in mid-run. "memfd" takes shared files too. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "traffic.h"

static void deny(long call) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}), 0);
    CHECK(syscall(call, 0, 0, 0, 0, 0, 0) == -1 && errno == EPERM);
}

static void deny_cross_memory_calls(void) {
    deny(SYS_process_vm_readv), deny(SYS_process_vm_writev), deny(SYS_pidfd_getfd), deny(SYS_membarrier);
}

static void *more_traffic(void *nothing) {
    traffic();
    return nothing;
}

int main(int argc, char **argv) {
    const char *when = argc > 1 && !strcmp(getenv("PMI_RANK"), "1") ? argv[1] : "never";
    int provided;
    pthread_t thread;
    if (!strcmp(when, "early")) deny_cross_memory_calls();
    if (!strcmp(when, "memfd")) deny(SYS_memfd_create);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    join_ring();
    traffic();
    if (!strcmp(when, "late")) deny_cross_memory_calls();
    /* A second thread's first call needs membarrier too. */
    CHECK_EQ(pthread_create(&thread, NULL, more_traffic, NULL), 0);
    pthread_join(thread, NULL);
    return MPI_Finalize();
}
