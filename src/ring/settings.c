#include "ring/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "ring/launchers.h"
#include "ring/storage_limit.h"

#define DEFAULT_BUDGET_PPM 5000
#define DEFAULT_DEVICE_HZ 2
#define PPM_PER_PERCENT 10000

const char *settings_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool settings_want_a_lookout(void)
{
    return settings_variable(VARIABLE_ON_FINDING) || settings_variable(VARIABLE_METRICS) ||
           settings_variable(VARIABLE_METRICS_FILE);
}

int settings_absolute_path(const char *path, char absolute[PATH_MAX], struct error *err)
{
    char base[PATH_MAX] = "";
    const char *home = settings_variable("HOME");
    if (home && *home == '/' && path[0] == '~' && (!path[1] || path[1] == '/')) {
        STRING_COPY(base, home);
        path++;
    } else if (*path != '/' && !getcwd(base, sizeof base)) {
        return error_from_errno(err, "cannot find the current directory");
    }
    size_t size = 0;
    const char *halves[] = {base, path};
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        for (const char *part = halves[i]; *(part += strspn(part, "/"));) {
            struct text name = {part, strcspn(part, "/")};
            part += name.size;
            if (text_equal(name, text_of(".")))
                continue;
            if (size + name.size + 2 > PATH_MAX) {
                *absolute = '\0';
                return error_set(err, "the directory's name is too long");
            }
            absolute[size++] = '/';
            memcpy(absolute + size, name.data, name.size);
            size += name.size;
        }
    }
    if (!size)
        absolute[size++] = '/';
    absolute[size] = '\0';
    return 0;
}

static int read_output(struct settings *settings, struct error *err)
{
    const char *named =
        settings_variable(VARIABLE_OUTPUT) ?: settings_variable(VARIABLE_SYSTRACE_DUMP_PATH);
    if (named)
        return settings_absolute_path(named, settings->output, err);
    char name[sizeof settings->job + 16];
    int64_t now = clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
    if (*settings->job)
        snprintf(name, sizeof name, "steptrace-%s", settings->job);
    else
        snprintf(name, sizeof name, "steptrace-%s", utc_label(now).text);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';
    return settings_absolute_path(name, settings->output, err);
}

int64_t settings_parse_decimal(struct text text, int64_t unit)
{
    int64_t sum = 0, place = 0, digits = 0;
    bool in_fraction = false;
    for (const char *at = text.data; at < text.data + text.size; at++) {
        if (*at == '.' && !in_fraction) {
            in_fraction = true;
            place = unit;
            continue;
        }
        if (*at < '0' || *at > '9' || (!in_fraction && sum > INT64_MAX / 100))
            return -1;
        place /= 10;
        sum = in_fraction ? sum + (*at - '0') * place : sum * 10 + (*at - '0') * unit;
        digits++;
    }
    return digits ? sum : -1;
}

static int read_duration(const char *name, const char *what, int64_t unit_ns, int64_t *ns,
                         struct error *err)
{
    const char *value = settings_variable(name);
    int64_t parsed = value ? settings_parse_decimal(text_of(value), unit_ns) : *ns;
    if (parsed < 0)
        return error_set(err, "bad %s: '%s' is not a number of %s", what, value,
                         unit_ns == NS_PER_MS ? "milliseconds" : "seconds");
    *ns = parsed;
    return 0;
}

static int read_window(struct settings *settings, struct error *err)
{
    const char *steps = settings_variable(VARIABLE_STEPS),
               *duration = settings_variable(VARIABLE_DURATION);
    struct error cause;
    if (steps && number_list_parse(&settings->steps, steps, &cause) < 0)
        return error_set(err, "bad steps: %s", cause.message);
    if (read_duration(VARIABLE_DELAY, "delay", NS_PER_SECOND, &settings->delay_ns, err) < 0 ||
        read_duration(VARIABLE_DURATION, "duration", NS_PER_SECOND, &settings->duration_ns, err) <
            0)
        return -1;
    if (duration && !settings->duration_ns)
        return error_set(err, "bad duration: '%s' is not a number of seconds above 0", duration);
    settings->is_timed = duration || settings_variable(VARIABLE_DELAY);
    if (settings->level == LEVEL_STEP && (steps || settings->is_timed))
        return error_set(err, "%s say when operators are on, and level step has none",
                         steps ? "chosen steps" : "a delay and a duration");
    return 0;
}

