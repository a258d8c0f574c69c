#include "analysis/speed/wording.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/speed/clues.h"

#define OVER_AFTER_ROWS 3

static const struct {
    const char *what, *advice;
} causes[CAUSE_COUNT] = {
    [CAUSE_COMPUTE] = {"",
                       "Check that this rank gets the same work as before and as its peers. If it "
                       "does, suspect its hardware: move it, and see whether the fault moves too."},
    [CAUSE_DATALOADER] = {"waiting for the data loader",
                          "Make that code faster, or give the DataLoader more workers "
                          "(num_workers) so that batches are ready in time."},
    [CAUSE_GC] = {"garbage collection",
                  "Call gc.freeze() after set-up, raise gc.set_threshold(), or turn GC off and run "
                  "gc.collect() on all ranks in the same step."},
    [CAUSE_CPU_CONTENTION] = {"waiting for a CPU",
                              "Give the job cores of its own: move what competes, run fewer "
                              "threads or workers, or raise its CPU quota."},
    [CAUSE_IO] = {"saving and file I/O",
                  "Save less often, in the background, or to faster "
                  "storage. 'steptrace run --host-sys osrt' names the files."},
    [CAUSE_NETWORK] = {"moving data between ranks",
                       "Check the links and what else uses them. 'steptrace run --host-sys "
                       "network' records their "
                       "traffic and errors."},
    [CAUSE_HOST_BOUND] = {"host code between the phases",
                          "Make that code faster, or move it off the thread that steps. "
                          "'steptrace run --sample-hz' shows where its CPU time goes."},
    [CAUSE_DEVICE_THROTTLE] = {"", "Check the card's cooling, power supply and power limit. "
                                   "'steptrace host' shows its clock, temperature and power."},
    [CAUSE_PIPELINE_STAGE] =
        {"", "Move layers from this stage to a lighter one. If the stages are meant to be equal, "
             "swap its ranks with another stage's to rule out their hardware."},
    [CAUSE_UNEVEN_WORK] = {"", "Give the ranks equal work in each step, such as by packing or "
                               "bucketing sequences by length."},
    [CAUSE_UNKNOWN] =
        {"", "Look at that step in the timeline, and at the system's logs for that time."},
};

static const char *const shift_advice =
    "Compare a step from before with one from after: steptrace compare RUN@A RUN@B.";
static const char *const stall_advice =
    "Find what that line waited for. 'steptrace export --steps' shows the step on a timeline.";
static const char *const line_advice =
    "See what that line does on this rank and not on the others, such as logging or an upload. "
    "Do it less often, or off the thread that steps.";

struct story {
    const struct fault *fault;
    const struct pace *pace;
    const struct stages *stages;
    struct clues clues;
    struct finding *finding;
};

static struct label ns_label(double ns)
{
    return duration_label((int64_t)MIN(MAX(ns, 0), 1e18));
}

static struct label mean_label(const struct fault *fault, const struct cell *sum, int measure)
{
    return ns_label(sum->of[measure] / fault->steps);
}

static const char *phase_phrase(enum phase phase)
{
    static const char *const phrases[PHASE_COUNT] = {
        "work outside the phases", "the loader", "forward", "backward",
        "the optimizer",           "compilation"};
    return phrases[phase];
}

/* The measure that the cause shows in. */
static int measure_of(const struct fault *fault)
{
    int part = part_of_cause(fault->cause);
    return fault->cause == CAUSE_NETWORK ? MEASURE_TRANSFER
           : part >= 0                   ? MEASURE_PARTS + part
                                         : MEASURE_PHASES + (int)fault_phase(fault);
}

static const char *what_grew(const struct fault *fault)
{
    if (fault->is_on_devices && fault->cause == CAUSE_HOST_BOUND)
        return "work, with the device waiting for its host,";
    if (*causes[fault->cause].what)
        return causes[fault->cause].what;
    bool has_phases = !fault->is_on_devices && fault->seen.of[MEASURE_PHASES + PHASE_NONE] <
                                                   0.99 * fault->seen.of[MEASURE_OWN];
    return has_phases             ? phase_phrase(fault_phase(fault))
           : fault->is_on_devices ? "work on the device"
                                  : "work";
}

bool fault_is_over(const struct fault *fault, const struct pace *pace)
{
    if (fault->shape == FAULT_HOST_COST) {
        /* Unless it has been quiet for far longer than between two of its times. */
        const struct part_total *total = &pace->members[fault->worst].parts[fault->part];
        int64_t latest = pace->sheet.count ? pace->sheet.rows[pace->sheet.count - 1].step : 0;
        return total->steps > 1 &&
               latest - total->last_step >
                   2 * (total->last_step - total->first_step) / (total->steps - 1) +
                       OVER_AFTER_ROWS;
    }
    return fault->shape == FAULT_STALL ||
           fault_last_row(fault, pace) + OVER_AFTER_ROWS < pace->sheet.count;
}

