#include "cli/html_option.h"

static bool is_printed(const char *path)
{
    return strcmp(path, "-") == 0;
}

int html_open(struct output *page, const struct command *command, const char *path, bool as_json,
              struct error *err)
{
    *page = (struct output){.fd = -1};
    if (!path)
        return 0;
    if (as_json && is_printed(path))
        command_misused(command, "--json and --html - would both print: give --html a file");
    if (output_open(page, path, err) == 0)
        return 0;
    html_abandon(page);
    return -1;
}

int html_finish(struct output *page, struct buffer *printed, struct error *err)
{
    if (!page->path)
        return 0;
    int result = output_commit(page, err);
    if (result < 0 || is_printed(page->path))
        buffer_free(printed);
    html_abandon(page);
    return result;
}

void html_abandon(struct output *page)
{
    output_close(page);
    *page = (struct output){.fd = -1};
}
