#include "probes/ascend/mspti_buffers.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "recorder/poller.h"

#define BUFFER_COUNT 8
#define BUFFER_SIZE (2U << 20) /* mspti warns of less */

enum state { ABSENT, FREE, LENT, FILLED };

/* From malloc, since a client that replaces our callbacks gets the open one, and frees it. */
static struct mspti_buffer {
    uint8_t *_Atomic bytes;
    _Atomic enum state state;
    _Atomic int64_t lent_ns;
    size_t filled;
} buffers[BUFFER_COUNT];
/* Never read. A refusal would make mspti start a thread for every record. */
static uint8_t *_Atomic waste;
static _Atomic bool overflowed;

bool mspti_buffers_prepare(void)
{
    for (struct mspti_buffer *buffer = buffers; buffer < buffers + BUFFER_COUNT; buffer++) {
        if (buffer->state != ABSENT)
            continue;
        buffer->bytes = malloc(BUFFER_SIZE);
        if (buffer->bytes == NULL)
            return false;
        buffer->state = FREE;
    }
    if (!waste)
        waste = malloc(BUFFER_SIZE);
    return waste != NULL;
}

static bool change(struct mspti_buffer *buffer, enum state from, enum state to)
{
    return atomic_compare_exchange_strong(&buffer->state, &from, to);
}

void mspti_buffers_free(void)
{
    for (struct mspti_buffer *buffer = buffers; buffer < buffers + BUFFER_COUNT; buffer++)
        if (change(buffer, FREE, ABSENT))
            free(atomic_exchange(&buffer->bytes, NULL));
}

void mspti_buffers_lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *size = BUFFER_SIZE;
    *most_records = 0;
    for (size_t i = 0; i < BUFFER_COUNT; i++) {
        if (change(&buffers[i], FREE, LENT)) {
            buffers[i].lent_ns = clock_ns(CLOCK_MONOTONIC);
            *buffer = buffers[i].bytes;
            return;
        }
    }
    *buffer = waste;
    overflowed = true;
}

void mspti_buffers_take_back(uint8_t *buffer, size_t size, size_t filled)
{
    (void)size;
    for (size_t i = 0; i < BUFFER_COUNT; i++) {
        if (buffers[i].state == LENT && buffers[i].bytes == buffer) {
            buffers[i].filled = MIN(filled, BUFFER_SIZE);
            buffers[i].state = FILLED;
            if (filled > BUFFER_SIZE / 2)
                poller_wake();
        }
    }
}

static struct mspti_buffer *oldest(enum state state)
{
    struct mspti_buffer *found = NULL;
    for (struct mspti_buffer *buffer = buffers; buffer < buffers + BUFFER_COUNT; buffer++)
        if (buffer->state == state && buffer->lent_ns &&
            (!found || buffer->lent_ns < found->lent_ns))
            found = buffer;
    return found;
}

void mspti_buffers_read(void (*read)(uint8_t *records, size_t size))
{
    /* So many at most, as the poller has other work. */
    struct mspti_buffer *buffer;
    for (int i = 0; i < BUFFER_COUNT && (buffer = oldest(FILLED)); i++) {
        read(buffer->bytes, buffer->filled);
        buffer->lent_ns = 0;
        buffer->state = FREE;
    }
}

int64_t mspti_buffers_out_since_ns(void)
{
    const struct mspti_buffer *buffer = oldest(LENT);
    return buffer ? buffer->lent_ns : INT64_MAX;
}

bool mspti_buffers_overflowed(void)
{
    return atomic_exchange(&overflowed, false);
}
