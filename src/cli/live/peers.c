#include "cli/live/peers.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "trace/node_directory.h"
#include "trace/run.h"

char *peers_own_directory(const char *run_directory)
{
    struct utsname node;
    uname(&node);
    return node_directory_path(run_directory, node.nodename);
}

struct peers peers_find(const char *node_directory, const char *launch)
{
    struct peers peers = {0};
    struct error ignored;
    struct source *source = run_open(node_directory, (struct attempt_choice){0, launch}, &ignored);
    const struct process_facts *facts = NULL;
    int64_t here = 0;
    for (size_t i = 0; source && i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (launch && strcmp(process->facts.launch, launch) != 0)
            continue;
        facts = facts ? facts : &process->facts;
        if (process->role == ROLE_RANK) {
            here++;
            peers.world_size = MAX(peers.world_size, process->facts.world_size);
        }
    }
    peers.has_ranks = here > 0;
    peers.is_certain = peers.world_size > 1 && here >= peers.world_size;
    if (facts && *facts->job && !peers.is_certain)
        snprintf(peers.job, sizeof peers.job, "%s %s", facts->job, facts->job_step);
    else if (facts && (!here || here < peers.world_size))
        snprintf(peers.job, sizeof peers.job, "%s %" PRId64, facts->rendezvous, peers.world_size);
    if (facts && !*facts->job && !here)
        peers.is_anonymous = true;
    source_close(source);
    return peers;
}
