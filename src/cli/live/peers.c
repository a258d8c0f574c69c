#include "cli/live/peers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "analysis/absences.h"
#include "analysis/trouble/crashes.h"
#include "analysis/trouble/skews.h"
#include "collector/identity.h"
#include "trace/node_directory.h"
#include "trace/run.h"

/* NFS may show another node's writes so late. */
#define LATEST_WRITE_NS (30 * NS_PER_SECOND)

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
            peers.has_running_ranks |= !process->ended;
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

/* The launches that have lost a rank, and those with a rank that may still run. */
static void sort_launches(struct source *source, struct table *bereft, struct table *lively)
{
    struct skew *skews = skews_estimate(source);
    int64_t present_ns = 0;
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK)
            present_ns = MAX(present_ns, skew_undo(skews[i], source->processes[i].end_ns));
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *rank = &source->processes[i];
        if (rank->role != ROLE_RANK || (rank->ended && !crashes_has_failed(source, rank)))
            continue;
        int64_t quiet_ns = present_ns - MAX(skew_undo(skews[i], rank->end_ns), 0);
        bool is_lost = quiet_ns > (rank->ended ? SILENCE_NS : LATEST_WRITE_NS);
        table_add(is_lost ? bereft : lively, text_of(rank->facts.launch));
    }
    free(skews);
}

bool peers_still_run(struct source *source, const char *own)
{
    struct utsname self;
    uname(&self);
    struct table bereft = {0}, lively = {0};
    bool runs = false, is_sorted = false;
    for (size_t i = 0; i < source->process_count && !runs; i++) {
        const struct process *process = &source->processes[i];
        if (process->ended || process->role != (own ? ROLE_LAUNCHER : ROLE_RANK) ||
            (own && strcmp(process->facts.launch, own) == 0))
            continue;
        if (strcmp(process->host, self.nodename) == 0) {
            runs = identity_is_alive(process->id);
            continue;
        }
        if (!is_sorted)
            sort_launches(source, &bereft, &lively);
        is_sorted = true;
        struct text launch = text_of(process->facts.launch);
        runs = table_find(&bereft, launch) == TABLE_MISSING ||
               table_find(&lively, launch) != TABLE_MISSING;
    }
    table_free(&bereft);
    table_free(&lively);
    return runs;
}
