#include "probes/ascend/mspti_buffers.h"
#include "recorder/poller.h"
#include "support/check.h"

#define POOL 8

static size_t sizes_read[POOL + 2], read_count;

void poller_wake(void)
{
}

static void note_size(uint8_t *records, size_t size)
{
    (void)records;
    sizes_read[read_count++] = size;
}

static uint8_t *lend(void)
{
    uint8_t *buffer = NULL;
    size_t size = 0, most_records;
    mspti_buffers_lend(&buffer, &size, &most_records);
    assert_non_null(buffer);
    assert_int_equal(size, 2 << 20);
    return buffer;
}

static void an_empty_pool_loses_records_and_never_refuses(void **state)
{
    (void)state;
    assert_true(mspti_buffers_prepare());
    uint8_t *lent[POOL + 2];
    for (size_t i = 0; i < POOL + 2; i++) {
        lent[i] = lend();
        assert_int_equal(mspti_buffers_overflowed(), i >= POOL);
    }
    assert_ptr_equal(lent[POOL], lent[POOL + 1]);
    for (size_t i = POOL + 2; i-- > 0;)
        mspti_buffers_take_back(lent[i], 0, i + 1);
    read_count = 0;
    mspti_buffers_read(note_size);
    assert_int_equal(read_count, POOL);
    for (size_t i = 0; i < POOL; i++)
        assert_int_equal(sizes_read[i], i + 1);
    mspti_buffers_free();
}

static void a_buffer_that_is_out_is_kept_and_a_strange_one_ignored(void **state)
{
    (void)state;
    assert_true(mspti_buffers_prepare());
    uint8_t *out = lend(), strange[8];
    mspti_buffers_free();
    out[0] = 1;
    mspti_buffers_take_back(strange, sizeof strange, sizeof strange);
    assert_true(mspti_buffers_out_since_ns() < INT64_MAX);
    mspti_buffers_take_back(out, 0, 56);
    assert_true(mspti_buffers_out_since_ns() == INT64_MAX);
    read_count = 0;
    mspti_buffers_read(note_size);
    assert_int_equal(read_count, 1);
    assert_int_equal(sizes_read[0], 56);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_pool_loses_records_and_never_refuses),
        cmocka_unit_test(a_buffer_that_is_out_is_kept_and_a_strange_one_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
