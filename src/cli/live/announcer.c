#include "cli/live/announcer.h"

#include "cli/findings.h"

#define MOST_SLOW_RANKS 5

static void show(const struct finding *finding, bool in_full)
{
    struct buffer text = {0};
    if (in_full)
        findings_as_text(&(struct findings){(struct finding *)finding, 1}, &text);
    else
        finding_as_line(finding, &text);
    command_warn_lines(buffer_string(&text));
    buffer_free(&text);
}

static bool is_new(struct table *ids, const struct finding *finding)
{
    size_t known = ids->count;
    return table_add(ids, text_of(finding->id)) == known;
}

static void take_slow_rank(struct announcer *announcer, const struct finding *finding)
{
    if (!finding->resolved) {
        if (announcer->slow_ids.count < MOST_SLOW_RANKS && is_new(&announcer->slow_ids, finding))
            show(finding, false);
    } else if (table_find(&announcer->slow_ids, text_of(finding->id)) != TABLE_MISSING &&
               is_new(&announcer->ended_ids, finding)) {
        struct buffer ranks = {0};
        number_set_describe(&finding->ranks, "rank", &ranks);
        command_warn("The finding on %s (%s) is over.", buffer_string(&ranks),
                     cause_name(finding->cause));
        buffer_free(&ranks);
    }
}

/* A rank that has failed and cannot exit hangs the job, so no verdict will come to say why. */
static void show_crashes(struct announcer *announcer, const struct live_view *view)
{
    for (const struct live_finding *at = view->findings; at < view->findings + view->finding_count;
         at++)
        if (at->finding.kind == FINDING_CRASH && !at->finding.resolved &&
            is_new(&announcer->crash_ids, &at->finding))
            show(&at->finding, true);
}

void announcer_take(struct announcer *announcer, const struct live_view *view)
{
    /* The verdict follows. */
    bool is_last = view->is_over && !view->has_successor;
    const struct finding *hang = NULL;
    for (const struct live_finding *at = view->findings; at < view->findings + view->finding_count;
         at++) {
        if (at->finding.kind == FINDING_HANG && !at->finding.resolved)
            hang = &at->finding;
        else if (at->finding.kind == FINDING_SLOW_RANK && at->has_changed && !view->is_over)
            take_slow_rank(announcer, &at->finding);
    }
    if (hang && !is_last)
        show_crashes(announcer, view);
    if (hang && !announcer->shows_hang && !is_last)
        show(hang, true);
    else if (!hang && announcer->shows_hang)
        command_warn("The hang is over.");
    announcer->shows_hang = hang && !view->is_over;
}