static int read_detail(struct settings *settings, struct error *err)
{
    const char *level = settings_variable(VARIABLE_LEVEL);
    settings->level = LEVEL_AUTO;
    if (level && level_parse(level) < 0)
        return error_set(err, "unknown level '%s': use step, auto, op or kernel", level);
    if (level)
        settings->level = (enum level)level_parse(level);
    if (read_window(settings, err) < 0) {
        settings->steps.count = 0;
        settings->is_timed = false;
        settings->delay_ns = settings->duration_ns = 0;
        settings->level = MIN(settings->level, LEVEL_AUTO);
        return -1;
    }
    if (!level && (settings->steps.count || settings->is_timed))
        settings->level = LEVEL_KERNEL;
    return 0;
}

static int read_budget(uint32_t *ppm, struct error *err)
{
    const char *value = settings_variable(VARIABLE_BUDGET);
    *ppm = DEFAULT_BUDGET_PPM;
    if (!value)
        return 0;
    struct text number = text_of(value);
    number.size -= value[number.size - 1] == '%';
    int64_t parsed = settings_parse_decimal(number, PPM_PER_PERCENT);
    if (parsed < 0 || parsed > 100L * PPM_PER_PERCENT)
        return error_set(err, "bad budget: '%s' is not a percentage from 0 to 100", value);
    *ppm = (uint32_t)parsed;
    return 0;
}

/* A launch is named after its time, so that all of its processes count a delay from there. */
static void read_launch(struct settings *settings)
{
    settings->read_ns = clock_ns(CLOCK_REALTIME);
    if (settings_variable(VARIABLE_LAUNCH))
        STRING_COPY(settings->launch, settings_variable(VARIABLE_LAUNCH));
    else
        snprintf(settings->launch, sizeof settings->launch, "%" PRIx64 "-%x",
                 (uint64_t)settings->read_ns, (unsigned)getpid());
    uint64_t named_ns = strtoull(settings->launch, NULL, 16);
    bool is_a_time = strspn(settings->launch, "0123456789abcdef") == 16 &&
                     named_ns < (uint64_t)settings->read_ns;
    settings->launched_ns = is_a_time ? (int64_t)named_ns : settings->read_ns;
}

static int read_first_step(struct settings *settings, struct error *err)
{
    const char *first = settings_variable(VARIABLE_FIRST_STEP);
    settings->first_step = first ? number_parse(first) : 1;
    if (settings->first_step >= 0)
        return 0;
    settings->first_step = 1;
    return error_set(err, "bad first step: '%s' is not a whole number", first);
}

static int read_switch(const char *name, bool *on, struct error *err)
{
    const char *value = settings_variable(name);
    *on = value && strcmp(value, "1") == 0;
    if (!value || *on || strcmp(value, "0") == 0)
        return 0;
    return error_set(err, "bad %s: '%s' is neither 0 nor 1", name, value);
}

static int read_rate(const char *name, const char *what, uint32_t limit, uint32_t *hz,
                     struct error *err)
{
    const char *value = settings_variable(name);
    int64_t number = value ? number_parse(value) : *hz;
    if (number < 0 || number > limit)
        return error_set(err, "bad %s: '%s' is not a whole number up to %u", what, value, limit);
    *hz = (uint32_t)number;
    return 0;
}

static int read_host_sources(uint32_t *sources, struct error *err)
{
    for (const char *at = settings_variable(VARIABLE_HOST_SYS); at && *at; at += *at == ',') {
        struct text name = {at, strcspn(at, ",")};
        int source = 0;
        while (source < HOST_SOURCE_COUNT && !text_equal(name, text_of(host_source_name(source))))
            source++;
        if (source == HOST_SOURCE_COUNT)
            return error_set(err, "unknown host source '%.*s': use cpu, mem, disk, network or osrt",
                             (int)name.size, name.data);
        *sources |= 1U << source;
        at += name.size;
    }
    return 0;
}