static void add_slowdown(const struct story *story)
{
    struct finding *finding = story->finding;
    double steps = fault_step_count(story->fault, story->pace);
    bool has_gaps =
        steps < 0.8 * (double)(finding->last_step - finding->step + 1) - OVER_AFTER_ROWS;
    buffer_printf(&finding->claim, "steps %s %.2f times as long ",
                  finding->resolved ? "took" : "take", finding->slowdown);
    const struct row *rows = story->pace->sheet.rows;
    size_t first = fault_first_row(story->fault, story->pace);
    bool is_sampled =
        first != SIZE_MAX && (rows[first].weight > 1 || (first && rows[first - 1].weight > 1));
    const char *about = is_sampled ? "about " : "";
    /* The steps that an import lacks are not known to be fast. */
    if (has_gaps && story->pace->team.source->imported_from)
        buffer_printf(
            &finding->claim, "in %s of the %s steps compared, from step %" PRId64 " to %" PRId64,
            count_label((int64_t)steps).text, count_label((int64_t)story->pace->sheet.count).text,
            finding->step, finding->last_step);
    else if (has_gaps)
        buffer_printf(&finding->claim, "in %s of steps %" PRId64 "-%" PRId64,
                      count_label((int64_t)steps).text, finding->step, finding->last_step);
    else if (finding->resolved)
        buffer_printf(&finding->claim, "from %sstep %" PRId64 " to %" PRId64, about, finding->step,
                      finding->last_step);
    else
        buffer_printf(&finding->claim, "since %sstep %" PRId64, about, finding->step);
}

static void add_growth(const struct story *story, const char *than)
{
    const struct fault *fault = story->fault;
    int measure = measure_of(fault);
    buffer_printf(&story->finding->claim, "%s %s %s %s, against %s %s", what_grew(fault),
                  story->finding->resolved ? "took" : "takes",
                  mean_label(fault, &fault->seen, measure).text,
                  fault->scattered ? "in some steps" : "a step",
                  mean_label(fault, &fault->usual, measure).text, than);
}

/* Whether something that takes this share of the time can be behind much of the waiting. */
static bool explains_waiting(const struct fault *fault, double share)
{
    return share * 2 * fault->seen.of[MEASURE_STEP] >
           fault_excess(fault, MEASURE_PARTS + PART_CPU_WAIT) * fault->steps;
}

static void add_culprit(struct story *story)
{
    struct clues *clues = &story->clues;
    struct buffer *claim = &story->finding->claim;
    if (story->fault->cause != CAUSE_CPU_CONTENTION) {
        if (clues->where.size)
            buffer_printf(claim, ", most of all at %s%s", buffer_string(&clues->where),
                          clues->in_worker ? " in its workers" : "");
    } else if (explains_waiting(story->fault,
                                (double)clues->throttled_ns / (double)MAX(clues->step_ns, 1))) {
        buffer_printf(claim, "; its cgroup was out of CPU quota %s of the time",
                      share_label(clues->throttled_ns, clues->step_ns).text);
    } else if (clues->rival_pid >= 0 && explains_waiting(story->fault, clues->rival_share)) {
        bool is_itself = clues->rival_pid == story->finding->pid;
        story->finding->rival_pid = clues->rival_pid;
        buffer_printf(claim, "; %s%s took %.0f%% of a CPU there",
                      is_itself ? "its own other threads" : "process ",
                      is_itself ? "" : buffer_string(&clues->rival), 100 * clues->rival_share);
    } else {
        buffer_add_string(claim,
                          "; it went to many processes, or to ones too brief or hidden to be seen");
    }
    buffer_add_string(claim, ".");
}

