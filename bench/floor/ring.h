/* Two copies, through 256 KiB of shared memory in each direction. A short message shares its cache line
 * with the number that announces it, and the sender reads the receiver's count only when the ring is full. */
#pragma once
#include "pair.h"

enum { SLOTS = 16, CHUNK = 16 << 10 };

typedef struct {
    _Alignas(128) atomic_long number;
    char brief[56], data[CHUNK];
} Slot;

typedef struct {
    _Alignas(128) atomic_long taken;
    Slot slots[SLOTS];
} Ring;

/* How bytes leave the ring: `memcpy`, or a reduction. */
typedef void *Land(void *to, const void *from, size_t bytes);

static Ring *rings;

static char *payload(Slot *slot, long bytes) { return bytes <= (long)sizeof slot->brief ? slot->brief : slot->data; }

/* Both return how many bytes they moved: one chunk at most, and none if they would have to wait. */
static long ring_put(const char *from, long bytes) {
    static long put, taken;
    if (put - taken == SLOTS) taken = atomic_load_explicit(&rings[rank].taken, memory_order_acquire);
    if (put - taken == SLOTS) return 0;
    Slot *slot = &rings[rank].slots[put % SLOTS];
    bytes = bytes < CHUNK ? bytes : CHUNK;
    memcpy(payload(slot, bytes), from, bytes);
    atomic_store_explicit(&slot->number, ++put, memory_order_release);
    return bytes;
}

static long ring_take(char *to, long bytes, Land *land) {
    static long taken;
    Slot *slot = &rings[peer].slots[taken % SLOTS];
    if (atomic_load_explicit(&slot->number, memory_order_acquire) != taken + 1) return 0;
    bytes = bytes < CHUNK ? bytes : CHUNK;
    land(to, payload(slot, bytes), bytes);
    atomic_store_explicit(&rings[peer].taken, ++taken, memory_order_release);
    return bytes;
}
