#include "cli/compat/msleaks/options.h"

#include <stdio.h>

#include "base/files.h"
#include "cli/reading.h"

#define FULL_WIDTH_COMMA "\xef\xbc\x8c"
#define DEFAULT_DEPTH 50
#define MAX_DEPTH 1000
#define DEFAULT_OOM_BLOCKS 10
#define MAX_OOM_BLOCKS 1000
#define LAST_DEVICE 31

struct given {
    const char *steps, *level, *events, *call_stack, *analysis, *device, *collect_mode, *watch;
    const char *compare, *input, *output, *format, *log_level, *verbose, *quiet, *version;
    const char *recording, *layout, *redact;
};

struct parser {
    struct msleaks_options *options;
    const struct command *command;
    bool wants_traceback;
};

/* Never freed, as the options point into it. */
static char *with_plain_commas(const char *list)
{
    char *copy = xstrdup(list);
    size_t size = strlen(FULL_WIDTH_COMMA);
    for (char *at = copy; (at = strstr(at, FULL_WIDTH_COMMA));) {
        *at++ = ',';
        memmove(at, at + size - 1, strlen(at + size - 1) + 1);
    }
    return copy;
}

/* `take` gets "name" and "number" of an item name:number, and says whether it knows it. */
static void parse_list(struct parser *parser, const char *flag, const char *list,
                       const char *choices,
                       bool (*take)(struct parser *, const char *name, const char *number))
{
    char *copy = with_plain_commas(list), *rest;
    /* As in msMemScope, it clears what stands beside it. */
    if (strstr(choices, "none") && text_is_listed(text_of("none"), copy))
        return free(copy);
    if (!copy[strspn(copy, ", ")])
        command_misused(parser->command, "--%s needs a value: %s", flag, choices);
    for (char *item = strtok_r(copy, ", ", &rest); item; item = strtok_r(NULL, ", ", &rest)) {
        char *colon = strchr(item, ':');
        if (colon)
            *colon = '\0';
        if (!take(parser, item, colon ? colon + 1 : NULL))
            command_misused(parser->command, "--%s: '%s%s%s' is not among %s", flag, item,
                            colon ? ":" : "", colon ? colon + 1 : "", choices);
    }
    free(copy);
}

static bool is(const char *word, const char *wanted)
{
    return strcmp(word, wanted) == 0;
}

static bool set_if(bool *flag, const char *word, const char *wanted)
{
    *flag |= is(word, wanted);
    return is(word, wanted);
}

static bool take_level(struct parser *parser, const char *name, const char *number)
{
    struct msleaks_dump_options *dump = &parser->options->dump;
    return !number &&
           (set_if(&dump->operators, name, "op") || set_if(&dump->operators, name, "0") ||
            set_if(&dump->kernels, name, "kernel") || set_if(&dump->kernels, name, "1"));
}

static bool take_event(struct parser *parser, const char *name, const char *number)
{
    struct msleaks_dump_options *dump = &parser->options->dump;
    return !number &&
           (set_if(&dump->allocations, name, "alloc") || set_if(&dump->frees, name, "free") ||
            set_if(&dump->launches, name, "launch") || set_if(&dump->accesses, name, "access") ||
            set_if(&parser->wants_traceback, name, "traceback"));
}

static bool take_stack(struct parser *parser, const char *name, const char *number)
{
    struct msleaks_dump_options *dump = &parser->options->dump;
    int64_t depth = number ? number_parse(number) : DEFAULT_DEPTH;
    *(is(name, "c") ? &dump->native_depth : &dump->python_depth) = depth;
    return (is(name, "c") || is(name, "python")) && depth >= 0 && depth <= MAX_DEPTH;
}

static bool take_analysis(struct parser *parser, const char *name, const char *number)
{
    struct msleaks_dump_options *dump = &parser->options->dump;
    if (is(name, "oom")) {
        dump->oom_blocks = number ? number_parse(number) : DEFAULT_OOM_BLOCKS;
        return dump->oom_blocks >= 1 && dump->oom_blocks <= MAX_OOM_BLOCKS;
    }
    return !number &&
           (set_if(&parser->options->finds_leaks, name, "leaks") ||
            set_if(&dump->owners, name, "decompose") || set_if(&dump->wastes, name, "inefficient"));
}

static bool take_device(struct parser *parser, const char *name, const char *number)
{
    struct msleaks_dump_options *dump = &parser->options->dump;
    if (!number)
        return set_if(&dump->all_devices, name, "npu") || set_if(&dump->host, name, "cpu");
    int64_t device = number_parse(number);
    if (!is(name, "npu") || device < 0 || device > LAST_DEVICE)
        return false;
    dump->devices |= 1ULL << device;
    return true;
}

