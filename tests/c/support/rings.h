/* What the tests of the ring share. */
#pragma once

#include <unistd.h>

#include "check.h"
#include "ring/drain.h"
#include "ring/writer.h"

static inline struct ring *new_ring(void)
{
    struct ring *ring;
    struct error err;
    int fd = ring_create(&ring, false, &err);
    assert_true(fd >= 0);
    assert_int_equal(ftruncate(fd, 0), -1);
    close(fd);
    return ring;
}

static inline bool write_numbered(struct ring_writer *writer, enum priority priority,
                                  uint32_t number)
{
    if (!ring_reserve(writer, sizeof(struct record), priority))
        return false;
    ring_commit(writer, (struct record){sizeof(struct record), RECORD_OPERATOR_END, 0, number});
    return true;
}
