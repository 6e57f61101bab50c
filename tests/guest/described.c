/* Preloaded into a rank, it has Soft-RoCE report and enforce the limits and habits of another device.
 *
 * SHRIMPI_TEST_DEVICE names a row of the table. SHRIMPI_TEST_KERNEL is "5.4" for a kernel that cannot copy
 * registered pages at a fork, or "arm64" for one without write-protect faults. Each connection is told on stderr.
 *
 * As InfiniBand, a device's LID is the end of its IPv4 address, 10.78.CABLE.END, and each cable is a fabric of
 * its own. What a fabric would drop goes to a queue pair that does not exist. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/ioctl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From the drivers of Linux 6.1 and rdma-core, and a site's choice of partitions and lossless class. */
static const struct device {
    const char *name;
    /* A wish for more inline bytes is refused. One for fewer is raised to `granted`, or lowered if it defers. */
    unsigned most_inline, granted;
    int reads, defers, is_infiniband, needs_header, no_shared_queue, no_atomics, no_resize, service_level, lossless;
    uint16_t keys[3];
} DEVICES[] = {
    {"rxe", .most_inline = 512, .reads = 128},
    /* A virtual function, whose work requests are rounded up to 64 bytes. */
    {"mlx5", .most_inline = 512, .granted = 252, .reads = 16, .is_infiniband = 1, .needs_header = 1,
     .service_level = 2, .keys = {0x7fff, 0x8003, 0x8005}},
    /* rdmavt ignores IBV_SEND_INLINE, and its send engine may run after the call has returned. */
    {"hfi1", .most_inline = -1, .defers = 1, .reads = 16, .is_infiniband = 1, .keys = {0x8001, 0x7fff}},
    {"irdma", .most_inline = 101, .reads = 127, .no_shared_queue = 1, .no_atomics = 1},
    {"bnxt_re", .most_inline = 96, .reads = 126, .no_resize = 1, .lossless = 106},
    {"efa", .no_shared_queue = 1, .no_atomics = 1},
}, *it = DEVICES;

static int is_set(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

__attribute__((constructor)) static void choose(void) {
    for (size_t row = 0; row < sizeof DEVICES / sizeof *DEVICES; row++)
        if (is_set("SHRIMPI_TEST_DEVICE", DEVICES[row].name)) it = &DEVICES[row];
}

static void *library;
static void *(*find)(void *, const char *);
#define REAL(name) ((__typeof__(name) *)find(library, #name))
#define REFUSE(code) (errno = (code), NULL)

/* The data path. One send at a time is held back, until the next call or for a few milliseconds. */

static struct ibv_context_ops real;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { struct ibv_qp *pair; struct ibv_send_wr request; struct ibv_sge bytes; } held;

static void release(void) {
    struct ibv_send_wr *bad;
    if (held.pair && real.post_send(held.pair, &held.request, &bad)) fputs("described: a held send failed\n", stderr), abort();
    held.pair = NULL;
}

static void catch_up(void) {
    if (it->defers) pthread_mutex_lock(&lock), release(), pthread_mutex_unlock(&lock);
}

static void *send_engine(void *nothing) {
    for (;; usleep(5000)) catch_up();
    return nothing;
}

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **bad) {
    *bad = request;
    int is_atomic = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    if (request->next || request->num_sge > 1 || (is_atomic && it->no_atomics)) return EINVAL;
    if (!it->defers) {
        size_t inline_bytes = request->send_flags & IBV_SEND_INLINE && request->num_sge ? request->sg_list->length : 0;
        return inline_bytes > (size_t)pair->qp_context ? ENOMEM : real.post_send(pair, request, bad);
    }
    static pthread_t engine;
    pthread_mutex_lock(&lock);
    if (!engine) pthread_create(&engine, NULL, send_engine, NULL);
    release();
    held.pair = pair, held.request = *request, held.request.send_flags &= ~IBV_SEND_INLINE;
    if (request->num_sge) held.bytes = *request->sg_list, held.request.sg_list = &held.bytes;
    return pthread_mutex_unlock(&lock);
}

static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *found) { return catch_up(), real.poll_cq(queue, most, found); }
static int destroy_qp(struct ibv_qp *pair) { return catch_up(), REAL(ibv_destroy_qp)(pair); }

/* Devices and ports. */

static struct ibv_context *open_device(struct ibv_device *device) {
    if (!it->reads) device->transport_type = IBV_TRANSPORT_UNSPECIFIED;
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (context) real = context->ops, context->ops.post_send = post_send, context->ops.poll_cq = poll_cq;
    return context;
}

static int query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
    int result = REAL(ibv_query_device)(context, limits);
    limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = it->reads;
    if (it->no_shared_queue) limits->max_srq = limits->max_srq_wr = 0;
    if (it->no_atomics) limits->atomic_cap = IBV_ATOMIC_NONE;
    return result;
}

static union ibv_gid real_gid(struct ibv_context *context) {
    union ibv_gid gid = {0};
    REAL(ibv_query_gid)(context, 1, 1, &gid);
    return gid;
}

static int lid_of(union ibv_gid gid) { return gid.raw[14] << 8 | gid.raw[15]; }

/* The GUID that is closest to one at the other end is on another cable. */
static union ibv_gid gid_of(int lid) { return (union ibv_gid){.raw = {0xfe, 0x80, [8] = (lid >> 8 ^ lid) << 7, [14] = lid >> 8, lid}}; }

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *port) {
    int result = REAL(ibv_query_port)(context, number, (void *)port);
    if (!it->is_infiniband) return result;
    port->link_layer = IBV_LINK_LAYER_INFINIBAND, port->lid = lid_of(real_gid(context));
    port->pkey_tbl_len = 3, port->sm_sl = it->service_level, port->flags = it->needs_header ? IBV_QPF_GRH_REQUIRED : 0;
    return result;
}

