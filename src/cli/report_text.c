#include "cli/report_text.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/grid.h"
#include "base/units.h"
#include "cli/deaths.h"
#include "cli/findings.h"
#include "cli/reading.h"
#include "cli/report_cost.h"
#include "cli/report_devices.h"
#include "cli/report_ending.h"
#include "cli/report_ranks.h"
#include "cli/terminal.h"
#include "model/attempts.h"

/* Of the table of ranks without its hosts. */
#define RANK_COLUMNS 66
#define COMPILE_COLUMNS 9
#define NARROWEST_HOST 5
#define ATTEMPTS_SHOWN 3

void report_headline(const struct overview *overview, struct buffer *out)
{
    if (!overview->rank_count) {
        buffer_printf(out, "%s was traced%s.",
                      overview->source->process_count > 1 ? "No rank" : "Nothing",
                      source_attempt(overview->source)->ended ? "" : " so far");
        return;
    }
    struct overview_steps steps = overview_steps(overview);
    int64_t fewest = steps.fewest, most = steps.most;
    int64_t ranks = (int64_t)overview->rank_count;
    buffer_printf(out, "%s rank%s ", count_label(ranks).text, plural(ranks));
    if (overview->has_only_slices)
        buffer_add_string(out, "ran. Nothing repeated, so slices of time stand in for steps.");
    else if (!most && source_lacks_steps(overview->source, overview->ranks->process))
        buffer_add_string(
            out, "ran. No steps are marked; 'steptrace ops' and 'steptrace memory' show the rest.");
    else if (!most)
        buffer_add_string(out, "finished no step.");
    else if (!source_has_clock(overview->source))
        buffer_printf(out, "ran up to %s step%s, of unknown length; see 'steptrace memory'.",
                      count_label(most).text, plural(most));
    else
        buffer_printf(out, "finished %s%s%s step%s; a typical step took %s.",
                      fewest < most ? count_label(fewest).text : "", fewest < most ? " to " : "",
                      count_label(most).text, plural(most), duration_label(steps.typical_ns).text);
}

static void describe_death(const struct reading *reading, size_t attempt, struct buffer *out)
{
    struct buffer message = {0};
    if (death_of_attempt(reading, (int64_t)attempt + 1, &message)) {
        buffer_add_string(out, "  ");
        escape_for_terminal(out, buffer_text(&message));
        buffer_add_string(out, "\n");
    }
    buffer_free(&message);
}

static void describe_attempts(const struct source *source, const struct reading *reading,
                              struct buffer *out)
{
    if (!source_has_clock(source))
        return buffer_printf(out, "Imported %s.\n", source->imported_from);
    if (source->imported_from)
        return buffer_printf(
            out, "Imported %s of %s.\n",
            duration_label(source->attempts->end_ns - source->attempts->begin_ns).text,
            source->imported_from);
    size_t first = 0, end = source->attempt_count;
    if (end > ATTEMPTS_SHOWN + 1) {
        end = MAX(source->attempt + 1, ATTEMPTS_SHOWN);
        first = end - ATTEMPTS_SHOWN;
        buffer_printf(out, "There are %s attempts; --json lists them all.\n",
                      count_label((int64_t)source->attempt_count).text);
    }
    for (size_t i = first; i < end; i++) {
        if (source->attempt_count == 1)
            buffer_add_string(out, "The job ");
        else
            buffer_printf(out, "Attempt %zu%s ", i + 1, i == source->attempt ? " (this one)" : "");
        struct attempt attempt = attempt_as_launched(source, i);
        report_ending(&attempt, out);
        buffer_add_string(out, "\n");
        if (i != source->attempt && source->attempts[i].exit_code != 0)
            describe_death(reading, i, out);
    }
}

static void add_workers_cell(struct grid *grid, const struct rank_overview *rank)
{
    /* A loader starts new workers each epoch, under the same numbers. */
    struct number_set workers = {0};
    int64_t helpers = 0;
    for (const struct process *at = rank->process + 1; at <= rank->process + rank->served_by;
         at++) {
        if (at->role == ROLE_LOADER_WORKER && at->facts.worker >= 0)
            number_set_add(&workers, at->facts.worker);
        else
            helpers++;
    }
    struct buffer cell = {0};
    int64_t count = number_set_size(&workers);
    if (count)
        buffer_printf(&cell, "%" PRId64 " loader worker%s", count, plural(count));
    if (helpers)
        buffer_printf(&cell, "%s%" PRId64 " helper%s", count ? ", " : "", helpers, plural(helpers));
    grid_add_text(grid, buffer_text(&cell));
    buffer_free(&cell);
    number_set_free(&workers);
}

