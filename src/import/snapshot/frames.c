#include "import/snapshot/frames.h"

#include <stdlib.h>

#define MAX_NAME_SIZE 1024

/* By default PyTorch records C++ frames too: a hundred or more of its dispatcher and of Python. */
enum frame_use {
    FRAME_PYTHON,
    FRAME_AUTOGRAD,    /* on a device, backward has a thread without Python frames */
    FRAME_LAST_RESORT, /* a C++ program's own, kept if the stack has none of the above */
    FRAME_PLUMBING,
};

struct known_frame {
    struct frame frame;
    enum frame_use use;
};

static bool holds(struct text text, const char *part)
{
    return memmem(text.data, text.size, part, strlen(part)) != NULL;
}

static bool is_native(const struct frame *frame)
{
    static const char *const endings[] = {".c",   ".cc", ".cpp", ".cxx", ".cu",
                                          ".cuh", ".h",  ".hpp", ".S",   ".so"};
    const char *end = frame->file.data + frame->file.size;
    const char *dot = memrchr(frame->file.data, '.', frame->file.size);
    struct text ending = dot ? (struct text){dot, (size_t)(end - dot)} : text_of("");
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_equal(ending, text_of(endings[i])))
            return true;
    return !text_equal(ending, text_of(".py")) &&
           (!frame->line || !frame->file.size || holds(frame->function, "::"));
}

static enum frame_use use_of(const struct frame *frame)
{
    struct text name = frame->function;
    if (!frame->native)
        return FRAME_PYTHON;
    if (text_starts_with(name, "torch::autograd::Engine::evaluate_function") ||
        text_starts_with(name, "torch::autograd::AccumulateGrad::apply") ||
        (text_starts_with(name, "torch::autograd::generated::") && holds(name, "::apply(")))
        return FRAME_AUTOGRAD;
    return holds(name, "c10::") || holds(name, "c10_npu::") || holds(name, "at::") ||
                   text_starts_with(name, "torch::") || text_starts_with(name, "torch_npu::")
               ? FRAME_PLUMBING
               : FRAME_LAST_RESORT;
}

static struct text short_text(const struct pickle *pickle, pickle_value value)
{
    struct text text = pickle_text(pickle, value);
    return (struct text){text.data, MIN(text.size, MAX_NAME_SIZE)};
}

static const struct known_frame *frame_of(struct snapshot_frames *frames, pickle_value dict)
{
    uint64_t *place = map_at(&frames->places, dict);
    if (*place)
        return &frames->known[*place - 1];
    *place = frames->places.count;
    pickle_value values[COUNT_OF(frames->keys)];
    pickle_find(frames->pickle, dict, frames->keys, COUNT_OF(values), values);
    int64_t line = pickle_integer(frames->pickle, values[2], 0);
    struct frame frame = {.line = line > 0 && line <= INT32_MAX ? (uint32_t)line : 0,
                          .function = short_text(frames->pickle, values[0]),
                          .file = short_text(frames->pickle, values[1])};
    frame.native = is_native(&frame);
    enum frame_use use = use_of(&frame);
    const char *arguments = memchr(frame.function.data, '(', frame.function.size);
    if (use == FRAME_AUTOGRAD && arguments)
        frame.function.size = (size_t)(arguments - frame.function.data);
    if (text_equal(frame.file, text_of("??")))
        frame.file.size = 0;
    ARRAY_RESERVE(frames->known, frames->known_capacity, *place);
    frames->known[*place - 1] = (struct known_frame){frame, use};
    return &frames->known[*place - 1];
}

void snapshot_frames_init(struct snapshot_frames *frames, struct pickle *pickle, struct feed *feed)
{
    *frames = (struct snapshot_frames){
        pickle,
        feed,
        {pickle_word(pickle, "name"), pickle_word(pickle, "filename"), pickle_word(pickle, "line")},
    };
}

uint32_t snapshot_frames_stack(struct snapshot_frames *frames, pickle_value list)
{
    const uint64_t *known = map_find(&frames->stacks, list);
    if (known)
        return (uint32_t)*known;
    pickle_list(frames->pickle, list, &frames->items);
    enum frame_use worst_kept = FRAME_LAST_RESORT;
    for (size_t i = 0; i < frames->items.count && worst_kept == FRAME_LAST_RESORT; i++)
        if (frame_of(frames, frames->items.values[i])->use <= FRAME_AUTOGRAD)
            worst_kept = FRAME_AUTOGRAD;
    uint32_t stack = NO_STACK;
    for (size_t i = frames->items.count; i-- > 0;) {
        struct known_frame call = *frame_of(frames, frames->items.values[i]);
        call.frame.caller = stack;
        if (call.use <= worst_kept)
            stack = feed_stack(frames->feed, &call.frame);
    }
    *map_at(&frames->stacks, list) = stack;
    return stack;
}

void snapshot_frames_free(struct snapshot_frames *frames)
{
    map_free(&frames->stacks);
    map_free(&frames->places);
    free(frames->known);
    free(frames->items.values);
}
