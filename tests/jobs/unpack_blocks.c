/* Prints the payloads of all blocks in the given files, so that a test sees all that is stored. */
#include <unistd.h>

#include "base/files.h"
#include "trace/block.h"

int main(int count, char **words)
{
    struct buffer payload = {0};
    int failed = 0;
    for (int i = 1; i < count && !failed; i++) {
        struct block_file file;
        struct error err;
        failed = block_file_open(&file, words[i], &err) < 0;
        for (struct block_header header; !failed && block_file_next(&file, &header);)
            failed = !block_file_read(&file, &header, &payload) ||
                     files_write_all(STDOUT_FILENO, payload.data, payload.size) < 0;
        block_file_close(&file);
    }
    buffer_free(&payload);
    return failed;
}
