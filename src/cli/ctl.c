#include "cli/ctl.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/ctl_output.h"
#include "ring/settings.h"

#define DEFAULT_TIMEOUT_NS (10 * NS_PER_SECOND)
#define LOCAL_DELIVERY_NS (100 * NS_PER_MS)
/* Ranks that are further apart in time do not step together. */
#define FURTHEST_APART_NS (2 * NS_PER_SECOND)

#define SOURCE_NAMES "auto, memory, gc, functions, osrt, sampling, counters, device-counters"

static const struct action actions[ORDER_KIND_COUNT + 1] = {
    [ORDER_STATUS] = {"status", "", "change nothing (default)"},
    [ORDER_START] = {"start", "", "start detail"},
    [ORDER_STOP] = {"stop", "", "stop it"},
    [ORDER_ON] = {"on", "SOURCE...", "turn on any of " SOURCE_NAMES, SOURCE_NAMES},
    [ORDER_OFF] = {"off", "SOURCE...", "turn them off", SOURCE_NAMES},
};

static enum order_kind parse_action(const struct command *command, const char *word)
{
    for (int kind = 0; kind < ORDER_KIND_COUNT; kind++)
        if (!word || strcmp(word, actions[kind].name) == 0)
            return kind;
    command_misused(command, "unknown action '%s': use status, start, stop, on or off", word);
}

static uint32_t parse_sources(const struct command *command, char **words)
{
    uint32_t sources = 0;
    for (; *words; words++) {
        for (const char *name; (name = strsep(words, ","));) {
            int source = 0;
            while (source < SOURCE_COUNT && strcmp(name, control_source_name(source)) != 0)
                source++;
            if (source == SOURCE_COUNT)
                command_misused(command, "'%s' cannot be switched: use " SOURCE_NAMES, name);
            sources |= 1U << source;
        }
    }
    if (!sources)
        command_misused(command, "no source given: use " SOURCE_NAMES);
    return sources;
}

static int64_t parse_seconds(const struct command *command, const char *name, const char *value)
{
    int64_t ns = value ? settings_parse_decimal(text_of(value), NS_PER_SECOND) : 0;
    if (value && ns <= 0)
        command_misused(command, "--%s: '%s' is not a number of seconds above 0", name, value);
    return ns;
}

static int64_t parse_count(const struct command *command, const char *name, const char *value,
                           int64_t limit)
{
    int64_t count = value ? number_parse(value) : 0;
    if (value && (count < 1 || count > limit))
        command_misused(command, "--%s: '%s' is not a number from 1 to %s", name, value,
                        count_label(limit).text);
    return count;
}

struct ctl ctl_for(const char *run, struct order order)
{
    return (struct ctl){{run, .selection = SELECT_EVERYTHING, .from_ns = -1, .to_ns = -1},
                        order,
                        DEFAULT_TIMEOUT_NS};
}

static void parse(struct ctl *ctl, const struct command *command, char **words)
{
    const char *steps = NULL, *duration = NULL, *level = NULL, *hz = NULL, *ranks = NULL,
               *timeout = NULL, *as_json = NULL;
    const struct option options[] = {
        {"steps", 0, "N", "start: for so many steps (default: until stopped)", &steps},
        {"duration", 0, "SECONDS", "start, on: for so long", &duration},
        {"level", 0, "LEVEL", "start: op (default) or kernel", &level, .choices = "op,kernel"},
        {"sample-hz", 0, "N", "on sampling: the rate (default: as before, or 100)", &hz},
        {"rank", 0, "LIST", "only these ranks, such as 0,4-7", &ranks},
        {"timeout", 0, "SECONDS", "wait this long for the nodes' answers (default 10)", &timeout},
        {"json", 0, NULL, "print one JSON object", &as_json},
        {0},
    };
    command_parse(command, words, options, NULL);
    if (!words[0])
        command_misused(command, "no run given: name the directory that 'steptrace run' writes");
    *ctl = ctl_for(words[0], (struct order){ORDER_MAGIC});
    ctl->as_json = as_json;
    struct order *order = &ctl->order;
    order->kind = parse_action(command, words[1]);
    if (order->kind == ORDER_ON || order->kind == ORDER_OFF)
        order->sources = parse_sources(command, words + 2);
    else if (words[1] && words[2])
        command_misused(command, "%s takes no '%s'", words[1], words[2]);
    if ((steps || level) && order->kind != ORDER_START)
        command_misused(command, "--steps and --level go with start");
    if (duration && order->kind != ORDER_START && order->kind != ORDER_ON)
        command_misused(command, "--duration goes with start and on");
    if (steps && duration)
        command_misused(command, "give --steps or --duration, not both");
    if (hz && !(order->kind == ORDER_ON && order->sources & 1U << SOURCE_SAMPLING))
        command_misused(command, "--sample-hz goes with 'on sampling'");
    if (level && level_parse(level) < LEVEL_OP)
        command_misused(command, "--level: '%s' is neither op nor kernel", level);
    order->level = level ? (uint32_t)level_parse(level) : LEVEL_OP;
    order->steps = parse_count(command, "steps", steps, MAX_ORDER_STEPS);
    order->ns = parse_seconds(command, "duration", duration);
    order->sample_hz = (uint32_t)parse_count(command, "sample-hz", hz, MAX_SAMPLE_HZ);
    ctl->timeout_ns = timeout ? parse_seconds(command, "timeout", timeout) : DEFAULT_TIMEOUT_NS;
    struct error err;
    if (ranks && number_list_parse(&ctl->reading.selection.ranks, ranks, &err) < 0)
        command_misused(command, "--rank: %s", err.message);
}

