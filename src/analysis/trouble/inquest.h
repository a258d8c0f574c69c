/* How each rank ended, and in what order, on clocks that may disagree. */
#pragma once

#include "analysis/trouble/snapshots.h"
#include "base/map.h"

enum fate {
    FATE_WELL,      /* it runs, or exited with 0 */
    FATE_FAULT,     /* of its own */
    FATE_SIGNALLED, /* by someone else, as far as can be told */
    FATE_LOST_PEER,
};

struct death {
    const struct snapshot *snapshot;
    const struct process *process;
    enum fate fate;
    int64_t own_ns, time_ns; /* on its node's clock, and on the lowest rank's */
    int64_t signal;
};

struct inquest {
    const struct source *source;
    const struct snapshots *snapshots;
    struct death *deaths; /* one for each rank */
    size_t count;
    struct map by_rank; /* to an index in `deaths` */
    const struct death *first_victim;
    struct map launchers;           /* by the hash of a launch, to an index among the processes */
    struct map victim_gone_ns;      /* by the hash of a host: when its first victim was gone */
    const struct death *first_gone; /* of the victims */
};

void inquest_open(struct inquest *inquest, const struct source *source,
                  const struct snapshots *snapshots);
/* Of those that did not just lose a peer. NULL for none. */
const struct death *inquest_first_death(const struct inquest *inquest);
void inquest_free(struct inquest *inquest);

bool process_has_unknown_status(const struct process *process);
const struct process *inquest_holder_of_status(const struct inquest *inquest,
                                               const struct process *process);
bool inquest_was_told_to_stop(const struct inquest *inquest, const struct death *death);
bool deaths_are_alike(const struct death *a, const struct death *b);
bool death_has_vanished(const struct death *death, const struct death *victim);
bool inquest_ended_as_a_whole(const struct inquest *inquest, const struct death *first);
const struct death *inquest_death_of(const struct inquest *inquest, int64_t rank);
