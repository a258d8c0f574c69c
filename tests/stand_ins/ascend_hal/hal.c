/* Ascend's driver, as far as memory goes. STAND_IN_HBM_BYTES is the size of all devices together.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#define MAX_BLOCKS 65536
#define FIRST_ADDRESS 0x120000000000ULL
#define STRIDE (1ULL << 36)

enum { INVALID_VALUE = 3, OUT_OF_MEMORY = 6 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t sizes[MAX_BLOCKS], used;

/* Takes the lowest free address, so that addresses are reused. */
static int take(void **block, uint64_t bytes)
{
    const char *limit = getenv("STAND_IN_HBM_BYTES");
    if (!bytes)
        return INVALID_VALUE;
    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (at < MAX_BLOCKS && sizes[at])
        at++;
    int result = OUT_OF_MEMORY;
    if (at < MAX_BLOCKS && (!limit || used + bytes <= strtoull(limit, NULL, 10))) {
        used += sizes[at] = bytes;
        *block = (void *)(FIRST_ADDRESS + at * STRIDE);
        result = 0;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static int give_back(void *block)
{
    size_t at = ((uintptr_t)block - FIRST_ADDRESS) / STRIDE;
    pthread_mutex_lock(&lock);
    int result = at < MAX_BLOCKS && sizes[at] ? 0 : INVALID_VALUE;
    if (!result) {
        used -= sizes[at];
        sizes[at] = 0;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int halMemAlloc(void **block, uint64_t bytes, uint64_t flags)
{
    (void)flags;
    return take(block, bytes);
}

int halMemFree(void *block)
{
    return give_back(block);
}

int halMemCreate(void **handle, size_t bytes, const void *properties, uint64_t flags)
{
    (void)flags;
    return properties ? take(handle, bytes) : INVALID_VALUE;
}

int halMemRelease(void *handle)
{
    return give_back(handle);
}
