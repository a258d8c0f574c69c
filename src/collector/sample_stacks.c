#include "collector/sample_stacks.h"

#include "base/clock.h"
#include "collector/job_memory.h"
#include "collector/libraries.h"
#include "collector/python_reader.h"
#include "collector/thread_look.h"
#include "collector/unwind.h"

/* By how much of the thread's own time the Python stack may follow the tick. */
#define AT_ONCE_NS (20 * NS_PER_US)
#define PROMPT_NS (300 * NS_PER_US)
#define JOINABLE_NS NS_PER_MS
/* How many return addresses on each side of the interpreter's border must still be in place. */
#define CHECKED_INSIDE 2
#define CHECKED_OUTSIDE 5
/* The rest of the collector's share is for Python frames. */
#define NATIVE_SHARE ((MAX_STACKS - RING_STACKS) / 4 * 3)

static uint32_t push_label(struct watched *watched, uint32_t caller, const char *label)
{
    struct frame frame = {0, caller, .native = true, text_of(label), text_of("")};
    return frames_push(&watched->frames, &frame);
}

static uint32_t push_kernel(struct watched *watched, uint32_t caller)
{
    return push_label(watched, caller, "(kernel)");
}

uint32_t sample_stack_kernel(struct watched *watched)
{
    return push_kernel(watched, NO_STACK);
}

uint32_t sample_stack_missed(struct watched *watched)
{
    return push_label(watched, NO_STACK, "(not sampled)");
}

/* NO_STACK if it is new and there is no room. */
static uint32_t push_function(struct sample_stacks *stacks, struct watched *watched,
                              uint32_t caller, struct library *library, uint64_t function)
{
    const uint64_t words[] = {caller, (uintptr_t)library, function};
    uint64_t key = text_hash((struct text){(const char *)words, sizeof words});
    const uint64_t *known = map_find(&stacks->native, key);
    if (known)
        return (uint32_t)*known;
    if (watched->frames.own_count >= NATIVE_SHARE) {
        process_note(&watched->process,
                     "The table of sampled stacks is full: new stacks lack their inner calls.");
        return NO_STACK;
    }
    struct frame frame = {0, caller, .native = true, text_of("(generated code)"), text_of("")};
    if (library)
        library_name_function(library, function, &frame);
    return (uint32_t)(*map_at(&stacks->native, key) = frames_push(&watched->frames, &frame));
}

/* Adds the innermost `count` frames, by function, and the kernel below them. */
static uint32_t push_native(struct sample_stacks *stacks, struct watched *watched, uint32_t stack,
                            const struct native_stack *native, size_t count, bool in_kernel)
{
    if (count && count == native->count && !native->is_whole)
        stack = push_label(watched, stack, "(unknown callers)");
    const struct library *last_nameless = NULL;
    while (count--) {
        struct code_place place = native->frames[count].place;
        uint64_t function = place.library ? library_function_at(place.library, place.offset) : 0;
        bool repeats = !function && place.library && place.library == last_nameless;
        last_nameless = function ? NULL : place.library;
        uint32_t callee =
            repeats ? stack : push_function(stacks, watched, stack, place.library, function);
        if (!callee)
            return stack;
        stack = callee;
    }
    return in_kernel ? push_kernel(watched, stack) : stack;
}

/* How many frames lie below the interpreter; all, if it is not among them. */
static size_t count_below_python(struct sample_stacks *stacks, struct watched *watched,
                                 const struct native_stack *native)
{
    if (!stacks->interpreter.library && watched->ring->python.ready)
        symboliser_locate(&watched->frames.symboliser, watched->process.id.pid,
                          watched->ring->python.layout.evaluator, &stacks->interpreter);
    const struct library *interpreter = stacks->interpreter.library;
    size_t count = 0;
    while (count < native->count &&
           (!interpreter || native->frames[count].place.library != interpreter))
        count++;
    return count;
}

