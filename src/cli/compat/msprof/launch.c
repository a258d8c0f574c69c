#include "cli/compat/msprof/launch.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/cann.h"
#include "cli/compat/msprof/flag_table.h"
#include "ring/cann_options.h"
#include "trace/run.h"

#define BYTES_PER_MB 1000000
#define DEFAULT_USAGE_HZ 50
#define TEN_YEARS_S 315360000

/* No shell reads it, but quotes keep a word together. */
static void split_words(const struct msprof_flags *flags, const char *line, struct path_list *words)
{
    static const char blanks[] = " \t\r\n";
    struct buffer word = {0};
    while (*(line += strspn(line, blanks))) {
        char quote = '\0';
        for (word.size = 0; *line && (quote || !strchr(blanks, *line)); line++) {
            if (quote ? *line == quote : *line == '"' || *line == '\'')
                quote = (char)(quote ? '\0' : *line);
            else
                buffer_add(&word, line, 1);
        }
        if (quote)
            command_misused(flags->command, "--application: a %c is not closed", quote);
        path_list_add(words, xstrdup(buffer_string(&word)));
    }
    buffer_free(&word);
    if (!words->count)
        command_misused(flags->command, "--application names no program");
}

void launch_read_application(const struct msprof_flags *flags, struct path_list *words)
{
    if (flags_value(flags, "application"))
        split_words(flags, flags_value(flags, "application"), words);
    for (char **word = flags->application; *word; word++)
        path_list_add(words, xstrdup(*word));
    path_list_add(words, NULL);
}

/* For an interpreter, that of its script. */
static char *directory_of_application(char **words)
{
    const char *slash = strrchr(*words, '/');
    struct text name = text_of(slash ? slash + 1 : *words);
    if (text_starts_with(name, "python") || text_is_listed(name, "sh,bash"))
        do
            words++;
        while (*words && **words == '-');
    char *copy = xstrdup(*words && access(*words, F_OK) == 0 ? *words : ".");
    char *directory = xstrdup(dirname(copy));
    free(copy);
    return directory;
}

int launch_find_output(const struct msprof_flags *flags, char **application, char *output,
                       struct error *err)
{
    const char *given = flags_value(flags, "output"), *work = getenv("ASCEND_WORK_PATH");
    char *path = given                               ? xstrdup(given)
                 : work && *work                     ? xasprintf("%s/profiling_data", work)
                 : flags_value(flags, "application") ? directory_of_application(application)
                                                     : xstrdup(".");
    int result = settings_absolute_path(path, output, err);
    free(path);
    return result;
}

/* msprof takes up to 136 years, which our times cannot hold. */
static int64_t seconds_of(const struct msprof_flags *flags, const char *name)
{
    int64_t seconds = flags_number(flags, name, 0);
    return MIN(seconds, TEN_YEARS_S);
}

struct collection launch_describe(const struct msprof_flags *flags)
{
    struct collection collection = {"", EVERY_RANK, -1, -1};
    int64_t from_ns = clock_ns(CLOCK_REALTIME) + seconds_of(flags, "delay") * NS_PER_SECOND;
    if (flags_value(flags, "delay"))
        collection.from_ns = from_ns;
    if ((collection.follows_detail = flags_value(flags, "duration")))
        collection.to_ns = saturating_add(from_ns, seconds_of(flags, "duration") * NS_PER_SECOND);
    struct msprof_options *options = &collection.options;
    options->omissions =
        (flags_is(flags, "task-time", "off") ? WITHOUT_TASKS : 0) |
        (flags_is(flags, "task-time", "l0") && !flags_is(flags, "hccl", "on") ? WITHOUT_DETAILS
                                                                              : 0) |
        (flags_is(flags, "ascendcl", "off") ? WITHOUT_CALLS : 0) |
        (flags_is(flags, "runtime-api", "on") ? 0 : WITHOUT_RUNTIME_CALLS) |
        (flags_is(flags, "msproftx", "on") ? 0 : WITHOUT_MARKS);
    STRING_COPY(options->included_domains, flags_value(flags, "mstx-domain-include") ?: "");
    STRING_COPY(options->excluded_domains, flags_value(flags, "mstx-domain-exclude") ?: "");
    if (!flags_is(flags, "sys-devices", "all"))
        STRING_COPY(options->devices, flags_value(flags, "sys-devices") ?: "");
    if (flags_is(flags, "task-time", "l2") || flags_is(flags, "task-time", "l3"))
        flags_warn(flags, "task-time", "operators' attributes are not recorded, so it is l1");
    return collection;
}