static int read_device_sys(struct host_options *host, struct error *err)
{
    host->device_hz = DEFAULT_DEVICE_HZ;
    int result = read_rate(VARIABLE_DEVICE_SYS_HZ, "device counter rate", MAX_COUNTER_HZ,
                           &host->device_hz, err);
    if (!host->device_hz) {
        host->device_hz = DEFAULT_DEVICE_HZ;
        result = error_set(err, "bad device counter rate: it must be at least 1");
    }
    for (const char *at = settings_variable(VARIABLE_DEVICE_SYS); at && *at; at += *at == ',') {
        struct text name = {at, strcspn(at, ",")};
        uint32_t named = 0;
        for (int source = 0; source < DEVICE_SOURCE_COUNT; source++)
            if (text_equal(name, text_of(device_source_name(source))) ||
                text_equal(name, text_of("all")))
                named |= 1U << source;
        if (!named)
            return error_set(err, "unknown device source '%.*s': use core, mem, link, media or all",
                             (int)name.size, name.data);
        host->device_sources |= named;
        at += name.size;
    }
    return result;
}

static int read_host(struct host_options *host, struct error *err)
{
    *host = (struct host_options){.counter_hz = 10, .call_threshold_ns = NS_PER_MS};
    int result =
        read_rate(VARIABLE_SAMPLE_HZ, "sampling rate", MAX_SAMPLE_HZ, &host->sample_hz, err);
    result |=
        read_rate(VARIABLE_HOST_SYS_HZ, "counter rate", MAX_COUNTER_HZ, &host->counter_hz, err);
    if (!host->counter_hz) {
        host->counter_hz = 10;
        result = error_set(err, "bad counter rate: it must be at least 1");
    }
    result |= read_duration(VARIABLE_OSRT_THRESHOLD, "osrt threshold", NS_PER_MS,
                            &host->call_threshold_ns, err);
    result |=
        read_duration(VARIABLE_HANG_AFTER, "hang time", NS_PER_SECOND, &host->hang_after_ns, err);
    result |= read_device_sys(host, err);
    return result | read_host_sources(&host->sources, err);
}

int settings_read(struct settings *settings, struct error *err)
{
    memset(settings, 0, sizeof *settings);
    STRING_COPY(settings->job, launchers_job_id());
    read_launch(settings);
    int result = read_first_step(settings, err);
    result |= read_detail(settings, err);
    result |= read_budget(&settings->budget_ppm, err);
    result |= read_switch(VARIABLE_NATIVE_STACKS, &settings->native_stacks, err);
    result |= read_switch(VARIABLE_HOST_HEAP, &settings->host_heap, err);
    result |= read_switch(VARIABLE_MINDSPORE_POOL, &settings->mindspore_pool, err);
    result |= read_switch(VARIABLE_ACCESSES, &settings->accesses, err);
    result |= storage_limit_parse(settings_variable(VARIABLE_STORAGE_LIMIT),
                                  &settings->storage_limit, err);
    result |= read_host(&settings->host, err);
    return result | read_output(settings, err);
}

void settings_read_rank(struct process_facts *facts)
{
    /* The innermost launcher first: torchrun under srun sets RANK beside SLURM_PROCID. */
    static const struct {
        const char *rank, *size;
        enum rank_source source;
    } launchers[] = {
        {"RANK", "WORLD_SIZE", RANK_FROM_TORCHRUN},
        {"RANK_ID", "RANK_SIZE", RANK_FROM_ASCEND},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", RANK_FROM_MPI},
        {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", RANK_FROM_MPI},
        {"PMI_RANK", "PMI_SIZE", RANK_FROM_MPI},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", RANK_FROM_SLURM},
        {"PMIX_RANK", "PMIX_SIZE", RANK_FROM_MPI},
    };
    for (size_t i = 0; facts->rank_source < RANK_FROM_PROCESS_GROUP && i < COUNT_OF(launchers);
         i++) {
        int64_t rank = number_parse(settings_variable(launchers[i].rank));
        if (rank >= 0) {
            facts->rank = rank;
            facts->world_size = number_parse(settings_variable(launchers[i].size));
            facts->rank_source = launchers[i].source;
            return;
        }
    }
}

void settings_describe(const struct settings *settings, struct process_facts *facts)
{
    STRING_COPY(facts->launch, settings->launch);
    STRING_COPY(facts->job, settings->job);
    facts->level = settings->level;
    facts->budget_ppm = settings->budget_ppm;
    facts->first_step = settings->first_step;
    facts->host = settings->host;
    facts->storage_limit = settings->storage_limit;
    launchers_describe(facts);
    settings_read_rank(facts);
}
