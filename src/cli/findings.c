#include "cli/findings.h"

#include <unistd.h>

#include "base/escape.h"
#include "cli/finding_stacks.h"
#include "cli/terminal.h"

#define OVER " (over)"

static const char *const titles[FINDING_KIND_COUNT] = {
    "OUT OF MEMORY", "CRASH", "HANG", "LEAK", "SLOW RANK", "SLOW STEPS", "IMBALANCE",
};

void findings_write_slowdown(struct json *json, double slowdown)
{
    if (slowdown > 0)
        json_thousandths(json, "slowdown", (int64_t)MIN(slowdown * 1000 + 0.5, 1e18));
    else
        json_null(json, "slowdown");
}

static void write_call(const struct named_call *call, struct json *json)
{
    if (!call->operation)
        return json_null(json, "collective");
    json_begin_object(json, "collective");
    json_string(json, "operation", call->operation);
    json_string(json, "group", call->group);
    json_string(json, "members", call->members);
    json_optional(json, "sequence", call->sequence);
    json_string(json, "where", call->where);
    json_end_object(json);
}

void finding_write_fields(const struct finding *finding, struct json *json)
{
    struct buffer message = {0};
    finding_message(finding, &message);
    json_string(json, "id", finding->id);
    json_string(json, "state", finding->resolved ? "resolved" : "active");
    json_string(json, "kind", finding_kind_name(finding->kind));
    json_number_set(json, "ranks", &finding->ranks);
    json_text(json, "message", buffer_text(&message));
    json_string(json, "advice", finding->advice);
    json_string(json, "cause", cause_name(finding->cause));
    json_string(json, "where", finding->where);
    json_optional(json, "step", finding->step);
    json_optional(json, "pid", finding->pid);
    json_string(json, "device", finding->device.text);
    if (finding->kind == FINDING_LEAK) {
        json_string(json, "pool", finding->pool);
        int64_t thousandths = (int64_t)MIN(finding->bytes_per_step * 1000 + 0.5, 1e18);
        if (thousandths % 1000)
            json_thousandths(json, "bytes_per_step", thousandths);
        else
            json_integer(json, "bytes_per_step", thousandths / 1000);
        json_optional(json, "steps_left", finding->steps_left);
    } else if (finding_is_about_speed(finding)) {
        findings_write_slowdown(json, finding->slowdown);
        json_optional(json, "last_step", finding->last_step);
        json_optional(json, "lost_ns", finding->lost_ns);
        json_optional(json, "lost_ns_per_step", finding->lost_ns_per_step);
        json_string(json, "phase", finding->phase);
        json_string(json, "node", finding->node);
        json_optional(json, "rival_pid", finding->rival_pid);
    } else if (finding->kind == FINDING_OOM) {
        json_string(json, "pool", finding->pool);
        json_optional(json, "requested_bytes", finding->requested_bytes);
        json_string(json, "oom_cause", finding->oom_cause);
    } else if (finding->kind == FINDING_HANG) {
        json_integer(json, "stalled_ns", finding->stalled_ns);
        json_string(json, "phase", finding->phase);
        json_number_set(json, "waiting_ranks", &finding->waiting);
        write_call(&finding->call, json);
        finding_stacks_as_json(finding, json);
    } else if (finding->kind == FINDING_CRASH) {
        json_optional(json, "exit_code", finding->exit_code);
        json_optional(json, "exit_signal", finding->exit_signal);
        json_string(json, "exception", finding->exception);
        write_call(&finding->call, json);
    }
    json_begin_array(json, "evidence");
    for (size_t i = 0; i < notes_count(&finding->evidence); i++)
        json_text(json, NULL, notes_line(&finding->evidence, i));
    json_end_array(json);
    buffer_free(&message);
}

void findings_as_json(const struct findings *findings, struct json *json)
{
    json_begin_array(json, "findings");
    for (size_t i = 0; i < findings->count; i++) {
        json_begin_object(json, NULL);
        finding_write_fields(&findings->items[i], json);
        json_end_object(json);
    }
    json_end_array(json);
}

void finding_as_line(const struct finding *finding, struct buffer *out)
{
    struct buffer message = {0};
    finding_message(finding, &message);
    buffer_printf(out, "%s%s  ", titles[finding->kind], finding->resolved ? OVER : "");
    escape_for_terminal(out, buffer_text(&message));
    buffer_free(&message);
}

void findings_as_text(const struct findings *findings, struct buffer *out)
{
    for (size_t f = 0; f < findings->count; f++) {
        const struct finding *finding = &findings->items[f];
        finding_as_line(finding, out);
        for (size_t i = 0; i < notes_count(&finding->evidence); i++) {
            buffer_add_string(out, "\n  ");
            escape_for_terminal(out, notes_line(&finding->evidence, i));
        }
        finding_stacks_as_text(finding, out);
        /* A run of findings with one advice has it once. */
        if (f + 1 == findings->count || finding[1].advice != finding->advice)
            buffer_printf(out, "\n  %s\n", finding->advice);
        buffer_add_string(out, "\n");
    }
}

/* 0 unless the line starts a finding. */
static size_t title_size(struct text line, const char **style)
{
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        size_t size = strlen(titles[kind]);
        if (!text_starts_with(line, titles[kind]))
            continue;
        bool is_over = text_starts_with((struct text){line.data + size, line.size - size}, OVER);
        *style = is_over ? STYLE_BOLD : kind <= FINDING_HANG ? STYLE_RED : STYLE_YELLOW;
        return size + (is_over ? strlen(OVER) : 0);
    }
    return 0;
}

void findings_colour_line(struct text line, struct buffer *out)
{
    const char *style;
    size_t size = title_size(line, &style);
    if (size)
        buffer_printf(out, "%s%.*s" STYLE_PLAIN, style, (int)size, line.data);
    buffer_add(out, line.data + size, line.size - size);
}

/* In a pipe, a sentence stays on its line, for grep. */
static void dress(struct buffer *text, const struct terminal *terminal)
{
    struct buffer wrapped = {0};
    for (struct text lines = buffer_text(text); lines.size;) {
        struct text line = terminal_next_line(&lines);
        const char *style;
        bool is_row = !title_size(line, &style) && terminal_is_row(line);
        terminal_wrap(line, is_row ? SIZE_MAX : terminal->columns, &wrapped);
    }
    text->size = 0;
    for (struct text lines = buffer_text(&wrapped); lines.size; buffer_add_string(text, "\n")) {
        struct text line = terminal_next_line(&lines);
        if (terminal->has_colour)
            findings_colour_line(line, text);
        else
            buffer_add(text, line.data, line.size);
    }
    buffer_free(&wrapped);
}

int findings_print_result(struct buffer *out, bool fail)
{
    struct terminal terminal = terminal_at(STDOUT_FILENO);
    bool is_json = text_starts_with(buffer_text(out), "{");
    if (terminal.is_one && !is_json)
        dress(out, &terminal);
    int status = command_print(out);
    return status == EXIT_DONE && fail ? EXIT_FINDINGS : status;
}