static void set_environment(const struct msprof_flags *flags)
{
    char *copy = xstrdup(flags_value(flags, "environment") ?: ""), *rest = copy;
    for (char *entry; (entry = strsep(&rest, ";"));) {
        entry += strspn(entry, " ");
        char *equals = strchr(entry, '=');
        if (*entry && (!equals || equals == entry))
            command_misused(flags->command, "--environment: '%s' is not NAME=VALUE", entry);
        if (!equals)
            continue;
        *equals = '\0';
        setenv(entry, equals + 1, 1);
    }
    free(copy);
}

static void add_number(struct path_list *words, const char *option, int64_t number)
{
    path_list_add(words, xasprintf("--%s=%" PRId64, option, number));
}

static void add_level(const struct msprof_flags *flags, struct path_list *words)
{
    bool needs_detail = !flags_is(flags, "task-time", "off") ||
                        !flags_is(flags, "ascendcl", "off") || flags_is(flags, "runtime-api", "on");
    if (!needs_detail || flags_is(flags, "dynamic", "on"))
        return path_list_add(words, xstrdup("--level=step"));
    path_list_add(words, xstrdup("--level=kernel"));
    if (flags_value(flags, "delay"))
        add_number(words, "delay", seconds_of(flags, "delay"));
    if (flags_value(flags, "duration"))
        add_number(words, "duration", seconds_of(flags, "duration"));
}

static bool add_host_sources(const struct msprof_flags *flags, struct path_list *words)
{
    const char *sources = flags_value(flags, "host-sys") ?: "";
    const char *usage = flags_value(flags, "host-sys-usage") ?: "";
    size_t before = words->count;
    for (int source = 0; source < HOST_SOURCE_COUNT; source++) {
        struct text name = text_of(host_source_name(source));
        if (source == HOST_OSRT && flags->mode == MODE_SYSTEM && text_is_listed(name, sources))
            command_warn("--host-sys=osrt is not honoured: it needs an application to launch");
        else if (text_is_listed(name, sources) || text_is_listed(name, usage))
            path_list_add(words, xasprintf("--host-sys=%s", name.data));
    }
    if (text_is_listed(text_of("numa"), sources))
        command_warn("--host-sys=numa is not honoured: NUMA nodes have no counters here");
    bool has_any = words->count > before;
    if (*usage || flags_value(flags, "host-sys-usage-freq"))
        add_number(words, "host-sys-hz",
                   flags_number(flags, "host-sys-usage-freq", DEFAULT_USAGE_HZ));
    return has_any;
}

/* All device counters share one rate, which is the highest that is asked for. */
static bool add_device_sources(const struct msprof_flags *flags, struct path_list *words)
{
    static const struct {
        const char *name, *rate_name, *source;
        int64_t hz;
    } switches[] = {
        {"sys-hardware-mem", "sys-hardware-mem-freq", "mem", 50},
        {"sys-cpu-profiling", "sys-cpu-freq", "core", 50},
        {"sys-profiling", "sys-sampling-freq", "core", 10},
        {"sys-io-profiling", "sys-io-sampling-freq", "link", 100},
        {"sys-interconnection-profiling", "sys-interconnection-freq", "link", 50},
        {"dvpp-profiling", "dvpp-freq", "media", 50},
    };
    int64_t highest = 0;
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (!flags_is(flags, switches[i].name, "on"))
            continue;
        path_list_add(words, xasprintf("--device-sys=%s", switches[i].source));
        int64_t hz = flags_number(flags, switches[i].rate_name, switches[i].hz);
        highest = MAX(highest, hz);
    }
    if (highest)
        add_number(words, "device-sys-hz", highest);
    return highest;
}

static bool has_cann(void)
{
    struct installation installation;
    struct cann cann;
    struct error ignored;
    return installation_find(&installation, &ignored) == 0 &&
           cann_find(&cann, &installation, &ignored) == 0 && *cann.home;
}

