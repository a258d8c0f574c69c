#include "cli/metrics/file.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/output.h"
#include "cli/metrics/text.h"

/* What is said of the whole job comes first. */
#define HEAD_SIZE 16384
#define READABLE_BY_ALL 0644

int metrics_file_write(const char *path, struct text text, struct error *err)
{
    struct stat status;
    /* To open a pipe would wait for its reader. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(err, "cannot write %s: it is not a plain file", path);
    struct output output;
    int result = output_open(&output, path, err);
    if (result == 0) {
        fchmod(output.fd, READABLE_BY_ALL);
        buffer_add(&output.pending, text.data, text.size);
        result = output_commit(&output, err);
    }
    output_close(&output);
    return result;
}

bool metrics_file_outranks(const char *path, int64_t since_ns, struct text text)
{
    struct stat status;
    char theirs[HEAD_SIZE], ours[HEAD_SIZE];
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec < since_ns ||
        files_read_string(path, theirs, sizeof theirs) < 0)
        return false;
    text_copy(ours, sizeof ours, text);
    return metrics_finality(theirs) > metrics_finality(ours);
}
