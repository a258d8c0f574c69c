#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/redaction/scrubber.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/progress_bar.h"
#include "cli/findings.h"
#include "cli/live/changes.h"
#include "cli/live/frame.h"
#include "cli/live/screen.h"
#include "cli/live/summary_text.h"
#include "cli/metrics/publisher.h"
#include "cli/reading.h"
#include "ring/settings.h"
#include "trace/run.h"

#define SCREEN_INTERVAL_NS NS_PER_SECOND
#define LINES_INTERVAL_NS (2 * NS_PER_SECOND)
#define SHORTEST_INTERVAL_NS (50 * NS_PER_MS)
#define LONGEST_INTERVAL_NS (86400 * NS_PER_SECOND)
/* A run's start and end are noticed so soon, however rare the lines. */
#define LONGEST_PAUSE_NS (2 * NS_PER_SECOND)
#define DUTY 0.1
#define NICENESS 10

struct watch {
    struct live_view view;
    struct live_listener *metrics; /* may be NULL */
    const char *shown_path;
    bool as_json, on_screen, has_said_it_waits;
    int64_t interval_ns, shown_ns;
};

static int64_t parse_interval(const struct command *command, const char *value, int64_t otherwise)
{
    int64_t ns = value ? settings_parse_decimal(text_of(value), NS_PER_SECOND) : otherwise;
    if (ns < SHORTEST_INTERVAL_NS || ns > LONGEST_INTERVAL_NS)
        command_misused(command, "--interval: '%s' is not a number of seconds from 0.05 to 86400",
                        value);
    return ns;
}

/* What may yet become a run is waited for. */
static int check_path(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno == ENOENT ? 0 : error_from_errno(err, "cannot open %s", path);
    if (!S_ISDIR(status.st_mode) && !run_is_at(path))
        return error_set(err,
                         "%s is not the directory of a steptrace run; 'steptrace report' reads "
                         "other profilers' files",
                         path);
    return access(path, R_OK) < 0 ? error_from_errno(err, "cannot read %s", path) : 0;
}

static void draw(const struct watch *watch)
{
    struct terminal terminal = terminal_at(STDOUT_FILENO);
    struct buffer frame = {0};
    frame_of_view(&watch->view, watch->shown_path, &terminal, &frame);
    screen_draw(buffer_text(&frame));
    buffer_free(&frame);
}

static void begin_line(struct buffer *out)
{
    char stamp[16] = "";
    struct tm local;
    if (localtime_r(&(time_t){time(NULL)}, &local))
        strftime(stamp, sizeof stamp, "%T", &local);
    buffer_printf(out, "%s%s ", out->size ? "\n" : "", stamp);
}

static void add_plain_lines(const struct live_view *view, bool with_view, struct buffer *out)
{
    for (size_t i = 0; i < view->finding_count; i++) {
        if (view->findings[i].has_changed) {
            begin_line(out);
            finding_as_line(&view->findings[i].finding, out);
        }
    }
    if (with_view) {
        begin_line(out);
        summary_of_view(view, out);
    }
    if (view->is_over) {
        begin_line(out);
        summary_of_attempt(view, out);
    }
    buffer_add_string(out, out->size ? "\n" : "");
}

static int print_lines(struct watch *watch, int64_t now_ns)
{
    const struct live_view *view = &watch->view;
    if (!view->has_begun) {
        if (!watch->has_said_it_waits)
            command_warn("waiting for the run to begin: %s", view->failure.message);
        watch->has_said_it_waits = true;
        return EXIT_DONE;
    }
    bool with_view =
        view->is_over ||
        (!view->is_unsure && (!watch->shown_ns || now_ns - watch->shown_ns >= watch->interval_ns));
    watch->shown_ns = with_view ? now_ns : watch->shown_ns;
    struct buffer out = {0};
    if (!watch->as_json)
        add_plain_lines(view, with_view, &out);
    for (size_t i = 0; watch->as_json && i < view->finding_count; i++)
        if (view->findings[i].has_changed)
            changes_finding_as_json(view, &view->findings[i].finding, &out);
    if (watch->as_json && with_view)
        changes_view_as_json(view, &out);
    return command_print(&out);
}

/* False once nobody reads the output. */
static bool wait_until(const struct watch *watch, int64_t due_ns)
{
    for (int64_t left_ns; (left_ns = due_ns - clock_ns(CLOCK_MONOTONIC)) > 0;) {
        int left_ms = (int)MIN(left_ns / NS_PER_MS + 1, INT32_MAX);
        if (watch->on_screen && screen_wait(left_ms))
            draw(watch);
        else if (!watch->on_screen && poll(&(struct pollfd){STDOUT_FILENO}, 1, left_ms) > 0)
            return false;
    }
    return true;
}