static void describe_choice(const struct overview *overview, const struct report_rows *rows,
                            struct buffer *out)
{
    if (rows->count == overview->rank_count)
        return;
    buffer_printf(out, "Of %s ranks, %s (--all-ranks has all):\n",
                  count_label((int64_t)overview->rank_count).text,
                  rows->count == 1           ? "a typical one"
                  : overview->findings.count ? "a few, the busiest first"
                                             : "the busiest, middle and idlest");
}

static void add_rank_row(struct grid *grid, const struct rank_overview *rank, bool is_wide,
                         size_t host_columns)
{
    grid_add(grid, "%" PRId64, rank->process->rank);
    report_add_host(grid, rank->process->host, is_wide ? SIZE_MAX : host_columns);
    if (is_wide && rank->process->id.pid)
        grid_add(grid, "%" PRId64, rank->process->id.pid);
    else if (is_wide)
        grid_add(grid, "-");
    grid_add(grid, "%s", count_label(rank->steps).text);
    grid_add(grid, "%s", duration_label(rank->median_step_ns).text);
}

static void describe_ranks(const struct overview *overview, const struct report_rows *rows,
                           struct buffer *out)
{
    static const enum phase order[] = {PHASE_LOADER,    PHASE_FORWARD, PHASE_BACKWARD,
                                       PHASE_OPTIMIZER, PHASE_COMPILE, PHASE_NONE};
    bool compiles = false, has_phases = !overview->source->imported_from;
    bool is_wide = rows->layout.is_wide;
    int64_t most_steps = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const struct rank_overview *rank = rows->ranks[i];
        compiles |= rank->phase_ns[PHASE_COMPILE] > 0;
        has_phases |= rank->phase_ns[PHASE_NONE] < rank->typical_ns;
        most_steps = MAX(most_steps, rank->steps);
    }
    size_t phases = has_phases ? COUNT_OF(order) : 0;
    size_t taken = RANK_COLUMNS + (compiles ? COMPILE_COLUMNS : 0) +
                   MAX(strlen(count_label(most_steps).text), strlen("steps")) - strlen("steps");
    char alignments[] = "rlrrrrrrrrrr";
    size_t columns = 4 + is_wide + phases - (has_phases && !compiles);
    alignments[columns] = is_wide ? 'l' : '\0';
    alignments[columns + 1] = '\0';

    struct grid grid = {alignments};
    grid_add(&grid, "rank");
    grid_add(&grid, "host");
    if (is_wide)
        grid_add(&grid, "pid");
    grid_add(&grid, "steps");
    grid_add(&grid, "median");
    for (size_t i = 0; i < phases; i++)
        if (compiles || order[i] != PHASE_COMPILE)
            grid_add(&grid, "%s", phase_name(order[i]));
    if (is_wide)
        grid_add_text(&grid, text_of(""));
    for (size_t r = 0; r < rows->count; r++) {
        const struct rank_overview *rank = rows->ranks[r];
        add_rank_row(&grid, rank, is_wide, MAX(SCREEN_COLUMNS, taken + NARROWEST_HOST) - taken);
        for (size_t i = 0; i < phases; i++)
            if (compiles || order[i] != PHASE_COMPILE)
                grid_add(&grid, "%s", share_label(rank->phase_ns[order[i]], rank->typical_ns).text);
        if (is_wide)
            add_workers_cell(&grid, rank);
    }
    describe_choice(overview, rows, out);
    grid_finish(&grid, out);
}

static const char *const part_headings[PART_COUNT] = {"work",        "loader", "GC",       "I/O",
                                                      "other ranks", "device", "CPU queue"};