/* Whether the value is the second choice. */
static bool parse_choice(const struct command *command, const char *flag, const char *value,
                         const char *first, const char *second)
{
    if (value && !is(value, first) && !is(value, second))
        command_misused(command, "--%s: '%s' is neither %s nor %s", flag, value, first, second);
    return value && is(value, second);
}

static void parse_log_level(struct parser *parser, const struct given *given)
{
    const char *level = given->log_level
                            ?: given->verbose ? "debug"
                           : given->quiet     ? "error"
                                              : "warn";
    if (is(level, "debug") || is(level, "info"))
        parser->options->log_level = LOG_INFO;
    else if (is(level, "warn") || is(level, "warning"))
        parser->options->log_level = LOG_WARNINGS;
    else if (is(level, "error"))
        parser->options->log_level = LOG_ERRORS;
    else
        command_misused(parser->command, "--log-level: '%s' is not debug, info, warn or error",
                        level);
}

static void parse_steps(struct parser *parser, const char *steps)
{
    struct msleaks_options *options = parser->options;
    struct error err;
    if (!steps || is(steps, "all"))
        return;
    options->steps = with_plain_commas(steps);
    if (number_list_parse(&options->selection.steps, options->steps, &err) < 0)
        command_misused(parser->command, "--steps: %s", err.message);
    if (number_list_has(&options->selection.steps, 0))
        command_misused(parser->command, "--steps: steps count from 1");
}

static void parse_inputs(struct parser *parser, const struct given *given)
{
    if (given->compare && !given->input)
        command_misused(parser->command, "--compare needs --input=BASELINE,OTHER");
    if (given->input && !given->compare)
        command_misused(parser->command, "--input is valid only with --compare");
    if (!given->input)
        return;
    char *rest, **inputs = parser->options->inputs;
    parser->options->input_list = with_plain_commas(given->input);
    inputs[0] = strtok_r(parser->options->input_list, ",", &rest);
    inputs[1] = inputs[0] ? strtok_r(NULL, ",", &rest) : NULL;
    if (!inputs[1] || strtok_r(NULL, ",", &rest))
        command_misused(parser->command, "--input: '%s' is not two paths with a comma between",
                        given->input);
}

static const struct option *find_with_value(const struct option *options, const char *word)
{
    for (; options->name && text_starts_with(text_of(word), "--"); options++)
        if (options->value_name &&
            text_equal((struct text){word + 2, strcspn(word + 2, "=")}, text_of(options->name)))
            return options;
    return NULL;
}

/* Whether a -- comes before the application, which makes all that follows the application's. */
static bool is_fenced(char *const *words, char *const *application)
{
    return application > words && is(application[-1], "--");
}

/* Training scripts often have options of these names, and would silently go without. */
static void tell_if_ambiguous(const struct option *option, const char *program)
{
    if (text_is_listed(text_of(option->name),
                       "device,format,input,input-path,log-level,output,output-path"))
        command_warn("--%s is taken as msleaks's own. If it is the application's, put -- before "
                     "'%s'.",
                     option->name, program);
}

/* Takes the long options that have values from among the application's words, up to a --. */
static void parse_trailing(const struct command *command, char **words,
                           const struct option *options)
{
    size_t count = 0;
    while (words[count])
        count++;
    char **own = xcalloc(count + 1, sizeof *own), **kept = words + 1, **taken = own;
    bool has_ended = false;
    for (char **at = words + 1; *at; at++) {
        if (!has_ended && is(*at, "--")) {
            has_ended = true;
        } else if (has_ended || !find_with_value(options, *at)) {
            *kept++ = *at;
        } else {
            tell_if_ambiguous(find_with_value(options, *at), *words);
            *taken++ = *at;
            if (!strchr(*at, '=') && at[1])
                *taken++ = *++at;
        }
    }
    *kept = NULL;
    command_parse(command, own, options, NULL);
    free(own);
}