static int leave_last_frame(const struct watch *watch)
{
    struct terminal terminal = terminal_at(STDOUT_FILENO);
    struct buffer frame = {0};
    screen_close();
    terminal.rows -= terminal.rows > 1;
    frame_of_view(&watch->view, NULL, &terminal, &frame);
    return command_print(&frame);
}

static int follow(struct watch *watch)
{
    struct live_view *view = &watch->view;
    for (;;) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        live_look(view);
        if (view->scrubber && !view->has_begun)
            error_set(&view->failure, "%s cannot be read yet", watch->shown_path);
        if (watch->metrics && !view->is_unsure)
            watch->metrics->take(watch->metrics, view);
        if (watch->on_screen)
            draw(watch);
        else if (print_lines(watch, now_ns) != EXIT_DONE)
            return EXIT_FAILED;
        if (view->has_begun && view->is_over && !view->has_successor)
            return watch->on_screen ? leave_last_frame(watch) : EXIT_DONE;
        int64_t pause_ns = watch->on_screen && view->has_begun && !view->is_unsure
                               ? watch->interval_ns
                               : MIN(watch->interval_ns, LONGEST_PAUSE_NS);
        if (!view->has_successor && !wait_until(watch, MAX(now_ns + pause_ns, view->earliest_ns)))
            return EXIT_DONE;
    }
}

static int watch_run(const struct command *command, char **words)
{
    const char *as_json = NULL, *interval = NULL, *fail = NULL, *redact = NULL;
    struct metrics_options metrics = {0};
    const struct option options[] = {
        {"interval", 0, "SECONDS", "between views (default 1 on a screen, else 2)", &interval},
        {"json", 0, NULL, "print a JSON object on each line", &as_json},
        {"metrics", 0, "ADDRESS", METRICS_HELP, &metrics.address},
        {"metrics-file", 0, "PATH", METRICS_FILE_HELP, &metrics.file},
        FAIL_ON_FINDINGS_OPTION(&fail),
        REDACT_OPTION(&redact),
        {0},
    };
    command_parse(command, words, options, NULL);
    if (!words[0])
        command_misused(command, "no run given: name the directory that 'steptrace run' writes");
    if (words[1])
        command_misused(command, "one run is expected, and '%s' is a second", words[1]);
    struct watch watch = {.shown_path = redact ? REDACTED_RUN : words[0], .as_json = as_json};
    watch.on_screen = !as_json && terminal_at(STDOUT_FILENO).can_draw;
    watch.interval_ns =
        parse_interval(command, interval, watch.on_screen ? SCREEN_INTERVAL_NS : LINES_INTERVAL_NS);
    char *path = files_expand_home(words[0]);
    struct error err;
    metrics.run_directory = path;
    if (metrics_listen(&metrics, &watch.metrics, &err) < 0)
        command_misused(command, "%s", err.message);
    if (redact && watch.metrics)
        command_misused(command, "--redact does not cover live metrics; 'steptrace export --format "
                                 "prometheus' takes it");
    struct scrubber scrubber = {0};
    int status = check_path(path, &err) < 0 ? command_fail(&err) : EXIT_DONE;
    if (status == EXIT_DONE) {
        watch.view =
            (struct live_view){path, .judges = true, .duty = DUTY, .workers = reading_workers()};
        watch.view.scrubber = redact ? &scrubber : NULL;
        if (watch.metrics)
            watch.metrics->start(watch.metrics);
        setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
        progress_bar_allow(false);
        if (watch.on_screen) {
            screen_open();
            draw(&watch);
        }
        status = follow(&watch);
        if (watch.metrics)
            watch.metrics->finish(watch.metrics);
    }
    if (status == EXIT_DONE && fail && watch.view.finding_count)
        status = EXIT_FINDINGS;
    live_view_free(&watch.view);
    scrubber_free(&scrubber);
    free(path);
    return status;
}

const struct command watch_command = {
    "watch",
    "RUN [OPTION...]",
    "Follow a running job: ranks, step time, memory and findings",
    "# In a second terminal, while 'steptrace run -o out' runs\n"
    "steptrace watch out",
    watch_run,
    .details = "It waits for a run that has not begun, and ends when the run does.",
};