/* CANN's profiler takes the kernels away from our tables, so only its own counters turn it on. */
static void add_cann_sources(const struct msprof_flags *flags, const char *run,
                             struct path_list *words)
{
    static const char *const companions[] = {"l2", "aicpu", "model-execution"};
    const char *metric =
        flags_is(flags, "ai-core", "off") ? NULL : flags_value(flags, "aic-metrics");
    bool is_offered = metric && !strchr(metric, ':') &&
                      !text_is_listed(text_of(metric), "PipelineExecuteUtilization,MemoryAccess");
    bool is_wanted = is_offered || flags_is(flags, "l2", "on"), is_on = is_wanted && has_cann();
    const char *why =
        is_wanted ? "CANN was not found" : "CANN's profiler runs only for --aic-metrics or --l2";
    if (is_on && is_offered)
        path_list_add(words, xasprintf("--aic-metrics=%s", metric));
    else
        flags_warn(flags, "aic-metrics",
                   is_offered ? why
                   : metric   ? "only CANN's own msprof has these metrics"
                              : "--ai-core is off");
    if (is_on && !is_offered && flags_is(flags, "ai-core", "on"))
        path_list_add(words, xstrdup("--cann-profile=aic-metrics"));
    if (!is_on)
        flags_warn(flags, "ai-core", why);
    for (size_t i = 0; i < COUNT_OF(companions); i++) {
        if (!is_on)
            flags_warn(flags, companions[i], why);
        else if (flags_is(flags, companions[i], "on"))
            path_list_add(words, xasprintf("--cann-profile=%s", companions[i]));
    }
    if (flags_is(flags, "aic-mode", "sample-based"))
        flags_warn(flags, "aic-mode", "AI Core counters are taken for each task");
    if (is_on)
        command_warn("for --aic-metrics and --l2, CANN's profiler records the kernels in place of "
                     "steptrace: export them with CANN's msprof from %s/" CANN_FOLDER,
                     run);
}

void launch_make_words(const struct msprof_flags *flags, const char *run, char **application,
                       struct path_list *words)
{
    set_environment(flags);
    path_list_add(words, xasprintf("--output=%s", run));
    bool of_host = add_host_sources(flags, words), of_device = add_device_sources(flags, words);
    if (flags->mode == MODE_APPLICATION) {
        add_level(flags, words);
        add_cann_sources(flags, run, words);
        if (flags_value(flags, "storage-limit")) {
            int64_t megabytes = strtoll(flags_value(flags, "storage-limit"), NULL, 10);
            add_number(words, "storage-limit", MIN(megabytes * BYTES_PER_MB, NUMBER_MAX));
        }
    } else {
        add_number(words, "duration", flags_number(flags, "sys-period", 0));
        if (flags_value(flags, "host-sys-pid"))
            add_number(words, "pid", flags_number(flags, "host-sys-pid", 0));
        if (!of_device && flags_value(flags, "sys-devices"))
            path_list_add(words, xstrdup("--device-sys=core"));
        else if (!of_device && !of_host)
            command_misused(flags->command, "nothing is left to collect");
        /* With no accelerator, the CPU is the device. */
        if (!of_host)
            path_list_add(words, xstrdup("--host-sys=cpu,mem"));
    }
    path_list_add(words, xstrdup("--"));
    for (; *application; application++)
        path_list_add(words, xstrdup(*application));
    path_list_add(words, NULL);
}

void launch_warn_of_absent_devices(const struct msprof_flags *flags, const char *run)
{
    struct error ignored;
    struct source *source = run_open(run, (struct attempt_choice){0}, &ignored);
    if (!source)
        return;
    bool has_counters = false, has_npu = false;
    for (size_t i = 0; i < source->process_count; i++) {
        has_counters |= source->processes[i].has_device_counters;
        has_npu |= text_starts_with(text_of(source->processes[i].device), "npu");
    }
    if (flags->mode == MODE_SYSTEM) {
        struct msprof_survey survey;
        msprof_survey_make(&survey, source, &SELECT_EVERYTHING, NULL);
        has_counters = survey.device_count && !survey_is_of_cpu(&survey);
        msprof_survey_free(&survey);
    }
    source_close(source);
    for (const struct msprof_flag *flag = msprof_flag_table; flag->name && !has_counters; flag++)
        if (flag->state == FLAG_NEEDS_DEVICE)
            flags_warn(flags, flag->name, "no accelerator's counters were read");
    if (!has_npu)
        flags_warn(flags, "runtime-api", "the job used no NPU");
}
