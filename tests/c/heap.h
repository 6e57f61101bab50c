/* For the tests that look for leaks. */
#ifndef HEAP_H
#define HEAP_H

#include <malloc.h>

/* The bytes that malloc has given out. */
static inline long heap(void) {
    struct mallinfo2 usage = mallinfo2();
    return (long)(usage.uordblks + usage.hblkhd);
}

#endif
