#include "cli/finding_stacks.h"

#include "base/escape.h"

#define GROUPS_SHOWN 12
#define INNER_FRAMES_SHOWN 12
#define OUTER_FRAMES_SHOWN 4

static const char *state_name(enum thread_state state)
{
    static const char *const names[THREAD_STATE_COUNT] = {"", "running", "sleeping", "in_io",
                                                          "stopped"};
    return names[state];
}

void finding_stacks_as_json(const struct finding *finding, struct json *json)
{
    json_begin_array(json, "stacks");
    for (size_t i = 0; i < finding->group_count; i++) {
        const struct stack_group *group = &finding->groups[i];
        json_begin_object(json, NULL);
        json_number_set(json, "ranks", &group->ranks);
        json_string(json, "role", role_name(group->role));
        json_string(json, "thread", group->leads ? "main" : "other");
        json_string(json, "state", state_name(group->state));
        json_begin_array(json, "frames");
        struct frame frame;
        for (uint32_t at = group->stack; stacks_frame(&finding->stacks, at, &frame);
             at = frame.caller) {
            json_begin_object(json, NULL);
            json_text(json, "function", frame.function);
            json_text(json, "file", frame.file);
            json_integer(json, "line", frame.line);
            json_end_object(json);
        }
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_frames(const struct stacks *stacks, uint32_t stack, struct buffer *out)
{
    struct frame frame;
    size_t depth = 0;
    for (uint32_t at = stack; stacks_frame(stacks, at, &frame); at = frame.caller)
        depth++;
    if (!depth)
        buffer_add_string(out, "\n    no Python stack");
    struct buffer line = {0};
    for (size_t i = 0; stacks_frame(stacks, stack, &frame); i++, stack = frame.caller) {
        if (i >= INNER_FRAMES_SHOWN && i + OUTER_FRAMES_SHOWN < depth) {
            buffer_add_string(out, i == INNER_FRAMES_SHOWN ? "\n    ..." : "");
            continue;
        }
        line.size = 0;
        frame_describe_briefly(frame, &line);
        buffer_add_string(out, "\n    ");
        escape_for_terminal(out, buffer_text(&line));
    }
    buffer_free(&line);
}

void finding_stacks_as_text(const struct finding *finding, struct buffer *out)
{
    size_t count = 0;
    bool has_python = finding->stacks.texts.count > 0;
    for (size_t i = 0; has_python && i < finding->group_count; i++) {
        const struct stack_group *group = &finding->groups[i];
        if (!group->matters || count++ >= GROUPS_SHOWN)
            continue;
        buffer_add_string(out, "\n  ");
        number_set_describe(&group->ranks, "Rank", out);
        buffer_printf(out, "%s%s%s%s:", group->role == ROLE_LOADER_WORKER ? ", loader worker" : "",
                      group->leads ? "" : ", another thread", group->state ? ", " : "",
                      group->state == THREAD_IN_IO ? "in I/O" : state_name(group->state));
        add_frames(&finding->stacks, group->stack, out);
    }
    if (count > GROUPS_SHOWN)
        buffer_printf(out, "\n  ... and %zu more stacks: see report --json.", count - GROUPS_SHOWN);
}