static void parse_words(const struct command *command, char **words, struct given *given)
{
    const struct option options[] = {
        {"steps", 0, "LIST", "only these steps (default: all)", &given->steps},
        {"level", 0, "LIST", "op or 0 (default), kernel or 1", &given->level,
         .choices = "op,kernel"},
        {"events", 0, "LIST", "alloc, free, launch (the default), access, or none", &given->events,
         .choices = "alloc,free,launch,access,none"},
        {"call-stack", 0, "LIST", "python[:DEPTH], c[:DEPTH] (default depth 50)",
         &given->call_stack, .choices = "python,c"},
        {"analysis", 0, "LIST", "leaks (default), decompose, inefficient, oom[:K], or none",
         &given->analysis, .choices = "leaks,decompose,inefficient,oom,none"},
        {"device", 0, "LIST", "npu (default), npu:N, cpu", &given->device, .choices = "npu,cpu"},
        {"collect-mode", 0, "MODE", "immediate; deferred only warns", &given->collect_mode,
         .choices = "immediate"},
        {"watch", 0, "OPERATORS", "only warns", &given->watch},
        {"compare", 0, NULL, "compare two dumps or runs", &given->compare},
        {"input", 0, "A,B", "what --compare reads; A is the baseline", &given->input},
        {"input-path", 'i', "A,B", "the same", &given->input},
        {"output", 0, "DIR", "where results go (default ./leaksDumpResults)", &given->output},
        {"output-path", 'o', "DIR", "the same", &given->output},
        {"data-format", 0, "FORMAT", "csv (default) or db", &given->format, .choices = "csv,db"},
        {"format", 0, "FORMAT", "the same", &given->format, .choices = "csv,db"},
        {"log-level", 0, "LEVEL", "debug, info, warn (default) or error", &given->log_level,
         .choices = "debug,info,warn,error"},
        {"verbose", 'v', NULL, "as --log-level=debug", &given->verbose},
        {"debug", 0, NULL, "the same", &given->verbose},
        {"quiet", 'q', NULL, "as --log-level=error", &given->quiet},
        {"version", 'V', NULL, "print the version", &given->version},
        {0},
    };
    const struct option added[] = {
        {"analyze", 0, "PATH", "no application: report on this dump or run", &given->recording},
        {"layout", 0, "NAME", "name the files as msleaks (default) or msmemscope does",
         &given->layout, .choices = "msleaks,msmemscope"},
        REDACT_OPTION(&given->redact),
        {0},
    };
    size_t count = 0, left = 0;
    while (words[count])
        count++;
    char **before = memcpy(xcalloc(count + 1, sizeof *before), words, count * sizeof *words);
    command_parse(command, words, options, added);
    while (words[left])
        left++;
    if (left && !is_fenced(before, before + count - left))
        parse_trailing(command, words, options);
    free(before);
}

static void check_mode(const struct command *command, const struct given *given, char **words)
{
    int modes = !!words[0] + !!given->compare + !!given->recording;
    if (!modes)
        command_misused(command, "no application to run");
    if (modes > 1)
        command_misused(command, "give only one of an application, --compare and --analyze");
    if (given->redact && words[0])
        command_misused(command, "--redact is for --compare and --analyze: a run is kept as it is");
}

static void warn_of_unhonoured(const struct parser *parser, const struct given *given)
{
    bool is_deferred =
        parse_choice(parser->command, "collect-mode", given->collect_mode, "immediate", "deferred");
    if (parser->options->log_level == LOG_ERRORS)
        return;
    if (is_deferred)
        command_warn("--collect-mode=deferred is not honoured: there is no msleaks module to start "
                     "from, so recording starts at once. Choose steps with --steps.");
    if (given->watch)
        command_warn("--watch is not honoured: steptrace never reads the contents of tensors.");
    if (parser->wants_traceback)
        command_warn("--events=traceback is not honoured: not every Python call is timed. See "
                     "--python-function and --sample-hz of 'steptrace run'.");
}

void msleaks_options_parse(struct msleaks_options *options, const struct command *command,
                           char **words)
{
    struct given given = {
        .level = "op", .events = "alloc,free,launch", .analysis = "leaks", .device = "npu"};
    struct parser parser = {options, command};
    parse_words(command, words, &given);
    if (given.version)
        exit(puts("steptrace " STEPTRACE_VERSION) < 0);
    *options = (struct msleaks_options){.selection = SELECT_EVERYTHING,
                                        .recording = given.recording,
                                        .redacts = given.redact != NULL};
    parse_inputs(&parser, &given);
    parse_steps(&parser, given.steps);
    parse_log_level(&parser, &given);
    parse_list(&parser, "level", given.level, "op, kernel, 0 and 1", take_level);
    parse_list(&parser, "events", given.events, "alloc, free, launch, access, traceback and none",
               take_event);
    parse_list(&parser, "analysis", given.analysis,
               "leaks, decompose, inefficient, oom[:1..1000] and none", take_analysis);
    parse_list(&parser, "device", given.device, "npu, npu:0..31 and cpu", take_device);
    if (given.call_stack)
        parse_list(&parser, "call-stack", given.call_stack, "python[:0..1000] and c[:0..1000]",
                   take_stack);
    options->is_database = parse_choice(command, "data-format", given.format, "csv", "db");
    options->is_memscope = parse_choice(command, "layout", given.layout, "msleaks", "msmemscope");
    options->output_is_given = given.output;
    options->output = files_expand_home(given.output           ? given.output
                                        : options->is_memscope ? "memscopeDumpResults"
                                                               : "leaksDumpResults");
    check_mode(command, &given, words);
    warn_of_unhonoured(&parser, &given);
}
