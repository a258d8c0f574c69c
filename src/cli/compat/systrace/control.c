#include "cli/compat/systrace/control.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/compat/systrace/jobs.h"
#include "cli/ctl.h"
#include "ring/settings.h"

#define LEVELS 4
#define ALL_LEVELS (-1)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define INTERVALS_FILE ".systrace-intervals"
#define BIT(source) (1U << SOURCE_##source)

/* One without sources is the collectives, which are always recorded. */
struct plugin {
    const char *name;
    uint32_t sources, extras; /* the second are switched where a job has them */
    const char *why_not;
};

static const struct plugin levels[LEVELS] = {
    {"L0", 0, BIT(GC) | BIT(FUNCTIONS)},
    {"L1"},
    {"L2", BIT(MEMORY), BIT(OSRT)},
    {"L3", BIT(COUNTERS)},
};

static const struct plugin plugins[] = {
    {"MSPTI"},
    {"HBM", BIT(MEMORY)},
    {"IO", BIT(OSRT)},
    {"GIL", BIT(OSRT)},
    {"Mutex", BIT(OSRT)},
    {"CPU", BIT(COUNTERS)},
    {"Memory", BIT(COUNTERS)},
    {"CacheMiss", .why_not = "steptrace reads no hardware counters of the CPU; use perf stat"},
    {"Ftrace", .why_not = "steptrace does not trace the kernel; use trace-cmd"},
    {"Trace", .why_not = "steptrace does not trace the kernel; use trace-cmd"},
};

struct request {
    enum { SET, INTERVAL, PRINT, PLUGIN } action;
    const struct plugin *plugin;
    int level;
    bool on, wants_kernels;
    int64_t ns;
};

static int parse_level(const struct command *command, const char *word, int lowest)
{
    for (int level = lowest; level < LEVELS; level++)
        if (strcmp(word, levels[level].name) == 0)
            return level;
    command_misused(command, "unknown level '%s': use %sL1, L2 or L3", word, lowest ? "" : "L0, ");
}

static void parse_assignment(struct request *request, const struct command *command, char **words)
{
    bool sets = request->action == SET;
    char *value = words[1] && !words[2] ? strchr(words[1], '=') : NULL;
    if (!value)
        command_misused(command, "use '%s'",
                        sets ? "set LEVEL=true|false" : "interval LEVEL=MINUTES");
    *value++ = '\0';
    request->level = parse_level(command, words[1], !sets);
    request->plugin = &levels[request->level];
    request->on = strcmp(value, "true") == 0;
    if (sets && !request->on && strcmp(value, "false") != 0)
        command_misused(command, "%s: '%s' is neither true nor false", words[1], value);
    /* In thousandths first, so that no number of minutes can overflow. */
    int64_t thousandths = sets ? 1 : settings_parse_decimal(text_of(value), 1000);
    if (thousandths <= 0 || thousandths > INT32_MAX)
        command_misused(command, "%s: '%s' is not a number of minutes above 0", words[1], value);
    request->ns = sets ? 0 : thousandths * (NS_PER_MINUTE / 1000);
}

static void parse_events(struct request *request, const struct command *command, char *list)
{
    for (const char *event; (event = strsep(&list, ","));) {
        bool is_detail = strcmp(event, "kernel") == 0 || strcmp(event, "api") == 0;
        if (!is_detail && strcmp(event, "marker") != 0)
            command_misused(command, "unknown event '%s': use marker, kernel or api", event);
        request->wants_kernels |= is_detail;
    }
}

