/* Names the spans that ranks were in when they died, or their recording stopped. Zeroed is empty.
 */
#pragma once

#include "base/number_set.h"
#include "model/source.h"

struct left_open {
    struct table names; /* innermost first */
    struct number_set ranks;
};

/* Takes any event. */
void left_open_take(struct left_open *open, const struct process *process,
                    const struct selection *selection, const struct event *event);
/* Adds a note if there are any, and frees `open`. */
void left_open_note(struct left_open *open, struct notes *notes);