/* The collector checks for itself. This is to say why it would not answer. */
static int check_owner(const char *run, const struct process *process, struct error *err)
{
    char *node = xasprintf("%s/%s", run, process->host);
    struct stat status;
    bool is_anothers = stat(node, &status) == 0 && status.st_uid != geteuid();
    free(node);
    if (is_anothers)
        return error_set(err, "only the run's owner (user %u) can give it commands", status.st_uid);
    return 0;
}

/* Those that serve a rank count no steps, so a window is not for them. */
static int find_addressees(struct ctl *ctl, struct error *err)
{
    const struct source *source = ctl->reading.source;
    bool ranks_only = ctl->order.kind == ORDER_STATUS || ctl->order.kind == ORDER_START;
    ctl->addressees = xcalloc(source->process_count, sizeof *ctl->addressees);
    struct utsname node;
    uname(&node);
    ctl->is_all_local = true;
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->ended || process->role == ROLE_LAUNCHER ||
            !selection_has_rank(&ctl->reading.selection, process->rank) ||
            (ranks_only && process->role != ROLE_RANK))
            continue;
        ctl->addressees[ctl->count++].process = process;
        ctl->ranks += process->role == ROLE_RANK;
        ctl->is_all_local &= strcmp(process->host, node.nodename) == 0;
    }
    if (ctl->ranks)
        return check_owner(ctl->reading.path, ctl->addressees[0].process, err);
    return error_set(err, "%s",
                     source_attempt(source)->ended        ? "the job has ended"
                     : ctl->reading.selection.ranks.count ? "those ranks have ended"
                                                          : "no rank is recording yet");
}

static int exchange(struct ctl *ctl, const struct order *order, struct error *err)
{
    return ctl_exchange(ctl->reading.path, order, ctl->addressees, ctl->count, ctl->timeout_ns,
                        err);
}

/* A step that every rank will hear of in time, or 0 if they do not step together. */
static int64_t common_first_step(const struct ctl *ctl)
{
    int64_t lowest = INT64_MAX, highest = 0, step_ns = INT64_MAX;
    for (const struct addressee *to = ctl->addressees; to < ctl->addressees + ctl->count; to++) {
        if (to->delivery != ANSWERED || !to->answer.has_steps || to->answer.last_step_ns <= 0)
            return 0;
        lowest = MIN(lowest, to->answer.step);
        highest = MAX(highest, to->answer.step);
        step_ns = MIN(step_ns, to->answer.last_step_ns);
    }
    if (highest - lowest > 1 + FURTHEST_APART_NS / step_ns)
        return 0;
    int64_t delivery_ns = ctl->is_all_local ? LOCAL_DELIVERY_NS : 3 * ORDERS_INTERVAL_NS;
    return highest + 2 + delivery_ns / step_ns;
}

static void note_ranks(struct source *source, struct number_set *ranks, const char *before,
                       const char *after)
{
    if (ranks->count) {
        struct buffer list = {0};
        number_set_describe(ranks, "rank", &list);
        notes_add(&source->notes, "%s %s%s.", before, buffer_string(&list), after);
        buffer_free(&list);
    }
    number_set_free(ranks);
}