static void parse_plugin(struct request *request, const struct command *command, char **words)
{
    for (size_t i = 0; words[1] && i < COUNT_OF(plugins); i++)
        if (strcasecmp(words[1], plugins[i].name) == 0)
            request->plugin = &plugins[i];
    if (!request->plugin)
        command_misused(command, "%s needs one of MSPTI, HBM, IO, CPU, Memory, GIL or Mutex%s%s%s",
                        words[0], words[1] ? ", not '" : "", words[1] ?: "", words[1] ? "'" : "");
    for (char **word = words + 2; *word && !request->plugin->why_not; word++) {
        char *value = strchr(*word, '=');
        if (!value)
            command_misused(command, "'%s' is not of the form key=value", *word);
        *value++ = '\0';
        if (strcmp(*word, "duration") == 0) {
            request->ns = settings_parse_decimal(text_of(value), NS_PER_SECOND);
            if (!time_is_plausible(request->ns))
                command_misused(command, "duration: '%s' is not a number of seconds", value);
        } else if (strcmp(*word, "event") == 0 && !request->plugin->sources) {
            parse_events(request, command, value);
        } else {
            command_warn("%s= is not honoured%s", *word,
                         strcmp(*word, "pid") == 0 ? ": every traced process is switched" : "");
        }
    }
}

static struct request parse(const struct command *command, char **words)
{
    struct request request = {PLUGIN, .level = ALL_LEVELS, .on = strcmp(*words, "enable") == 0};
    if (request.on || strcmp(*words, "disable") == 0) {
        parse_plugin(&request, command, words);
    } else if (strcmp(*words, "set") == 0 || strcmp(*words, "interval") == 0) {
        request.action = **words == 's' ? SET : INTERVAL;
        parse_assignment(&request, command, words);
    } else if (strcmp(*words, "print") == 0) {
        request.action = PRINT;
        if (words[1] && strcmp(words[1], "all") != 0)
            request.level = parse_level(command, words[1], 0);
    } else {
        command_misused(command, "unknown action '%s': to trace a job, put 'run' before it",
                        *words);
    }
    return request;
}

/* They are kept with the run, as sysTrace keeps them with its job. */
struct intervals {
    int64_t ns[LEVELS];
};

static struct intervals read_intervals(int run)
{
    struct intervals kept, usual = {{0, 5 * NS_PER_MINUTE, 5 * NS_PER_MINUTE, 2 * NS_PER_MINUTE}};
    bool is_sound = orders_read(run, INTERVALS_FILE, &kept, sizeof kept);
    for (int level = 0; is_sound && level < LEVELS; level++)
        is_sound = time_is_plausible(kept.ns[level]);
    return is_sound ? kept : usual;
}

static struct order order_for(const struct request *request, const struct intervals *intervals)
{
    struct order order = {ORDER_MAGIC, ORDER_STATUS};
    if (request->action == PRINT || request->action == INTERVAL)
        return order;
    order.sources = request->plugin->sources | request->plugin->extras;
    if (order.sources)
        order.kind = request->on ? ORDER_ON : ORDER_OFF;
    else if (request->action == PLUGIN && (request->wants_kernels || !request->on))
        order.kind = request->on ? ORDER_START : ORDER_STOP;
    order.level = LEVEL_KERNEL;
    if (request->on)
        order.ns = request->action == SET ? intervals->ns[request->level] : request->ns;
    return order;
}

static bool is_on(const struct ctl *ctl, const struct plugin *level)
{
    uint32_t sources = level->sources ?: level->extras;
    for (const struct addressee *to = ctl->addressees; to < ctl->addressees + ctl->count; to++)
        for (int source = 0; to->delivery == ANSWERED && source < SOURCE_COUNT; source++)
            if (sources >> source & 1 && to->answer.sources[source] == SOURCE_IS_OFF)
                return false;
    return true;
}

static void print_settings(const struct ctl *ctl, int chosen, const struct intervals *intervals,
                           struct buffer *out)
{
    const char *indent = chosen == ALL_LEVELS ? "  " : "";
    buffer_add_string(out, chosen == ALL_LEVELS ? "Current settings:\n" : "");
    for (int level = 0; level < LEVELS; level++)
        if (chosen == ALL_LEVELS || chosen == level)
            buffer_printf(out, "%sL%d: %s\n", indent, level,
                          is_on(ctl, &levels[level]) ? "true" : "false");
    for (int level = 1; level < LEVELS; level++)
        if (chosen == ALL_LEVELS || chosen == level)
            buffer_printf(out, "%sL%d_interval: %g\n", indent, level,
                          (double)intervals->ns[level] / (double)NS_PER_MINUTE);
}

