#include "export/chrome.h"

int chrome_write(struct source *source, const struct selection *selection, struct output *out,
                 struct error *err)
{
    (void)source, (void)selection, (void)out;
    return error_set(err, "the chrome format is not available");
}