static ssize_t query_gid_table(struct ibv_context *context, struct ibv_gid_entry *table, size_t room, uint32_t flags, size_t size) {
    if (!it->is_infiniband) return REAL(_ibv_query_gid_table)(context, table, room, flags, size);
    *table = (struct ibv_gid_entry){.gid = gid_of(lid_of(real_gid(context))), .port_num = 1, .gid_type = IBV_GID_TYPE_IB};
    return 1;
}

static int query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    if (!it->is_infiniband) return REAL(ibv_query_pkey)(context, port, index, key);
    return index < 3 ? (*key = htobe16(it->keys[index]), 0) : -1;
}

/* Queues. A pair's context holds its inline size. */

static struct ibv_srq *create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wish) {
    return it->no_shared_queue ? REFUSE(EOPNOTSUPP) : REAL(ibv_create_srq)(domain, wish);
}

static int resize_cq(struct ibv_cq *queue, int entries) { return it->no_resize ? EOPNOTSUPP : REAL(ibv_resize_cq)(queue, entries); }

static struct ibv_qp *create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wish) {
    unsigned bytes = wish->cap.max_inline_data;
    if (!it->reads) return REFUSE(EOPNOTSUPP);
    if (bytes > it->most_inline) return REFUSE(EINVAL);
    wish->cap.max_inline_data = bytes = it->defers || bytes < it->granted ? it->granted : bytes;
    struct ibv_qp *pair = REAL(ibv_create_qp)(domain, wish);
    if (pair) pair->qp_context = (void *)(size_t)(wish->cap.max_inline_data = bytes);
    return pair;
}

/* A pair's key is chosen before its path, and both in one thread. */
static __thread int key_index;

static int modify_qp(struct ibv_qp *pair, struct ibv_qp_attr *wish, int mask) {
    struct ibv_qp_attr attr = *wish;
    struct ibv_ah_attr *path = &attr.ah_attr;
    if (mask & IBV_QP_MAX_QP_RD_ATOMIC && attr.max_rd_atomic > it->reads) return EINVAL;
    if (mask & IBV_QP_PKEY_INDEX) key_index = attr.pkey_index, attr.pkey_index = 0;
    if (mask & IBV_QP_TIMEOUT) fprintf(stderr, "described: resends after %d ms\n", (int)(4096LL << attr.timeout >> 20));
    if (!(mask & IBV_QP_AV)) return REAL(ibv_modify_qp)(pair, &attr, mask);

    int key = it->is_infiniband ? it->keys[key_index] : 0xffff, class = path->grh.traffic_class;
    int is_lost = !(key & 0x8000) || (it->lossless && class != it->lossless);
    if (it->is_infiniband) {
        union ibv_gid near = real_gid(pair->context), far = gid_of(path->dlid);
        if (it->needs_header && !path->is_global) return EINVAL;
        is_lost |= path->dlid >> 8 != near.raw[14];
        is_lost |= path->is_global && (path->grh.sgid_index || memcmp(&path->grh.dgid, &far, sizeof far));
        near.raw[15] = path->dlid;
        path->is_global = 1, path->grh = (struct ibv_global_route){.dgid = near, .sgid_index = 1, .hop_limit = 64};
    }
    if (is_lost) attr.dest_qp_num = 0xfffff;
    fprintf(stderr, "described: %s %s with key %#x, level %d, class %d\n", pair->context->device->name,
            is_lost ? "loses its packets" : "connects", key, path->sl, class);
    return REAL(ibv_modify_qp)(pair, &attr, mask);
}

/* Kernels. */

static int withholds;

static enum ibv_fork_status is_fork_initialized(void) {
    return !is_set("SHRIMPI_TEST_KERNEL", "5.4") ? IBV_FORK_UNNEEDED : withholds ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

static int fork_init(void) { return withholds = 1, 0; }

static struct ibv_mr *reg_mr(struct ibv_pd *domain, void *start, size_t len, int access) {
    size_t before = (size_t)start % getpagesize();
    if (withholds) madvise((char *)start - before, before + len, MADV_DONTFORK);
    return REAL(ibv_reg_mr)(domain, start, len, access);
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    struct uffdio_register *range = va_arg(rest, void *);
    va_end(rest);
    if (request == UFFDIO_REGISTER && range->mode & UFFDIO_REGISTER_MODE_WP && is_set("SHRIMPI_TEST_KERNEL", "arm64"))
        return errno = EINVAL, -1;
    return syscall(SYS_ioctl, fd, request, range);
}

/* shrimpi finds libibverbs' functions by name, so that is where these take their place. */
void *dlsym(void *handle, const char *name) {
#define OURS(function) {"ibv_" #function, function}
    static const struct { const char *name; void *function; } ours[] = {
        OURS(open_device), OURS(query_device), OURS(query_port), OURS(query_pkey), OURS(create_srq), OURS(resize_cq),
        OURS(create_qp), OURS(modify_qp), OURS(destroy_qp), OURS(is_fork_initialized), OURS(fork_init), OURS(reg_mr),
        {"_ibv_query_gid_table", query_gid_table},
    };
    if (!find) find = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++)
        if (!strcmp(name, ours[i].name)) return library = handle, ours[i].function;
    return find(handle, name);
}
