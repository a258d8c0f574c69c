/* One order to the processes of a running job, as `steptrace ctl` gives it. */
#pragma once

#include "cli/ctl_exchange.h"
#include "cli/reading.h"

struct ctl {
    struct reading reading;
    struct order order;
    int64_t timeout_ns;
    bool as_json, is_all_local;
    struct addressee *addressees;
    size_t count, ranks;
};

/* To all ranks, with the usual timeout. */
struct ctl ctl_for(const char *run, struct order order);
/* Unless it fails, call ctl_close() afterwards. */
int ctl_give_order(struct ctl *ctl, struct error *err);
/* Replaces the source's notes with what went wrong. False if the order was not carried out. */
bool ctl_note_outcome(const struct ctl *ctl);
void ctl_close(struct ctl *ctl);
