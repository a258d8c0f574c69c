/* What lies beyond the limits of docs/limits.md is refused or cut, for little work. */
#include "support/check.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "model/stacks.h"
#include "trace/block.h"
#include "trace/decoder.h"

static void add_header(struct buffer *file, uint32_t size, uint32_t stored_size)
{
    struct block_header header = {"\x89STT", TRACE_VERSION, BLOCK_EVENTS, stored_size, size};
    header.checksum = text_stable_hash(
        (struct text){(const char *)&header, offsetof(struct block_header, checksum)});
    buffer_add(file, &header, sizeof header);
}

static int64_t bytes_read_so_far(void)
{
    char counts[512];
    if (files_read_string("/proc/self/io", counts, sizeof counts) < 0)
        skip();
    return strtoll(counts + strlen("rchar:"), NULL, 10);
}

struct effort {
    int64_t sound_blocks, bytes_read;
    size_t room;
};

/* Frees `contents`. */
static struct effort read_blocks(const char *directory, struct buffer *contents)
{
    char *path = xasprintf("%s/file", directory);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_FILE_MODE);
    assert_int_equal(files_write_all(fd, contents->data, contents->size), 0);
    close(fd);
    struct block_file file;
    struct buffer payload = {0};
    struct error err;
    struct effort effort = {0, -bytes_read_so_far()};
    assert_int_equal(block_file_open(&file, path, &err), 0);
    for (struct block_header header; block_file_next(&file, &header);)
        effort.sound_blocks += block_file_read(&file, &header, &payload);
    effort.bytes_read += bytes_read_so_far();
    effort.room = payload.capacity;
    assert_true(file.damaged_bytes > 0);
    block_file_close(&file);
    buffer_free(&payload);
    buffer_free(contents);
    free(path);
    return effort;
}

static void a_block_that_claims_too_much_gets_no_memory(void **state)
{
    struct buffer file = {0}, sound = {0};
    block_pack(&(struct block_header){0}, text_of("sound"), &sound);
    add_header(&file, BLOCK_MAX_SIZE + 1, 0);
    add_header(&file, BLOCK_MAX_SIZE, 0);
    buffer_add(&file, sound.data, sound.size);
    buffer_free(&sound);
    struct effort effort = read_blocks(*state, &file);
    assert_int_equal(effort.sound_blocks, 1);
    assert_true(effort.room < 1024);
}

static void blocks_within_blocks_are_not_read_over_and_over(void **state)
{
    enum { SIZE = 1 << 20 };
    struct buffer file = {0};
    while (file.size < SIZE)
        add_header(&file, SIZE, (uint32_t)(SIZE - file.size - sizeof(struct block_header)));
    struct effort effort = read_blocks(*state, &file);
    assert_int_equal(effort.sound_blocks, 0);
    assert_true(effort.bytes_read < 20 * SIZE);
}

/* With so many empty texts, and so many spans open before it. */
static bool is_accepted(size_t texts, size_t open_spans)
{
    struct buffer payload = {0}, codes = {0};
    char *zeroes = xcalloc(texts + 10 * open_spans, 1);
    buffer_add_varint(&codes, open_spans);
    buffer_add(&codes, zeroes, 10 * open_spans);
    buffer_add_text(&payload, (struct text){zeroes, texts});
    buffer_add_text(&payload, buffer_text(&codes));
    buffer_add_text(&payload, text_of(""));
    struct decoder decoder = {0};
    bool accepted = decoder_start(&decoder, buffer_text(&payload));
    decoder_free(&decoder);
    buffer_free(&payload);
    buffer_free(&codes);
    free(zeroes);
    return accepted;
}

static void a_block_has_only_so_many_texts_and_open_spans(void **state)
{
    (void)state;
    assert_true(is_accepted(1 << 20, MAX_OPEN_SPANS));
    assert_false(is_accepted((1 << 20) + 1, 0));
    assert_false(is_accepted(1, MAX_OPEN_SPANS + 1));
}

static void define(struct stacks *stacks, uint32_t stack, uint32_t caller)
{
    stacks_add(stacks, &(struct frame){stack, caller, stack, 0, text_of("f"), text_of("a.py")});
}

static size_t depth_of(const struct stacks *stacks, uint32_t stack)
{
    size_t depth = 0;
    for (struct frame frame; stacks_frame(stacks, stack, &frame); stack = frame.caller)
        depth++;
    return depth;
}

static void no_stack_is_endless_in_whatever_order_it_is_defined(void **state)
{
    (void)state;
    struct stacks stacks = {0};
    for (uint32_t stack = 1; stack < MAX_STACKS; stack++)
        define(&stacks, stack, stack - 1);
    assert_int_equal(depth_of(&stacks, 300), 300);
    assert_int_equal(depth_of(&stacks, MAX_STACKS - 1), MAX_STACK_DEPTH);
    stacks_free(&stacks);
    for (uint32_t stack = MAX_STACKS; --stack;)
        define(&stacks, stack, stack - 1);
    define(&stacks, 7, 7);
    assert_in_range(depth_of(&stacks, MAX_STACKS - 1), 1, MAX_STACK_DEPTH);
    stacks_free(&stacks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_DIRECTORY(a_block_that_claims_too_much_gets_no_memory),
        TEST_IN_DIRECTORY(blocks_within_blocks_are_not_read_over_and_over),
        cmocka_unit_test(a_block_has_only_so_many_texts_and_open_spans),
        cmocka_unit_test(no_stack_is_endless_in_whatever_order_it_is_defined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
