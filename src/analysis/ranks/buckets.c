#include "analysis/ranks/buckets.h"

/* A slow card falls behind at the rate that it had up to the first bucket; a late host only once.
 */
static void close_run(struct buckets *buckets)
{
    if (!buckets->count)
        return;
    double lead_ns = (double)buckets->first_lead_ns;
    if (!buckets->host_was_late && buckets->first_full_ns > buckets->level_ns)
        lead_ns *= (double)(buckets->last_full_ns - buckets->level_ns) /
                   (double)(buckets->first_full_ns - buckets->level_ns);
    lead_ns = MAX(lead_ns, (double)buckets->longest_lead_ns);
    if (lead_ns < (double)buckets->all_leads_ns)
        buckets->hidden_ns =
            saturating_add(buckets->hidden_ns, buckets->all_leads_ns - (int64_t)lead_ns);
    buckets->level_ns = MAX(buckets->finished_ns, buckets->last_full_ns);
    buckets->count = 0;
}

/* On a slow card the call's time in the queue grows with all else. */
static bool host_was_late(const struct buckets *buckets, const struct bucket *call)
{
    double growth = (double)(call->last_issued_ns - call->issued_ns) /
                    (double)MAX(call->issued_ns - buckets->level_ns, 1);
    return call->last_issued_ns - call->last_queued_ns > buckets->level_ns &&
           (double)call->last_queued_ns <= (double)call->queued_ns * (1 + growth / 2);
}

void buckets_add(struct buckets *buckets, const struct bucket *call)
{
    if (call->group != buckets->group || call->operation != buckets->operation)
        close_run(buckets);
    int64_t lead_ns = call->last_issued_ns - call->issued_ns;
    if (!buckets->count++) {
        buckets->group = call->group;
        buckets->operation = call->operation;
        buckets->first_lead_ns = lead_ns;
        buckets->first_full_ns = call->last_issued_ns;
        buckets->longest_lead_ns = buckets->all_leads_ns = 0;
        buckets->host_was_late = host_was_late(buckets, call);
    }
    buckets->last_full_ns = call->last_issued_ns;
    buckets->longest_lead_ns = MAX(buckets->longest_lead_ns, lead_ns);
    buckets->all_leads_ns = saturating_add(buckets->all_leads_ns, lead_ns);
}

int64_t buckets_take_hidden_ns(struct buckets *buckets)
{
    close_run(buckets);
    int64_t hidden_ns = buckets->hidden_ns;
    buckets->hidden_ns = 0;
    buckets->level_ns = MAX(buckets->level_ns, buckets->finished_ns);
    return hidden_ns;
}
