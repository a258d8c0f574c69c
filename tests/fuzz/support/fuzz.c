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

void fuzz_add_seed(struct text seed)
{
    static unsigned count;
    char *path = xasprintf("%s/seed-%u", getenv("FUZZ_CORPUS"), count++);
    fuzz_write_file(path, seed);
    free(path);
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
    char *directory = xasprintf("%s/steptrace-fuzz-XXXXXX", files_temporary_directory());
    FUZZ_REQUIRE(mkdtemp(directory));
    fuzz_one((struct text){(const char *)data, size}, directory);
    FUZZ_REQUIRE(files_remove_tree(directory) == 0);
    free(directory);
    return 0;
}
