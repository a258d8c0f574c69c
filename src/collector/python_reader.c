#include "collector/python_reader.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "collector/python_codes.h"
#include "collector/python_lines.h"

#define MAX_THREADS 8192
#define MAX_TRIES 4
#define KNOWN_STACKS 512
/* With one, a loop of tiny calls gave a wrong line in 2 stacks of 100. */
#define CONFIRMING_WALKS 2
/* Looking for threads that may have no Python state gets this part of the time at most. */
#define LISTING_SHARE 20

struct listed_thread {
    uint64_t address;
    uint32_t thread;
};

struct python_reader {
    struct python_layout layout; /* a copy, which the job cannot change under us */
    bool refused;
    struct job_memory memory;
    struct python_codes codes;
    struct listed_thread *states; /* newest first */
    size_t state_count, state_capacity;
    int64_t next_listing_ns;
    struct known_stack {
        uint64_t hash;
        uint32_t stack;
    } known[KNOWN_STACKS];
};

/* Innermost first. */
struct walk {
    struct raw_frame {
        uint64_t address, code, offset;
    } frames[PYTHON_MAX_FRAMES];
    size_t count;
};

static struct python_reader *reader_of(struct watched *watched)
{
    if (!watched->python && watched->ring->python.ready) {
        struct python_reader *reader = watched->python = xcalloc(1, sizeof *reader);
        reader->layout = watched->ring->python.layout;
        reader->memory.fd = watched->memory_fd;
        char byte;
        /* A process that has ended reads as empty, which is no refusal. */
        reader->refused = pread(watched->memory_fd, &byte, 1, (off_t)reader->layout.code_type) < 0;
        if (reader->refused)
            process_note(&watched->process, "Samples have no Python stacks: %s.",
                         watched->memory_fd < 0 ? "the process could not open /proc/self/mem"
                                                : "the system refuses reads of /proc/PID/mem");
    }
    return watched->python && !watched->python->refused ? watched->python : NULL;
}

/* Clears `*sound` on failure. */
static uint64_t field(struct python_reader *reader, uint64_t object, int offset, size_t size,
                      bool *sound)
{
    uint64_t value = 0;
    *sound = *sound && job_memory_read(&reader->memory, object + (uint64_t)offset, &value, size);
    return value;
}

/* 0 if the state is gone, or its thread has yet to start or has ended. */
static uint32_t thread_of(struct python_reader *reader, uint64_t state)
{
    bool sound = true;
    uint64_t pthread = field(reader, state, reader->layout.outside.pthread, 8, &sound);
    int32_t thread;
    return pthread && job_memory_read_direct(&reader->memory,
                                             pthread + (uint64_t)reader->layout.thread_id, &thread,
                                             sizeof thread)
               ? (uint32_t)MAX(thread, 0)
               : 0;
}

static uint64_t innermost_frame(struct python_reader *reader, uint64_t state, bool *sound)
{
    const struct python_frame_layout *layout = &reader->layout.frame;
    uint64_t frame = field(reader, state, layout->thread_frame, 8, sound);
    if (frame && layout->indirect_frame != PYTHON_NO_FIELD)
        frame = field(reader, frame, layout->indirect_frame, 8, sound);
    return frame;
}

/* Those in Python code only: until its thread starts, a state may name the one that made it. */
static void list_threads(struct python_reader *reader)
{
    int64_t begin_ns = clock_ns(CLOCK_MONOTONIC);
    job_memory_forget(&reader->memory);
    reader->state_count = 0;
    bool sound = true;
    uint64_t state = field(reader, reader->layout.first_thread, 0, 8, &sound), landmark = 0;
    for (size_t steps = 1; state && state != landmark && steps <= MAX_THREADS; steps++) {
        bool has_frame = true;
        uint32_t thread = innermost_frame(reader, state, &has_frame) ? thread_of(reader, state) : 0;
        if (thread) {
            ARRAY_RESERVE(reader->states, reader->state_capacity, reader->state_count + 1);
            reader->states[reader->state_count++] = (struct listed_thread){state, thread};
        }
        /* A list that changes under us may seem to loop. */
        if ((steps & (steps - 1)) == 0)
            landmark = state;
        state = field(reader, state, PYTHON_NEXT_THREAD_AT, 8, &sound);
    }
    int64_t end_ns = clock_ns(CLOCK_MONOTONIC);
    reader->next_listing_ns = end_ns + MIN((end_ns - begin_ns) * LISTING_SHARE,
                                           (int64_t)reader->state_count * 100 * NS_PER_US);
}

