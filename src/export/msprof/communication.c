#include "export/msprof/communication.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "base/output.h"
#include "export/call_slices.h"
#include "export/msprof/task.h"
#include "model/members.h"

/* Later calls have no wait, so that memory stays bounded. */
#define MAX_MATCHED_CALLS (1 << 20)
#define MAX_GROUP_SIZE (1 << 20)
#define BYTES_PER_MB 1e6

struct finished_call {
    const struct process *process;
    const struct collective *call;
    int64_t begin_ns, end_ns;
};

struct analysis {
    const struct msprof_survey *survey;
    struct output output;
    struct json json;
    struct buffer name;
    struct map last_arrivals, absent_members; /* by the key of each of the rank's calls */
    int64_t total_ns, total_wait_ns;          /* the second is -1 if some wait is unknown */
};

typedef void call_visitor(struct analysis *analysis, const struct finished_call *finished);

static void visit_calls(struct analysis *analysis, const struct process *process,
                        call_visitor *visit)
{
    const struct msprof_survey *survey = analysis->survey;
    struct call_slices calls = {0};
    struct cursor *cursor = survey->source->read(survey->source, process, &survey->selection);
    struct whole_call whole;
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind != EVENT_COLLECTIVE || !call_slices_take(&calls, &event, &whole))
            continue;
        int64_t begin_ns = whole_call_begin_ns(&whole);
        if (begin_ns >= 0 && survey_selects(survey, whole.step, begin_ns, event.time_ns))
            visit(analysis, &(struct finished_call){process, &whole.call, begin_ns, event.time_ns});
    }
    cursor->close(cursor);
    call_slices_free(&calls);
}

static uint64_t key_of(const struct finished_call *finished)
{
    return collective_key(finished->call, finished->process->rank);
}

static void expect_members(struct analysis *analysis, const struct finished_call *finished)
{
    uint64_t count = 0;
    struct members_walk walk = members_walk(finished->call->members);
    for (int64_t rank;
         count <= analysis->survey->source->process_count && members_next(&walk, &rank);)
        count++;
    count = collective_is_message(finished->call) ? 2 : count;
    /* An import of one rank takes that rank for the whole group. */
    if (count > 1 && analysis->absent_members.count < MAX_MATCHED_CALLS)
        *map_at(&analysis->absent_members, key_of(finished)) = count;
}

static void take_arrival(struct analysis *analysis, const struct finished_call *finished)
{
    uint64_t *absent = map_find(&analysis->absent_members, key_of(finished));
    if (!absent)
        return;
    --*absent;
    uint64_t *last_ns = map_at(&analysis->last_arrivals, key_of(finished));
    *last_ns = MAX(*last_ns, (uint64_t)finished->begin_ns);
}

/* -1 unless every member's arrival was recorded. */
static int64_t wait_of(const struct analysis *analysis, const struct finished_call *finished)
{
    const uint64_t *absent = map_find(&analysis->absent_members, key_of(finished));
    const uint64_t *last_ns = map_find(&analysis->last_arrivals, key_of(finished));
    if (!absent || *absent || !last_ns)
        return -1;
    /* It ended without that member, as a buffered send does. */
    if ((int64_t)*last_ns > finished->end_ns)
        return collective_is_message(finished->call) ? 0 : -1;
    return MAX((int64_t)*last_ns - finished->begin_ns, 0);
}

static void add_real(struct json *json, const char *key, double value)
{
    buffer_printf(json->out, "%s\"%s\":%.6f", json->needs_comma ? "," : "", key, value);
    json->needs_comma = true;
}

static double in_ms(int64_t ns)
{
    return (double)ns / NS_PER_MS;
}

static void add_times(struct json *json, int64_t begin_ns, int64_t ns, int64_t wait_ns)
{
    json_begin_object(json, "Communication Time Info");
    if (begin_ns >= 0)
        json_thousandths(json, "Start Timestamp(us)", begin_ns);
    add_real(json, "Elapse Time(ms)", in_ms(ns));
    if (wait_ns >= 0) {
        double share = (double)wait_ns / (double)MAX(ns, 1);
        add_real(json, "Transit Time(ms)", in_ms(ns - wait_ns));
        add_real(json, "Wait Time(ms)", in_ms(wait_ns));
        add_real(json, "Synchronization Time(ms)", in_ms(wait_ns));
        add_real(json, "Idle Time(ms)", 0);
        add_real(json, "Wait Time Ratio", share);
        add_real(json, "Synchronization Time Ratio", share);
    }
    json_end_object(json);
    json_begin_object(json, "Communication Bandwidth Info");
    json_end_object(json);
}