static void describe_mean_parts(const struct overview *overview, struct buffer *out)
{
    int64_t parts[PART_COUNT] = {0}, all_ns = 0;
    for (const struct rank_overview *rank = overview->ranks;
         rank < overview->ranks + overview->rank_count; rank++) {
        bool counts = rank->typical_steps && overview_counts_steps_of(overview, rank);
        for (int part = 0; counts && part < PART_COUNT; part++) {
            parts[part] = saturating_add(parts[part], rank->part_ns[part] / rank->typical_steps);
            all_ns = saturating_add(all_ns, rank->part_ns[part] / rank->typical_steps);
        }
    }
    if (all_ns <= 0)
        return;
    buffer_printf(out, "Over all ranks: %s work", share_label(MAX(parts[0], 1), all_ns).text);
    bool any = false;
    for (int part = 1; part < PART_COUNT; part++) {
        if (parts[part] < all_ns / 100)
            continue;
        buffer_printf(out, "%s%s %s", any ? ", " : "; waits for ", part_headings[part],
                      share_label(parts[part], all_ns).text);
        any = true;
    }
    buffer_add_string(out, ".\n");
}

static void describe_parts(const struct overview *overview, const struct report_rows *rows,
                           struct buffer *out)
{
    bool shown[PART_COUNT] = {0};
    char alignments[PART_COUNT + 3] = "rr";
    /* What another profiler's file does not show, it may not have looked for. */
    bool is_own = !overview->source->imported_from, has_waits = is_own;
    for (int part = 0; part < PART_COUNT; part++) {
        shown[part] = is_own && part != ACTIVITY_COLLECTIVE_WAIT && part != ACTIVITY_DEVICE_WAIT;
        for (size_t i = 0; i < overview->rank_count; i++)
            shown[part] |= overview->ranks[i].part_ns[part] > 0;
        has_waits |= shown[part] && part != ACTIVITY_NONE;
        if (shown[part])
            alignments[strlen(alignments)] = 'r';
    }
    if (!has_waits)
        return;
    if (!rows->layout.has_parts)
        return describe_mean_parts(overview, out);
    alignments[strlen(alignments) - !is_own] = '\0';
    struct grid grid = {alignments};
    grid_add(&grid, "rank");
    for (int part = 0; part < PART_COUNT; part++)
        if (shown[part])
            grid_add(&grid, "%s", part_headings[part]);
    if (is_own)
        grid_add(&grid, "(on a CPU)");
    for (size_t r = 0; r < rows->count; r++) {
        const struct rank_overview *rank = rows->ranks[r];
        grid_add(&grid, "%" PRId64, rank->process->rank);
        for (int part = 0; part < PART_COUNT; part++)
            if (shown[part])
                grid_add(&grid, "%s",
                         part == PART_CPU_WAIT && !rank->scheduled_ns
                             ? "-"
                             : share_label(rank->part_ns[part], rank->typical_ns).text);
        if (is_own)
            grid_add(&grid, "%s", share_label(rank->on_cpu_ns, rank->scheduled_ns).text);
    }
    report_rows_gap(rows, out);
    buffer_add_string(out, "The same time, by what a rank worked on or waited for:\n");
    grid_finish(&grid, out);
}

static void describe_method(const struct overview *overview, struct buffer *out)
{
    bool sources[STEP_SOURCE_COUNT] = {0}, inferred = false, first = true;
    int64_t compile_ns = 0;
    for (size_t i = 0; i < overview->rank_count; i++) {
        inferred |= overview->ranks[i].forward_inferred;
        compile_ns = MAX(compile_ns, overview->ranks[i].compile_ns);
        for (size_t source = 0; source < STEP_SOURCE_COUNT; source++)
            sources[source] |= overview->ranks[i].sources[source];
    }
    for (int source = STEP_SOURCE_COUNT; source-- > 0;) {
        if (sources[source]) {
            buffer_printf(out, "%s are %s.\n", first ? "Steps" : "Other steps",
                          step_source_phrase(source));
            first = false;
        }
    }
    if (compile_ns)
        buffer_printf(out, "torch.compile took up to %s on a rank.\n",
                      duration_label(compile_ns).text);
    if (inferred)
        buffer_add_string(
            out, "Most steps have no model call, so forward is the time before backward.\n");
    report_cost_as_text(overview, out);
}

static void describe_others(const struct source *source, struct buffer *out)
{
    size_t count = 0;
    const struct process *example = NULL;
    for (size_t i = 0; i < source->process_count; i++) {
        if (source->processes[i].rank < 0 && source->processes[i].role != ROLE_LAUNCHER) {
            example = &source->processes[i];
            count++;
        }
    }
    if (!example)
        return;
    buffer_printf(out, "The timeline also has %zu process%s of no rank, such as ", count,
                  count == 1 ? "" : "es");
    escape_for_terminal(out, text_of(example->title));
    buffer_add_string(out, ".\n");
}

