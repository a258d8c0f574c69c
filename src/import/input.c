#include "import/input.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/progress_bar.h"

#define BUFFER_SIZE (1 << 16)

struct input {
    gzFile file;
    char *path;
    int64_t reported; /* bytes of the file itself */
    bool was_cut;
};

struct input *input_open(const char *path, struct error *err)
{
    gzFile file = gzopen(path, "rbe");
    if (!file) {
        error_from_errno(err, "cannot open %s", path);
        return NULL;
    }
    gzbuffer(file, BUFFER_SIZE);
    struct input *input = xcalloc(1, sizeof *input);
    *input = (struct input){file, xstrdup(path)};
    return input;
}

const char *input_path(const struct input *input)
{
    return input->path;
}

ssize_t input_read(struct input *input, void *bytes, size_t size, struct error *err)
{
    int got = gzread(input->file, bytes, (unsigned)MIN(size, INT_MAX)), status;
    gzerror(input->file, &status);
    if (status == Z_ERRNO)
        return error_from_errno(err, "cannot read %s", input->path);
    if (status != Z_OK && status != Z_BUF_ERROR)
        return error_set(err, "%s: its gzip data is damaged", input->path);
    input->was_cut |= status == Z_BUF_ERROR;
    int64_t offset = gzoffset(input->file);
    progress_bar_advance(MAX(offset - input->reported, 0));
    input->reported = offset;
    return MAX(got, 0);
}

bool input_was_cut(const struct input *input)
{
    return input->was_cut;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    gzclose(input->file);
    free(input->path);
    free(input);
}