static void print_answers(const struct ctl *ctl, bool is_done, struct buffer *out)
{
    for (const struct addressee *to = ctl->addressees; to < ctl->addressees + ctl->count; to++)
        if (to->process->role == ROLE_RANK && to->delivery == ANSWERED)
            buffer_printf(out, "[ACK] %s, rank %" PRId64 ": %s\n", ctl->reading.path,
                          to->process->rank, is_done ? "SUCCESS" : "FAILED");
}

/* 1 if it was carried out, 0 if not and the notes say why, and -1 with an error. */
static int control_run(const struct request *request, const char *path, int run, struct buffer *out,
                       struct error *err)
{
    struct intervals intervals = read_intervals(run);
    struct ctl ctl = ctl_for(path, order_for(request, &intervals));
    if (ctl_give_order(&ctl, err) < 0)
        return -1;
    if (request->plugin)
        ctl.order.sources &= request->plugin->sources;
    int result = ctl_note_outcome(&ctl);
    reading_warn_of_notes(ctl.reading.source);
    if (request->action == INTERVAL) {
        intervals.ns[request->level] = request->ns;
        if (orders_write(run, INTERVALS_FILE, &intervals, sizeof intervals) < 0)
            result = error_from_errno(err, "cannot keep the interval");
    }
    if (request->action == PLUGIN)
        print_answers(&ctl, result > 0, out);
    else if (request->action == PRINT && result > 0)
        print_settings(&ctl, request->level, &intervals, out);
    else if (result > 0)
        buffer_add_string(out, "OK\n");
    ctl_close(&ctl);
    return result;
}

static int find_runs(struct table *runs, struct error *err)
{
    const char *root = getenv(VARIABLE_SYSTRACE_DUMP_PATH);
    char below[PATH_MAX];
    bool is_narrowed = root && *root;
    if (is_narrowed && settings_absolute_path(root, below, err) < 0)
        return -1;
    jobs_find(runs, is_narrowed ? below : NULL);
    if (runs->count)
        return 0;
    return error_set(err, "no traced job of this user is running on this node%s%s",
                     is_narrowed ? " with its run in " VARIABLE_SYSTRACE_DUMP_PATH ", " : "",
                     is_narrowed ? below : "");
}

static void warn_of_what_stays(const struct request *request)
{
    if (request->on || !request->plugin || request->action == INTERVAL)
        return;
    if (request->plugin == &levels[0])
        command_warn("L0: steps and phases cannot be switched off, only GC and chosen functions");
    else if (!request->plugin->sources)
        command_warn("%s: collectives cannot be switched off", request->plugin->name);
}

int systrace_control(const struct command *command, char **words, const char *named_run)
{
    struct request request = parse(command, words);
    struct table runs = {0};
    struct error err;
    if (request.plugin && request.plugin->why_not) {
        error_set(&err, "%s is not honoured: %s", request.plugin->name, request.plugin->why_not);
        return command_fail(&err);
    }
    if (named_run)
        table_add(&runs, (struct text){named_run, strlen(named_run) + 1});
    else if (find_runs(&runs, &err) < 0)
        return command_fail(&err);
    warn_of_what_stays(&request);
    int status = EXIT_DONE;
    struct buffer out = {0};
    for (uint32_t i = 0; i < runs.count; i++) {
        const char *path = table_text(&runs, i).data;
        if (runs.count > 1 && request.action != PLUGIN)
            buffer_printf(&out, "%s:\n", path);
        int run = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        int result = run < 0 ? error_from_errno(&err, "cannot open it")
                             : control_run(&request, path, run, &out, &err);
        if (result < 0)
            command_warn("%s: %s", path, err.message);
        status = result > 0 ? status : EXIT_FAILED;
        if (run >= 0)
            close(run);
    }
    table_free(&runs);
    return command_print(&out) ?: status;
}