static bool has_all_ranks(const struct overview *overview)
{
    size_t ranks = 0;
    for (size_t i = 0; i < overview->source->process_count; i++)
        ranks += overview->source->processes[i].role == ROLE_RANK;
    return ranks == overview->rank_count;
}

static void describe_run(const struct overview *overview, struct report_layout layout,
                         struct text attempts, struct buffer *out)
{
    const struct source *source = overview->source;
    struct report_rows rows = report_rows_choose(overview, layout);
    bool has_times = false;
    for (size_t i = 0; i < overview->rank_count; i++)
        has_times |= !source->imported_from || overview->ranks[i].steps;
    has_times &= source_has_clock(source);
    if (has_times && !overview->findings.count)
        buffer_printf(out, "No findings%s. ",
                      has_all_ranks(overview) ? "" : " on the chosen ranks");
    report_headline(overview, out);
    buffer_add_string(out, "\n");
    buffer_add(out, attempts.data, attempts.size);
    report_killed_ranks(overview, "", "\n", out);
    if (has_times) {
        report_rows_gap(&rows, out);
        describe_ranks(overview, &rows, out);
        describe_parts(overview, &rows, out);
    }
    report_devices_as_text(overview, &rows, out);
    report_ranks_as_text(overview, &rows, out);
    if (has_times) {
        report_rows_gap(&rows, out);
        describe_method(overview, out);
    }
    describe_others(source, out);
    size_t gap = out->size;
    reading_notes_as_text(source, out);
    if (!layout.is_spaced && out->size > gap)
        memmove(out->data + gap, out->data + gap + 1, --out->size - gap);
    free(rows.ranks);
}

/* With a line to spare for the prompt. Tables must not wrap. */
static bool fits_a_screen(struct text lines)
{
    struct buffer wrapped = {0};
    bool fits = true;
    while (lines.size) {
        struct text line = terminal_next_line(&lines);
        fits &= grid_width_of(line) <= SCREEN_COLUMNS || !terminal_is_row(line);
        terminal_wrap(line, SCREEN_COLUMNS, &wrapped);
    }
    size_t count = 0;
    for (size_t i = 0; i < wrapped.size; i++)
        count += wrapped.data[i] == '\n';
    buffer_free(&wrapped);
    return fits && count < SCREEN_ROWS;
}

void report_as_text(const struct overview *overview, bool all_ranks, const struct reading *reading,
                    struct buffer *out)
{
    const struct source *source = overview->source;
    if (!overview->rank_count && source->machine_count) {
        const struct attempt *attempt = source_attempt(source);
        buffer_printf(
            out, "No rank was traced. Host counters were taken for %s: see 'steptrace host'.\n",
            duration_label(attempt->end_ns - attempt->begin_ns).text);
        reading_notes_as_text(source, out);
        return;
    }
    findings_as_text(&overview->findings, out);
    /* Fullest first. Findings come on top of the screenful. */
    static const struct report_layout layouts[] = {
        {SIZE_MAX, 3, .is_wide = true, .has_parts = true, .is_spaced = true},
        {SIZE_MAX, 3, .has_parts = true, .is_spaced = true},
        {SIZE_MAX, 1, .has_parts = true, .is_spaced = true},
        {SIZE_MAX, 1, .has_parts = true},
        {SIZE_MAX, 1, .is_spaced = true},
        {SIZE_MAX, 1},
        {3, 1, .has_parts = true, .is_spaced = true},
        {3, 1, .is_spaced = true},
        {3, 1},
        {1, 1},
    };
    struct buffer attempts = {0};
    describe_attempts(source, reading, &attempts);
    size_t start = out->size;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (!all_ranks && MIN(layouts[i].ranks, overview->rank_count) > SCREEN_ROWS)
            continue;
        out->size = start;
        describe_run(overview, layouts[i], buffer_text(&attempts), out);
        if (all_ranks || fits_a_screen((struct text){(char *)out->data + start, out->size - start}))
            break;
    }
    buffer_free(&attempts);
}