/* A name must come once, and sends count apart for each peer and tag. */
static void begin_call(struct analysis *analysis, const struct collective *call)
{
    prof_name_collective(call, &analysis->name);
    if (collective_is_message(call))
        buffer_printf(&analysis->name, "_%" PRId64 "_%" PRId64, call->peer, MAX(call->tag, 0));
    uint64_t members =
        analysis->survey->source->imported_from ? 0 : text_stable_hash(call->members);
    buffer_printf(&analysis->name, "@%" PRIu64, text_stable_hash(call->group) ^ members);
    json_begin_object(&analysis->json, buffer_string(&analysis->name));
}

static void write_times(struct analysis *analysis, const struct finished_call *finished)
{
    int64_t ns = finished->end_ns - finished->begin_ns, wait_ns = wait_of(analysis, finished);
    analysis->total_ns = saturating_add(analysis->total_ns, ns);
    analysis->total_wait_ns = MIN(wait_ns, analysis->total_wait_ns) < 0
                                  ? -1
                                  : saturating_add(analysis->total_wait_ns, wait_ns);
    begin_call(analysis, finished->call);
    add_times(&analysis->json, finished->begin_ns, ns, wait_ns);
    json_end_object(&analysis->json);
    output_drain(&analysis->output);
}

/* -1 if it is no member. */
static int64_t place_in_group(const struct collective *call, int64_t wanted)
{
    struct members_walk walk = members_walk(call->members);
    int64_t place = 0;
    for (int64_t rank; place < MAX_GROUP_SIZE && members_next(&walk, &rank); place++)
        if (rank == wanted)
            return place;
    return -1;
}

static void add_link(struct json *json, int64_t from, int64_t to, int64_t bytes, int64_t ns)
{
    char link[48];
    snprintf(link, sizeof link, "%" PRId64 "-%" PRId64, from, to);
    json_begin_object(json, link);
    json_string(json, "Transport Type", from == to ? "LOCAL" : "N/A");
    add_real(json, "Transit Size(MB)", (double)bytes / BYTES_PER_MB);
    add_real(json, "Transit Time(ms)", in_ms(ns));
    add_real(json, "Bandwidth(GB/s)", ns ? (double)bytes / (double)ns : 0);
    json_end_object(json);
}

/* Which links a collective used is not recorded. Readers learn a rank's place from its own link. */
static void write_link(struct analysis *analysis, const struct finished_call *finished)
{
    const struct collective *call = finished->call;
    if (!collective_is_message(call))
        return;
    int64_t own = place_in_group(call, finished->process->rank);
    int64_t peer = place_in_group(call, call->peer), wait_ns = wait_of(analysis, finished);
    if (own < 0 || peer < 0 || own == peer || call->bytes < 0 || wait_ns < 0)
        return;
    begin_call(analysis, call);
    add_link(&analysis->json, own, own, 0, 0);
    if (call->pattern == PATTERN_SEND)
        add_link(&analysis->json, own, peer, call->bytes,
                 finished->end_ns - finished->begin_ns - wait_ns);
    json_end_object(&analysis->json);
    output_drain(&analysis->output);
}

static void write_calls(struct analysis *analysis, call_visitor *write_call)
{
    json_begin_object(&analysis->json, NULL);
    if (analysis->survey->rank)
        visit_calls(analysis, analysis->survey->rank, write_call);
    if (analysis->total_ns) {
        json_begin_object(&analysis->json, "Total Op Info");
        add_times(&analysis->json, -1, analysis->total_ns, analysis->total_wait_ns);
        json_end_object(&analysis->json);
    }
    buffer_add_string(&analysis->output.pending, "}\n");
}

static int write_analysis(const char *path, const struct msprof_survey *survey,
                          call_visitor *write_call, struct error *err)
{
    struct analysis analysis = {survey, .json = {&analysis.output.pending}};
    int result = output_open(&analysis.output, path, err);
    if (result == 0) {
        if (survey->rank)
            visit_calls(&analysis, survey->rank, expect_members);
        for (size_t i = 0; i < survey->source->process_count && analysis.absent_members.count; i++)
            if (survey->source->processes[i].role == ROLE_RANK)
                visit_calls(&analysis, &survey->source->processes[i], take_arrival);
        write_calls(&analysis, write_call);
        result = output_commit(&analysis.output, err);
    }
    output_close(&analysis.output);
    buffer_free(&analysis.name);
    map_free(&analysis.last_arrivals);
    map_free(&analysis.absent_members);
    return result;
}

int prof_write_communication(const char *path, const struct msprof_survey *survey,
                             struct error *err)
{
    return write_analysis(path, survey, write_times, err);
}

int prof_write_communication_matrix(const char *path, const struct msprof_survey *survey,
                                    struct error *err)
{
    return write_analysis(path, survey, write_link, err);
}