/* The same frames as the job's own walk takes. */
static bool walk_frames(struct python_reader *reader, uint64_t state, struct walk *walk)
{
    const struct python_frame_layout *layout = &reader->layout.frame;
    job_memory_forget(&reader->memory);
    bool sound = true;
    uint64_t frame = innermost_frame(reader, state, &sound);
    walk->count = 0;
    for (int steps = 0; frame && walk->count < PYTHON_MAX_FRAMES;
         frame = field(reader, frame, layout->previous, 8, &sound)) {
        if (++steps > 4 * PYTHON_MAX_FRAMES)
            return false;
        if (layout->owner != PYTHON_NO_FIELD &&
            field(reader, frame, layout->owner, 1, &sound) >= PYTHON_FIRST_INTERNAL_OWNER)
            continue;
        uint64_t code = field(reader, frame, layout->code, 8, &sound) & ~3ULL;
        uint64_t offset = layout->bytecode == PYTHON_NO_FIELD
                              ? (uint64_t)((int64_t)(int32_t)field(reader, frame,
                                                                   layout->instruction, 4, &sound) *
                                           layout->index_scale)
                              : field(reader, frame, layout->instruction, 8, &sound) - code -
                                    (uint64_t)layout->bytecode;
        if (code && (int64_t)offset >= 0)
            walk->frames[walk->count++] = (struct raw_frame){frame, code, offset};
    }
    return sound;
}

/*
 * The thread runs on while it is read, so a frame counts only if every walk found it under the
 * same callers. Gives the place in `first` of the innermost such frame; its count if none is.
 */
static size_t confirmed_from(const struct walk *first, const struct walk *second)
{
    size_t at = first->count, other = second->count;
    /* Of a deep stack, each walk holds only an inner part. */
    if (at == PYTHON_MAX_FRAMES && other) {
        size_t found = at;
        while (found && first->frames[found - 1].address != second->frames[other - 1].address)
            found--;
        at = found ? found : at;
    }
    if (other == PYTHON_MAX_FRAMES && at)
        while (other && second->frames[other - 1].address != first->frames[at - 1].address)
            other--;
    size_t confirmed = first->count;
    while (at-- && other-- && first->frames[at].address == second->frames[other].address &&
           first->frames[at].code == second->frames[other].code) {
        confirmed = at;
        if (first->frames[at].offset != second->frames[other].offset)
            break;
    }
    return confirmed;
}

/* From 3.11 a frame that has returned stays readable, on top of whatever was called next. */
static bool has_returned(struct python_reader *reader, const struct python_view *view,
                         struct raw_frame frame)
{
    const struct python_layout *layout = view->layout;
    if (layout->frame.bytecode == PYTHON_NO_FIELD)
        return false;
    const struct python_code *code = python_codes_find(&reader->codes, view, frame.code);
    if (!code || frame.offset >= code->bytecode.size)
        return true;
    uint8_t opcode = (uint8_t)code->bytecode.data[frame.offset];
    return opcode == layout->outside.returns[0] || opcode == layout->outside.returns[1];
}

static uint32_t intern(struct watched *watched, const struct python_view *view,
                       const struct walk *walk, size_t innermost)
{
    uint32_t stack = NO_STACK;
    job_memory_forget(view->memory);
    while (innermost < walk->count && has_returned(watched->python, view, walk->frames[innermost]))
        innermost++;
    for (size_t i = walk->count; i-- > innermost;) {
        struct raw_frame raw = walk->frames[i];
        const struct python_code *code = python_codes_find(&watched->python->codes, view, raw.code);
        if (!code || raw.offset > INT32_MAX)
            break;
        if (text_equal(code->file, text_of(PYTHON_SHIM_FILE)))
            continue;
        /* A generator loses its caller when it yields. */
        if (!stack && code->is_generator && walk->count < PYTHON_MAX_FRAMES)
            break;
        struct frame frame = {.caller = stack, .function = code->function, .file = code->file};
        frame.line = python_line_at(code->line_table, view->layout->minor_version, code->first_line,
                                    (uint32_t)raw.offset);
        stack = frames_push(&watched->frames, &frame);
    }
    return stack;
}

