/* Not a job: prints a run's collectives and waits as JSON, just as the analyses get them. */
#include <stdio.h>

#include "base/json.h"
#include "model/stacks.h"
#include "trace/run.h"

static void begin_row(struct json *json, const struct process *process, const struct event *event,
                      const struct stacks *stacks, uint32_t stack)
{
    struct buffer where = {0};
    stacks_where(stacks, stack, &where);
    json_begin_object(json, NULL);
    json_integer(json, "rank", process->rank);
    json_integer(json, "thread", event->thread);
    json_integer(json, "ns", event->time_ns);
    json_integer(json, "step", event->step);
    json_string(json, "where", buffer_string(&where));
    buffer_free(&where);
}

static void add_call(struct json *json, const struct collective *call)
{
    static const char *const stages[] = {"issued", "started", "finished"};
    static const char *const patterns[] = {"all", "rooted", "send", "receive"};
    json_string(json, "event", stages[call->stage]);
    json_string(json, "pattern", patterns[call->pattern]);
    json_text(json, "group", call->group);
    json_text(json, "members", call->members);
    json_text(json, "operation", call->operation);
    json_text(json, "timed_by", call->timed_by);
    json_integer(json, "failed", call->failed);
    json_integer(json, "call", (int64_t)call->call);
    json_integer(json, "sequence", call->sequence);
    json_integer(json, "peer", call->peer);
    json_integer(json, "tag", call->tag);
    json_integer(json, "bytes", call->bytes);
    json_integer(json, "issuing_step", call->issuing_step);
}

static void add_process(struct json *json, struct source *source, const struct process *process)
{
    struct stacks stacks = {0};
    struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, process, &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_FRAME) {
            stacks_add(&stacks, &event.frame);
        } else if (event.kind == EVENT_COLLECTIVE) {
            begin_row(json, process, &event, &stacks, event.collective.stack);
            add_call(json, &event.collective);
            json_end_object(json);
        } else if (event.kind == EVENT_SPAN_END &&
                   (event.span.kind == SPAN_WAIT || event.span.kind == SPAN_RANGE)) {
            begin_row(json, process, &event, &stacks, event.span.stack);
            json_string(json, "event", event.span.kind == SPAN_WAIT ? "wait" : "range");
            json_text(json, "name", event.span.name);
            json_integer(json, "begin_ns", event.span.begin_ns);
            json_integer(json, "flags", event.span.flags);
            json_end_object(json);
        }
    }
    cursor->close(cursor);
    stacks_free(&stacks);
}

int main(int count, char **words)
{
    struct error err = {"usage: list_collectives RUN"};
    struct source *source =
        count == 2 ? run_open(words[1], (struct attempt_choice){0}, &err) : NULL;
    if (!source) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    struct buffer out = {0};
    struct json json = {&out};
    json_begin_array(&json, NULL);
    for (size_t i = 0; i < source->process_count; i++)
        add_process(&json, source, &source->processes[i]);
    json_end_array(&json);
    puts(buffer_string(&out));
    buffer_free(&out);
    source_close(source);
    return 0;
}