static void tell_stall(struct story *story)
{
    const struct fault *fault = story->fault;
    struct finding *finding = story->finding;
    int64_t count = (int64_t)fault_step_count(fault, story->pace);
    if (count > 1)
        buffer_printf(&finding->claim,
                      "%" PRId64 " steps from %" PRId64 " to %" PRId64
                      " stalled, and took on average ",
                      count, finding->step, finding->last_step);
    else
        buffer_printf(&finding->claim, "step %" PRId64 " stalled, and took ", finding->step);
    buffer_printf(&finding->claim, "%s where %s is usual. ",
                  mean_label(fault, &fault->seen, MEASURE_STEP).text,
                  mean_label(fault, &fault->usual, MEASURE_STEP).text);
    if (story->clues.stopped)
        buffer_add_string(&finding->claim, "It was stopped by a signal or a debugger");
    else if (fault->cause == CAUSE_UNKNOWN)
        buffer_add_string(&finding->claim, "All were in a collective that all had entered");
    else
        buffer_printf(&finding->claim, "The time went to %s", what_grew(fault));
    if (story->clues.stopped || part_of_cause(fault->cause) < 0)
        finding->cause = story->clues.stopped || fault_excess(fault, MEASURE_ON_CPU) <
                                                     fault_excess(fault, MEASURE_STEP) / 2
                             ? CAUSE_UNKNOWN
                             : fault->cause;
    if (part_of_cause(finding->cause) < 0)
        finding->advice = story->clues.where.size && !story->clues.stopped
                              ? stall_advice
                              : causes[CAUSE_UNKNOWN].advice;
}

static void tell_claim(struct story *story)
{
    const struct fault *fault = story->fault;
    struct finding *finding = story->finding;
    struct buffer *claim = &finding->claim;
    if (fault->shape != FAULT_STALL && fault->shape != FAULT_HOST_COST)
        add_slowdown(story);
    switch (fault->shape) {
    case FAULT_STALL:
        tell_stall(story);
        break;
    case FAULT_STRAGGLER:
        buffer_printf(claim, ", because %s ",
                      fault->whole_node ? "on every rank of this node" : "here");
        add_growth(story, fault->witness == NO_MEMBER ? "in its faster steps" : "on other ranks");
        break;
    case FAULT_LINK:
        buffer_printf(
            claim,
            ", because transfers with %s take %s, against %s for the same between other ranks",
            number_set_size(&finding->ranks) > 1 ? "these ranks" : "this rank",
            mean_label(fault, &fault->seen, MEASURE_TRANSFER).text,
            mean_label(fault, &fault->usual, MEASURE_TRANSFER).text);
        break;
    case FAULT_SHIFT:
        buffer_add_string(claim, ": ");
        add_growth(story, "before");
        break;
    case FAULT_STAGE:
        buffer_printf(claim, ", because in pipeline stage %u (from 0) ",
                      story->stages->of[fault->worst]);
        if (fault->cause == CAUSE_PIPELINE_STAGE)
            buffer_printf(claim, "work takes %s a step, against %s in a middling stage",
                          mean_label(fault, &fault->seen, MEASURE_OWN).text,
                          mean_label(fault, &fault->usual, MEASURE_OWN).text);
        else
            add_growth(story, "in a middling stage");
        break;
    case FAULT_UNEVEN:
        buffer_add_string(claim, ", because the slowest rank changes from step to step: on it ");
        add_growth(story, "on average");
        break;
    case FAULT_HOST_COST:
        buffer_printf(claim, "%s takes %s of the time, %s a step", what_grew(fault),
                      share_label((int64_t)fault->seen.of[measure_of(fault)],
                                  (int64_t)fault->seen.of[MEASURE_STEP])
                          .text,
                      mean_label(fault, &fault->seen, measure_of(fault)).text);
    }
    add_culprit(story);
}

static void add_evidence(struct story *story)
{
    const struct fault *fault = story->fault;
    struct clues *clues = &story->clues;
    struct notes *evidence = &story->finding->evidence;
    const float *seen = fault->seen.of, *usual = fault->usual.of;
    if (fault->shape == FAULT_STRAGGLER && fault->witness != NO_MEMBER) {
        int wait = MEASURE_PARTS + ACTIVITY_COLLECTIVE_WAIT;
        notes_add(evidence, "It waits %s a step for collectives, and the others %s.",
                  mean_label(fault, &fault->seen, wait).text,
                  mean_label(fault, &fault->usual, wait).text);
        if (seen[MEASURE_CALLS] > 0)
            notes_add(
                evidence, "It is the last to arrive at %s of them.",
                share_label((int64_t)seen[MEASURE_LAST_ARRIVALS], (int64_t)seen[MEASURE_CALLS])
                    .text);
    }
    if (fault->shape == FAULT_SHIFT)
        notes_add(evidence, "A step took %s before, and %s after.",
                  ns_label(usual[MEASURE_STEP] / fault->steps).text,
                  ns_label(seen[MEASURE_STEP] / fault->steps).text);
    if (fault->cause == CAUSE_DEVICE_THROTTLE)
        notes_add(
            evidence, "Its clock was held down for power or heat %s of the time.",
            share_label((int64_t)seen[MEASURE_DEVICE_THROTTLED], (int64_t)seen[MEASURE_STEP]).text);
    if (fault->cause == CAUSE_GC && clues->collections)
        notes_add(
            evidence, "Rank %" PRId64 " had %s collections, %s of them full; the longest took %s.",
            story->pace->team.ranks[fault->worst]->rank, count_label(clues->collections).text,
            count_label(clues->full_collections).text, duration_label(clues->longest_ns).text);
    if (fault->cause == CAUSE_IO && clues->function.size)
        notes_add(evidence, "The longest call of %s took %s.", buffer_string(&clues->function),
                  duration_label(clues->longest_ns).text);
    if ((fault->cause == CAUSE_IO || fault->cause == CAUSE_DATALOADER) && clues->file.size)
        notes_add(evidence, "The file that blocked it longest is %s.", buffer_string(&clues->file));
    if (fault->shape != FAULT_STALL)
        notes_add(evidence, "It has cost %s in all.", duration_label(story->finding->lost_ns).text);
}

