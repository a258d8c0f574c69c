/* An input is a byte that picks the reader, a byte that may ask for gzip, and then the files. */
#include "imports.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/files.h"
#include "import/import.h"

#define HEADER_SIZE 2
#define WITH_GZIP 'z'

static void write_gzip(const char *path, struct text contents)
{
    gzFile file = gzopen(path, "wb1");
    FUZZ_REQUIRE(file && gzwrite(file, contents.data, (unsigned)contents.size) > 0);
    FUZZ_REQUIRE(gzclose(file) == Z_OK);
}

/* Gives the reader. */
static unsigned write_files(struct text input, const char *directory)
{
    uint8_t header[HEADER_SIZE];
    fuzz_take(&input, header, sizeof header);
    for (const char *const *name = fuzz_files; *name; name++) {
        struct text contents = fuzz_take_piece(&input);
        if (!contents.size)
            continue;
        char *path = xasprintf("%s/%s", directory, *name), *slash = strrchr(path, '/');
        *slash = '\0';
        FUZZ_REQUIRE(files_make_directory(path, &(struct error){""}) == 0);
        *slash = '/';
        (header[1] == WITH_GZIP ? write_gzip : fuzz_write_file)(path, contents);
        free(path);
    }
    return header[0];
}

void fuzz_one(struct text input, const char *directory)
{
    fuzz_run_reader(directory, write_files(input, directory));
}

/* A seed that is refused would leave all but the first check unfuzzed. */
static void require_import(struct text seed, const char *directory)
{
    struct error err;
    write_files(seed, directory);
    struct source *source = import_open(directory, &err);
    if (!source)
        fprintf(stderr, "A seed does not import: %s\n", err.message);
    FUZZ_REQUIRE(source);
    source_close(source);
}

void fuzz_add_import_seed(const struct text *contents, size_t count)
{
    struct buffer seed = {0};
    buffer_add(&seed, (uint8_t[HEADER_SIZE]){0}, HEADER_SIZE);
    for (size_t i = 0; i < count; i++) {
        buffer_add(&seed, contents[i].data, contents[i].size);
        buffer_add_string(&seed, FUZZ_SEPARATOR);
    }
    fuzz_in_directory(require_import, buffer_text(&seed));
    fuzz_add_seed_for_each_reader(&seed);
    buffer_free(&seed);
}

/* Replaces the first decimal number from `begin` on, and gives the new size. */
static size_t replace_number(uint8_t *data, size_t size, size_t capacity, size_t begin,
                             struct text number)
{
    while (begin < size && !isdigit(data[begin]))
        begin++;
    size_t end = begin, length = number.size;
    while (begin > HEADER_SIZE && isdigit(data[begin - 1]))
        begin--;
    while (end < size && (isdigit(data[end]) || data[end] == '.'))
        end++;
    if (begin == end || size - (end - begin) + length > capacity)
        return size;
    memmove(data + begin + length, data + end, size - end);
    memcpy(data + begin, number.data, length);
    return size - (end - begin) + length;
}

/* Changing bytes mostly breaks the syntax, so half of the turns change only numbers. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    static const char *const numbers[] = {
        "0", "1", "2", "-1", "0.0001", "1e300", "65536", "2147483648", "4294967295", "4294967296",
        /* The limits of a time in us and in ns, and of the integers. */
        "4611686018427387", "4611686018427387902", "9223372036854775807", "-9223372036854775808",
        "18446744073709551615"};
    bool numbers_only = size > HEADER_SIZE && rand_r(&seed) % 2;
    if (!numbers_only)
        size = LLVMFuzzerMutate(data, size, capacity);
    for (int turns = numbers_only << rand_r(&seed) % 4; turns-- && size > HEADER_SIZE;)
        size = replace_number(data, size, capacity,
                              HEADER_SIZE + (size_t)rand_r(&seed) % (size - HEADER_SIZE),
                              text_of(numbers[(size_t)rand_r(&seed) % COUNT_OF(numbers)]));
    if (size >= HEADER_SIZE) {
        data[0] = (uint8_t)rand_r(&seed);
        data[1] = rand_r(&seed) % 16 ? 0 : WITH_GZIP;
    }
    return size;
}
