#include "import/msleaks/call_stacks.h"

#include "import/msleaks/attributes.h"

static const char *find(struct text text, const char *part)
{
    return memmem(text.data, text.size, part, strlen(part));
}

static struct text between(const char *begin, const char *end)
{
    return (struct text){begin, (size_t)(end - begin)};
}

/* "train.py(11): main" */
static bool parse_python(struct text line, struct frame *frame)
{
    const char *close = find(line, "): ");
    const char *open = close ? memrchr(line.data, '(', (size_t)(close - line.data)) : NULL;
    uint64_t number;
    if (!open || !attribute_number(between(open + 1, close), &number))
        return false;
    frame->file = between(line.data, open);
    frame->line = (uint32_t)number;
    frame->function = between(close + strlen("): "), line.data + line.size);
    return !find(frame->file, "/aten_collection.py");
}

/* As backtrace_symbols() has it: "libx.so(name+0x18) [0xf79b]", perhaps without the name. */
static bool parse_native(struct text line, struct frame *frame)
{
    const char *open = memchr(line.data, '(', line.size);
    const char *close = memrchr(line.data, ')', line.size);
    if (!open || !close || close < open)
        return false;
    frame->file = between(line.data, open);
    frame->function = between(open + 1, close);
    const char *offset = find(frame->function, "+0x");
    if (offset && offset > open + 1)
        frame->function = between(open + 1, offset);
    return !find(frame->file, "_hook.so") && !find(frame->file, "/libascend_leaks.so");
}

uint32_t call_stack_add(struct feed *feed, uint32_t caller, struct text lines, bool is_native)
{
    for (const char *end = lines.data + lines.size; end > lines.data;) {
        const char *before = memrchr(lines.data, '\n', (size_t)(end - lines.data));
        struct text line = between(before ? before + 1 : lines.data, end);
        struct frame frame = {.caller = caller, .native = is_native};
        if ((is_native ? parse_native : parse_python)(line, &frame))
            caller = feed_stack(feed, &frame);
        end = before ? before : lines.data;
    }
    return caller;
}