/* Once a call has returned, the next ones write over its return addresses. */
struct call_check {
    const struct clock_record *tick;
    struct job_memory *memory;
    size_t kept;
    bool changed;
};

static void check_slot(struct call_check *check, uint64_t slot)
{
    uint64_t offset = slot - check->tick->registers[REGISTER_SP], now;
    if (offset >= check->tick->stack_size || check->changed)
        return;
    check->changed = !job_memory_read(check->memory, slot, &now, sizeof now) ||
                     memcmp(&now, check->tick->stack + offset, sizeof now) != 0;
    check->kept += !check->changed;
}

static struct call_check check_call(const struct sample_stacks *stacks,
                                    const struct watched *watched, const struct clock_record *tick,
                                    const struct native_stack *native, size_t border)
{
    static struct job_memory memory;
    memory.fd = watched->memory_fd;
    job_memory_forget(&memory);
    struct call_check check = {tick, &memory};
    size_t end = MIN(border + CHECKED_OUTSIDE, native->count);
    for (size_t i = border - MIN(border, CHECKED_INSIDE); i < end; i++)
        check_slot(&check, native->frames[i].return_slot);
    /* Kernels in assembly often cannot be unwound. Then all that points to the interpreter counts.
     */
    uint64_t word;
    for (size_t at = 0; border == native->count && at + sizeof word <= tick->stack_size;
         at += sizeof word) {
        memcpy(&word, tick->stack + at, sizeof word);
        word &= CODE_ADDRESS_MASK;
        if (stacks->interpreter.begin <= word && word < stacks->interpreter.end)
            check_slot(&check, tick->registers[REGISTER_SP] + at);
    }
    return check;
}

/* A thread that has not run since the tick is still where it was. */
static int64_t lateness_ns(const struct task_clock *clock, const struct clock_record *tick)
{
    int64_t wall_ns = clock_ns(CLOCK_MONOTONIC) - tick->monotonic_ns;
    return wall_ns <= PROMPT_NS ? wall_ns : task_clock_read(clock) - tick->cpu_ns;
}

static bool is_runnable(const struct watched *watched, uint32_t thread)
{
    struct thread_look look;
    return thread_look(watched->process.id.pid, thread, &look) && look.is_runnable;
}

uint32_t sample_stack(struct sample_stacks *stacks, struct watched *watched, uint32_t thread,
                      const struct task_clock *clock, const struct clock_record *tick)
{
    /* First, as each microsecond counts. A later tick that is waiting has the better claim. */
    bool is_overtaken = task_clock_has_records(clock);
    uint32_t python = python_reader_stack(watched, thread);
    int64_t late_ns = python ? lateness_ns(clock, tick) : 0;
    /* Any moment of a running thread is as good a sample as another. A sleeping one's is none. */
    bool is_fair = late_ns <= PROMPT_NS || (!is_overtaken && is_runnable(watched, thread));

    struct native_stack native;
    unwind(&native, tick, &watched->frames.symboliser, watched->process.id.pid);
    size_t below = count_below_python(stacks, watched, &native);
    bool met_python = below < native.count;
    if (!python ? !met_python : !met_python && native.is_whole)
        return push_native(stacks, watched, NO_STACK, &native, native.count, tick->in_kernel);
    if (!python || !is_fair) {
        uint32_t unread = push_label(watched, NO_STACK,
                                     python ? "(Python stack read too late)" : "(no Python stack)");
        return push_native(stacks, watched, unread, &native, below, tick->in_kernel);
    }
    if ((!below && !tick->in_kernel) || late_ns > JOINABLE_NS)
        return python;
    struct call_check check = check_call(stacks, watched, tick, &native, below);
    bool joins =
        !check.changed && (check.kept || late_ns <= (native.count ? AT_ONCE_NS : PROMPT_NS));
    return joins ? push_native(stacks, watched, python, &native, below, tick->in_kernel) : python;
}

void sample_stacks_free(struct sample_stacks *stacks)
{
    map_free(&stacks->native);
}
