/*
 * The readers, on stored runs. An input is a byte that picks the reader, then a run in pieces,
 * which get their sizes, compression and checksums here, so that a changed byte is believed.
 */
#include "support/fuzz.h"

#include <glob.h>
#include <stdlib.h>

#include "support/troubled_runs.h"
#include "trace/block.h"

#define MAX_FILES 16

/* A piece's first byte. */
enum { COLUMN = 'c', BYTES = 'b', END_OF_BLOCK = 'h', DAMAGE = 'd', END_OF_FILE = 'f' };

void fuzz_one(struct text input, const char *directory)
{
    struct buffer payload = {0}, block = {0}, file = {0};
    uint8_t reader, kind, number;
    fuzz_take(&input, &reader, 1);
    while (input.size) {
        struct text piece = fuzz_take_piece(&input);
        fuzz_take(&piece, &kind, 1);
        if (kind == COLUMN) {
            buffer_add_text(&payload, piece);
        } else if (kind == BYTES || kind == DAMAGE) {
            buffer_add(kind == BYTES ? &payload : &file, piece.data, piece.size);
        } else if (kind == END_OF_BLOCK) {
            struct block_header header;
            fuzz_take(&piece, &header, sizeof header);
            block_pack(&header, buffer_text(&payload), &block);
            buffer_add(&file, block.data, block.size);
            payload.size = 0;
        } else if (kind == END_OF_FILE) {
            fuzz_take(&piece, &number, 1);
            char *path = xasprintf("%s/%u-0.%06u" TRACE_SUFFIX, directory, number % MAX_FILES,
                                   number / MAX_FILES % 2);
            fuzz_write_file(path, buffer_text(&file));
            free(path);
            file.size = 0;
        }
    }
    buffer_free(&payload);
    buffer_free(&block);
    buffer_free(&file);
    fuzz_run_reader(directory, reader);
}

static uint64_t extreme_number(unsigned *seed)
{
    static const unsigned bits[] = {0, 1, 2, 14, 18, 31, 32, 48, 56, 61, 62, 63};
    uint64_t power = 1ULL << bits[(size_t)rand_r(seed) % COUNT_OF(bits)];
    return (power << rand_r(seed) % 2) - (uint64_t)rand_r(seed) % 3;
}

/* Changing bytes seldom makes a number longer, so most turns replace whole numbers. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (size < 2 || rand_r(&seed) % 4 == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    for (int turns = 1 << rand_r(&seed) % 7; turns-- && size + VARINT_MAX_SIZE <= capacity;) {
        size_t begin = (size_t)rand_r(&seed) % size, end = begin;
        while (begin && data[begin - 1] & 0x80)
            begin--;
        while (end < size && data[end++] & 0x80)
            continue;
        uint8_t number[VARINT_MAX_SIZE];
        size_t length = (size_t)(varint_put(number, extreme_number(&seed)) - number);
        memmove(data + begin + length, data + end, size - end);
        memcpy(data + begin, number, length);
        size = size - (end - begin) + length;
    }
    data[0] = (uint8_t)rand_r(&seed);
    return size;
}

static void add_piece(struct buffer *seed, char kind, struct text contents)
{
    buffer_add(seed, &kind, 1);
    buffer_add(seed, contents.data, contents.size);
    buffer_add_string(seed, FUZZ_SEPARATOR);
}

static void add_file(struct buffer *seed, const char *path, char number)
{
    struct block_file file;
    struct buffer payload = {0};
    struct error err;
    FUZZ_REQUIRE(block_file_open(&file, path, &err) == 0);
    for (struct block_header header; block_file_next(&file, &header);) {
        FUZZ_REQUIRE(block_file_read(&file, &header, &payload) && payload.data);
        struct scanner in = scanner_over(buffer_text(&payload));
        if (header.kind == BLOCK_PROCESS)
            add_piece(seed, BYTES, buffer_text(&payload));
        while (header.kind != BLOCK_PROCESS && !scanner_done(&in))
            add_piece(seed, COLUMN, scan_text(&in));
        add_piece(seed, END_OF_BLOCK, (struct text){(const char *)&header, sizeof header});
    }
    add_piece(seed, END_OF_FILE, (struct text){&number, 1});
    buffer_free(&payload);
    block_file_close(&file);
}

static void add_run(const char *directory)
{
    glob_t files;
    char *pattern = xasprintf("%s/*/*" TRACE_SUFFIX, directory);
    FUZZ_REQUIRE(glob(pattern, 0, NULL, &files) == 0);
    struct buffer seed = {0};
    buffer_add(&seed, "", 1);
    for (size_t i = 0; i < MIN(files.gl_pathc, MAX_FILES); i++)
        add_file(&seed, files.gl_pathv[i], (char)i);
    fuzz_add_seed_for_each_reader(&seed);
    buffer_free(&seed);
    globfree(&files);
    free(pattern);
}

static void add_troubled_run(struct text trouble, const char *directory)
{
    troubled_run_write((enum trouble)trouble.data[0], directory);
    add_run(directory);
}

/* FUZZ_RUNS is a pattern for run directories. */
void fuzz_make_seeds(void)
{
    glob_t runs;
    const char *wanted = getenv("FUZZ_RUNS");
    FUZZ_REQUIRE(wanted && glob(wanted, GLOB_BRACE, NULL, &runs) == 0);
    for (size_t run = 0; run < runs.gl_pathc; run++)
        add_run(runs.gl_pathv[run]);
    globfree(&runs);
    for (int trouble = 0; trouble < TROUBLE_COUNT; trouble++)
        fuzz_in_directory(add_troubled_run, (struct text){&(char){(char)trouble}, 1});
}