static enum finding_kind kind_of(const struct fault *fault)
{
    if (fault->cause == CAUSE_PIPELINE_STAGE || fault->shape == FAULT_UNEVEN)
        return FINDING_IMBALANCE;
    return fault->shape == FAULT_STRAGGLER || fault->shape == FAULT_LINK ||
                   fault->shape == FAULT_STAGE
               ? FINDING_SLOW_RANK
               : FINDING_SLOW_STEPS;
}

static void set_figures(const struct story *story)
{
    const struct fault *fault = story->fault;
    const struct pace *pace = story->pace;
    struct finding *finding = story->finding;
    double lost_ns = fault->lost_ns_per_step, steps = fault_step_count(fault, pace);
    if (fault->shape == FAULT_HOST_COST) {
        const struct part_total *total = &pace->members[fault->worst].parts[fault->part];
        finding->step = total->first_step;
        finding->last_step = total->last_step;
        steps = fault->steps;
    } else {
        finding->step = pace->sheet.rows[fault_first_row(fault, pace)].step;
        finding->last_step = pace->sheet.rows[fault_last_row(fault, pace)].step;
    }
    finding->slowdown = fault->slowdown;
    finding->lost_ns_per_step = (int64_t)MIN(lost_ns, 1e18);
    finding->lost_ns = (int64_t)MIN(lost_ns * steps, 1e18);
    finding->resolved = fault_is_over(fault, pace);
    finding->cause = fault->cause;
    finding->advice = fault->shape == FAULT_SHIFT && fault->cause == CAUSE_COMPUTE
                          ? shift_advice
                          : causes[fault->cause].advice;
    bool has_phase = !fault->is_on_devices && fault->shape != FAULT_LINK &&
                     fault->cause != CAUSE_NETWORK &&
                     (fault->shape != FAULT_HOST_COST || fault->cause == CAUSE_DATALOADER);
    finding->phase = has_phase ? phase_name(fault_phase(fault)) : "";
    finding->node = fault->whole_node ? pace->team.ranks[fault->worst]->host : "";
    STRING_COPY(finding->device.text, pace->team.ranks[fault->worst]->device);
}

void fault_to_finding(const struct fault *fault, const struct pace *pace,
                      const struct stages *stages, struct findings *findings)
{
    const struct team *team = &pace->team;
    const bool *first = memchr(fault->members, true, team->count);
    bool is_of_ranks = fault->shape == FAULT_STRAGGLER || fault->shape == FAULT_STAGE;
    char key[64];
    snprintf(key, sizeof key, "%d %s %" PRId64, fault->shape, cause_name(fault->cause),
             is_of_ranks ? team->ranks[first - fault->members]->rank : -1);
    struct story story = {fault, pace, stages};
    story.finding =
        findings_add(findings, kind_of(fault), key, team->ranks[fault->worst], fault->slowdown);
    for (size_t member = 0; member < team->count; member++)
        if (fault->members[member])
            findings_add(findings, kind_of(fault), key, team->ranks[member], 0);
    if (!story.finding)
        return;
    clues_find(&story.clues, fault, pace);
    set_figures(&story);
    if (story.clues.where.size)
        story.finding->where = xstrdup(buffer_string(&story.clues.where));
    if (story.clues.where.size && fault->shape == FAULT_STRAGGLER &&
        fault->cause == CAUSE_COMPUTE && !fault->is_on_devices && fault_phase(fault) == PHASE_NONE)
        story.finding->advice = line_advice;
    tell_claim(&story);
    add_evidence(&story);
    clues_free(&story.clues);
}
