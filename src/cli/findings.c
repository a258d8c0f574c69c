#include "cli/findings.h"

#include "base/escape.h"
#include "cli/finding_stacks.h"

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

static void write_finding(const struct finding *finding, struct json *json)
{
    struct buffer message = {0};
    finding_message(finding, &message);
    json_begin_object(json, NULL);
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
    json_end_object(json);
    buffer_free(&message);
}

void findings_as_json(const struct findings *findings, struct json *json)
{
    json_begin_array(json, "findings");
    for (size_t i = 0; i < findings->count; i++)
        write_finding(&findings->items[i], json);
    json_end_array(json);
}

void findings_as_text(const struct findings *findings, struct buffer *out)
{
    static const char *const titles[FINDING_KIND_COUNT] = {
        "OUT OF MEMORY", "CRASH", "HANG", "LEAK", "SLOW RANK", "SLOW STEPS", "IMBALANCE",
    };
    struct buffer message = {0};
    for (size_t f = 0; f < findings->count; f++) {
        const struct finding *finding = &findings->items[f];
        message.size = 0;
        finding_message(finding, &message);
        buffer_printf(out, "%s%s  ", titles[finding->kind], finding->resolved ? " (over)" : "");
        escape_for_terminal(out, buffer_text(&message));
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
    buffer_free(&message);
}

int findings_print_result(struct buffer *out, bool fail)
{
    int status = command_print(out);
    return status == EXIT_DONE && fail ? EXIT_FINDINGS : status;
}