/* False if a source cannot be switched on any rank. */
static bool note_absent_sources(const struct ctl *ctl)
{
    static const char *const reasons[SOURCE_COUNT] = {
        [SOURCE_AUTO] = ": that needs level auto, and a budget above 0",
        [SOURCE_GC] = ": no Python is traced there",
        [SOURCE_FUNCTIONS] = ": they are chosen at launch, with --python-function",
        [SOURCE_OSRT] = ": its library is loaded at launch, with --host-sys osrt",
    };
    bool is_done = true;
    for (int source = 0; source < SOURCE_COUNT; source++) {
        struct number_set ranks = {0};
        for (const struct addressee *to = ctl->addressees; to < ctl->addressees + ctl->count; to++)
            if (ctl->order.sources >> source & 1 && to->process->role == ROLE_RANK &&
                to->delivery == ANSWERED && to->answer.sources[source] == SOURCE_IS_ABSENT)
                number_set_add(&ranks, to->process->rank);
        is_done &= number_set_size(&ranks) < (int64_t)ctl->ranks;
        char *words = xasprintf("'%s' cannot be switched for", control_source_name(source));
        note_ranks(ctl->reading.source, &ranks, words, reasons[source] ?: "");
        free(words);
    }
    return is_done;
}

bool ctl_note_outcome(const struct ctl *ctl)
{
    struct source *source = ctl->reading.source;
    notes_free(&source->notes);
    source->notes = (struct notes){0};
    struct number_set silent = {0}, unsure = {0}, blind = {0};
    for (const struct addressee *to = ctl->addressees; to < ctl->addressees + ctl->count; to++) {
        if (to->process->role != ROLE_RANK)
            continue;
        if (to->delivery != ANSWERED)
            number_set_add(to->delivery == TAKEN ? &unsure : &silent, to->process->rank);
        else if (ctl->order.kind == ORDER_START && !to->answer.can_detail)
            number_set_add(&blind, to->process->rank);
    }
    bool is_done = !silent.count && !unsure.count;
    note_ranks(source, &silent, "No collector answered for",
               ", so nothing was changed there. The job may have been killed, or its node may not "
               "see this directory");
    note_ranks(source, &unsure, "The command was taken for", ", but no answer came");
    note_ranks(source, &blind, "Nothing that records operators is loaded on",
               ", so detail adds nothing there for now");
    return note_absent_sources(ctl) && is_done;
}

static int give_order(struct ctl *ctl, struct error *err)
{
    if (find_addressees(ctl, err) < 0)
        return -1;
    if (ctl->order.steps && ctl->ranks > 1) {
        if (exchange(ctl, &(struct order){ORDER_MAGIC, ORDER_STATUS}, err) < 0)
            return -1;
        ctl->order.first_step = common_first_step(ctl);
    }
    return exchange(ctl, &ctl->order, err);
}

int ctl_give_order(struct ctl *ctl, struct error *err)
{
    if (reading_open(&ctl->reading, err) < 0)
        return -1;
    if (give_order(ctl, err) == 0)
        return 0;
    ctl_close(ctl);
    return -1;
}

void ctl_close(struct ctl *ctl)
{
    free(ctl->addressees);
    source_close(ctl->reading.source);
}

static int show_outcome(const struct ctl *ctl)
{
    struct source *source = ctl->reading.source;
    bool is_done = ctl_note_outcome(ctl);
    struct buffer out = {0};
    if (ctl->as_json)
        ctl_as_json(source, ctl->addressees, ctl->count, &out);
    else
        ctl_as_text(ctl->addressees, ctl->count, &out);
    int status = command_print(&out);
    if (!ctl->as_json)
        reading_warn_of_notes(source);
    return is_done ? status : EXIT_FAILED;
}

static int control(const struct command *command, char **words)
{
    struct ctl ctl;
    struct error err;
    parse(&ctl, command, words);
    if (ctl_give_order(&ctl, &err) < 0)
        return command_fail(&err);
    int status = show_outcome(&ctl);
    ctl_close(&ctl);
    return status;
}

const struct command ctl_command = {
    "ctl",
    "RUN [ACTION] [OPTION...]",
    "Switch detail and sources in a running job",
    "steptrace ctl out status\n"
    "# Record the operators of five steps on rank 0\n"
    "steptrace ctl out start --steps 5 --rank 0\n"
    "steptrace ctl out stop\n"
    "steptrace ctl out on sampling --sample-hz 500 --duration 30\n"
    "steptrace ctl out off memory gc",
    control,
    .actions = actions,
    .details = "Detail is every operator, or also every kernel. It works from any node that sees "
               "the run directory, and each action prints the state of each rank.",
};
