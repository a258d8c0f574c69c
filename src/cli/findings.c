#include "cli/findings.h"

#include "base/escape.h"

static void write_finding(const struct finding *finding, struct json *json)
{
    struct buffer message = {0};
    finding_message(finding, &message);
    json_begin_object(json, NULL);
    json_string(json, "id", finding->id);
    json_string(json, "state", "active");
    json_string(json, "kind", finding_kind_name(finding->kind));
    json_number_set(json, "ranks", &finding->ranks);
    json_text(json, "message", buffer_text(&message));
    json_string(json, "advice", finding->advice);
    json_string(json, "where", finding->where);
    json_optional(json, "step", finding->step);
    json_integer(json, "pid", finding->pid);
    json_string(json, "device", finding->device.text);
    json_string(json, "pool", finding->pool);
    if (finding->kind == FINDING_LEAK) {
        int64_t thousandths = (int64_t)MIN(finding->bytes_per_step * 1000 + 0.5, 1e18);
        if (thousandths % 1000)
            json_thousandths(json, "bytes_per_step", thousandths);
        else
            json_integer(json, "bytes_per_step", thousandths / 1000);
        json_optional(json, "steps_left", finding->steps_left);
    } else {
        json_optional(json, "requested_bytes", finding->requested_bytes);
        json_string(json, "oom_cause", finding->oom_cause);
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
    struct buffer message = {0};
    for (size_t f = 0; f < findings->count; f++) {
        const struct finding *finding = &findings->items[f];
        message.size = 0;
        finding_message(finding, &message);
        buffer_add_string(out, finding->kind == FINDING_OOM ? "OUT OF MEMORY  " : "LEAK  ");
        escape_for_terminal(out, buffer_text(&message));
        for (size_t i = 0; i < notes_count(&finding->evidence); i++) {
            buffer_add_string(out, "\n  ");
            escape_for_terminal(out, notes_line(&finding->evidence, i));
        }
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
