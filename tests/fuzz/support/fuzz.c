#include "fuzz.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void fuzz_write_file(const char *path, struct text contents)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, PRIVATE_FILE_MODE);
    FUZZ_REQUIRE(fd >= 0 && files_write_all(fd, contents.data, contents.size) == 0);
    close(fd);
}

struct text fuzz_take_piece(struct text *input)
{
    size_t separator_size = strlen(FUZZ_SEPARATOR);
    const char *end = memmem(input->data, input->size, FUZZ_SEPARATOR, separator_size);
    struct text piece = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t taken = piece.size + (end ? separator_size : 0);
    *input = (struct text){input->data + taken, input->size - taken};
    return piece;
}

void fuzz_add_seed_for_each_reader(struct buffer *seed)
{
    static unsigned count;
    for (seed->data[0] = 0; seed->data[0] < fuzz_reader_count; seed->data[0]++) {
        char *path = xasprintf("%s/seed-%u", getenv("FUZZ_CORPUS"), count++);
        fuzz_write_file(path, buffer_text(seed));
        free(path);
    }
}

void fuzz_in_directory(void (*work)(struct text input, const char *directory), struct text input)
{
    char *directory = xasprintf("%s/steptrace-fuzz-XXXXXX", files_temporary_directory());
    FUZZ_REQUIRE(mkdtemp(directory));
    work(input, directory);
    FUZZ_REQUIRE(files_remove_tree(directory) == 0);
    free(directory);
}

int LLVMFuzzerInitialize(int *count, char ***words)
{
    (void)count, (void)words;
    if (getenv("FUZZ_CORPUS"))
        fuzz_make_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_in_directory(fuzz_one, (struct text){(const char *)data, size});
    return 0;
}