/* An address names the same code for as long as no code is freed. */
static uint32_t recall_or_intern(struct watched *watched, const struct python_view *view,
                                 const struct walk *walk, size_t innermost)
{
    uint64_t hash = hash_mix(hash_mix(1, view->frees_before), walk->count);
    for (size_t i = innermost; i < walk->count; i++)
        hash = hash_mix(hash_mix(hash, walk->frames[i].code), walk->frames[i].offset);
    struct known_stack *known = &watched->python->known[hash % KNOWN_STACKS];
    if (known->hash != hash || !known->stack || view->map->code_frees != view->frees_before)
        *known = (struct known_stack){hash, intern(watched, view, walk, innermost)};
    return known->stack;
}

/* For a thread that is in motion, a walk that fails is no reason to give up. */
static bool walk_soundly(struct python_reader *reader, uint64_t state, struct walk *walk)
{
    for (int i = 0; i < MAX_TRIES; i++)
        if (walk_frames(reader, state, walk))
            return true;
    return false;
}

static uint32_t read_stack(struct watched *watched, struct listed_thread state)
{
    struct python_reader *reader = watched->python;
    const struct python_map *map = &watched->ring->python;
    uint32_t stack = NO_STACK;
    for (int tries = 0; !stack && tries < MAX_TRIES; tries++) {
        struct python_view view = {&reader->memory, &reader->layout, map, map->code_frees};
        struct walk first, again;
        if (!walk_soundly(reader, state.address, &first) || !first.count)
            break;
        size_t innermost = 0;
        for (int i = 0; i < CONFIRMING_WALKS && innermost < first.count; i++) {
            size_t confirmed = walk_soundly(reader, state.address, &again)
                                   ? confirmed_from(&first, &again)
                                   : first.count;
            innermost = MAX(innermost, confirmed);
        }
        if (thread_of(reader, state.address) != state.thread)
            break;
        stack = recall_or_intern(watched, &view, &first, innermost);
    }
    return stack;
}

static uint32_t read_listed(struct watched *watched, uint32_t thread)
{
    const struct python_reader *reader = watched->python;
    for (size_t i = 0; i < reader->state_count; i++)
        if (reader->states[i].thread == thread)
            return read_stack(watched, reader->states[i]);
    return NO_STACK;
}

uint32_t python_reader_stack(struct watched *watched, uint32_t thread)
{
    struct python_reader *reader = reader_of(watched);
    if (!reader)
        return NO_STACK;
    uint32_t stack = read_listed(watched, thread);
    if (stack || clock_ns(CLOCK_MONOTONIC) < reader->next_listing_ns)
        return stack;
    list_threads(reader);
    return read_listed(watched, thread);
}

size_t python_reader_all(struct watched *watched, struct python_thread *threads, size_t capacity)
{
    struct python_reader *reader = reader_of(watched);
    if (!reader || !capacity)
        return 0;
    list_threads(reader);
    uint32_t main_thread = (uint32_t)watched->process.id.pid;
    threads[0] = (struct python_thread){main_thread, read_listed(watched, main_thread)};
    size_t count = threads[0].stack != NO_STACK;
    for (size_t i = reader->state_count; i-- > 0 && count < capacity;) {
        struct listed_thread state = reader->states[i];
        uint32_t stack = state.thread == main_thread ? NO_STACK : read_stack(watched, state);
        if (stack)
            threads[count++] = (struct python_thread){state.thread, stack};
    }
    return count;
}

void python_reader_free(struct watched *watched)
{
    if (!watched->python)
        return;
    python_codes_free(&watched->python->codes);
    free(watched->python->states);
    free(watched->python);
    watched->python = NULL;
}
