#include "probes/torch/ranges.h"

#include <pthread.h>

#include "base/number_list.h"
#include "probes/torch/phases.h"
#include "recorder/foreign_call.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/steps.h"
#include "recorder/symbols.h"

#define FUNCTION_END "_ZN2at14RecordFunction3endEv"
#define FUNCTION_VTABLE "_ZTVN2at14RecordFunctionE"
#define ENTER "_ZN5torch8autograd8profiler25record_function_enter_newERK"
#define NEW_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
/* Two string ABIs, each with c10::optional (up to 2.1) or std::optional. */
#define ENTER_SYMBOLS(X)                            \
    X(0, ENTER NEW_STRING "RKSt8optionalIS7_E")     \
    X(1, ENTER NEW_STRING "RKN3c108optionalIS7_EE") \
    X(2, ENTER "SsRKSt8optionalISsE")               \
    X(3, ENTER "SsRKN3c108optionalISsEE")

#define BUCKETS 512
#define BUCKET_SIZE 8
/* The holder of a RecordFunction starts with a vtable and reference counts. */
#define MAX_HOLDER_WORDS 6

enum meaning { MEANS_NOTHING, MEANS_OPTIMIZER_STEP, MEANS_NUMBERED_STEP };

struct open_range {
    uint64_t span, phase_span;
    uintptr_t optimizer;
    enum meaning meaning;
};

/* Every RecordFunction's end looks here, so a miss reads one cache line. */
static _Alignas(64) const void *_Atomic open_functions[BUCKETS][BUCKET_SIZE];
static struct open_range open_ranges[BUCKETS][BUCKET_SIZE];
static HOT_DATA _Atomic int open_count;

static const void *function_vtable;
__thread uintptr_t torch_next_optimizer;
static __thread const void *outer_optimizer_range;

/*
 * A closure, which in Lightning is the whole training step, is no work of the optimizer's. Where
 * the last step() ran a backward pass, the phase of the next begins only after that pass.
 */
static __thread struct closure {
    uintptr_t optimizer; /* whose last step() ran one */
    bool is_awaited, has_run;
    uint64_t phase_span;
    char class_name[48];
} closure;

static size_t bucket_of(const void *function)
{
    return (size_t)((uintptr_t)function * 0x9e3779b97f4a7c15ULL >> 32) % BUCKETS;
}

static int find(size_t bucket, const void *function)
{
    for (int i = 0; i < BUCKET_SIZE; i++)
        if (atomic_load_explicit(&open_functions[bucket][i], memory_order_relaxed) == function)
            return i;
    return -1;
}

static struct open_range *claim(const void *function)
{
    size_t bucket = bucket_of(function);
    if (find(bucket, function) >= 0)
        return NULL;
    for (int i = 0; i < BUCKET_SIZE; i++) {
        const void *free_place = NULL;
        if (atomic_compare_exchange_strong(&open_functions[bucket][i], &free_place, function)) {
            open_count++;
            return &open_ranges[bucket][i];
        }
    }
    recorder_note("Some PyTorch ranges are missing: over a thousand were open at once.");
    return NULL;
}

/* "Optimizer.step#AdamW.step" gives "AdamW". */
static struct text optimizer_class(struct text name)
{
    const char *start = (const char *)memchr(name.data, '#', name.size) + 1;
    return (struct text){start, strcspn(start, ".")};
}

static void interpret(struct open_range *range, const void *function, struct text name)
{
    bool steps = text_starts_with(name, OPTIMIZER_STEP_PREFIX);
    /* A subclass that calls super().step(), or a wrapper around another optimizer, is one step. */
    if (steps && !outer_optimizer_range) {
        outer_optimizer_range = function;
        range->meaning = MEANS_OPTIMIZER_STEP;
        range->optimizer = torch_next_optimizer ? torch_next_optimizer : text_hash(name) | 1;
        torch_next_optimizer = 0;
        closure.has_run = false;
        closure.is_awaited = closure.optimizer == range->optimizer;
        if (closure.is_awaited)
            text_copy(closure.class_name, sizeof closure.class_name, optimizer_class(name));
    } else if (text_starts_with(name, "ProfilerStep#")) {
        int64_t number = number_parse(name.data + strlen("ProfilerStep#"));
        if (number >= 0 && steps_numbered_begin(number))
            range->meaning = MEANS_NUMBERED_STEP;
    }
    if (steps ? !closure.is_awaited : text_starts_with(name, "Optimizer.zero_grad#"))
        range->phase_span = record_span_begin(SPAN_PHASE, PHASE_OPTIMIZER, optimizer_class(name));
}

void torch_ranges_backward_end(void)
{
    closure.has_run = true;
    if (closure.is_awaited)
        closure.phase_span =
            record_span_begin(SPAN_PHASE, PHASE_OPTIMIZER, text_of(closure.class_name));
    closure.is_awaited = false;
}

static void end_closure(uintptr_t optimizer)
{
    record_span_end(closure.phase_span);
    if (closure.has_run || closure.optimizer == optimizer)
        closure = (struct closure){closure.has_run ? optimizer : 0};
}

void torch_range_begin(const void *function, enum span_kind kind, struct text name)
{
    struct open_range *range = claim(function);
    if (!range)
        return;
    *range = (struct open_range){0};
    if (kind == SPAN_RANGE && !torch_is_compiling())
        interpret(range, function, name);
    range->span = record_span_begin(kind, PHASE_NONE, name);
}

void torch_range_end(const void *function)
{
    if (!atomic_load_explicit(&open_count, memory_order_relaxed))
        return;
    size_t bucket = bucket_of(function);
    int place = find(bucket, function);
    if (place < 0)
        return;
    struct open_range range = open_ranges[bucket][place];
    open_functions[bucket][place] = NULL;
    open_count--;
    if (range.meaning == MEANS_OPTIMIZER_STEP)
        end_closure(range.optimizer);
    record_span_end(range.span);
    record_span_end(range.phase_span);
    if (range.meaning == MEANS_OPTIMIZER_STEP) {
        outer_optimizer_range = NULL;
        steps_optimizer_end(range.optimizer);
    } else if (range.meaning == MEANS_NUMBERED_STEP) {
        steps_numbered_end();
    }
}

static HOT_DATA void *_Atomic real_end;

EXPORTED __attribute__((hot)) void on_function_end(void *function) __asm__(FUNCTION_END);
void on_function_end(void *function)
{
    void (*end)(void *) = symbol_cached(&real_end, FUNCTION_END);
    if (LIKELY(end && !atomic_load_explicit(&open_count, memory_order_relaxed)))
        return end(function);
    if (end)
        end(function);
    torch_range_end(function);
}

/* The RecordFunction lies at an offset that differs by version. Its vtable proves the place. */
static void entered(const void *const *holder, const char *name)
{
    if (!function_vtable || !holder || recorder_is_paused())
        return;
    for (size_t at = 1; at < MAX_HOLDER_WORDS; at++) {
        if (holder[at] == function_vtable) {
            torch_range_begin(&holder[at], SPAN_RANGE, text_of(name));
            return;
        }
    }
    recorder_note("PyTorch's record_function has an unknown layout: its ranges and optimizer "
                  "steps are seen only on detailed steps.");
}

static void *_Atomic real_enters[4];

/* Either string starts with its text. */
#define DEFINE_INTERPOSER(index, symbol)                                              \
    OBJECT_INTERPOSER(on_enter_##index, symbol, const char *const *name, word extra)  \
    {                                                                                 \
        struct foreign_call enter = {                                                 \
            symbol_cached(&real_enters[index], symbol), result, {(word)name, extra}}; \
        const void *const **holder = result;                                          \
        *holder = NULL;                                                               \
        if (enter.function)                                                           \
            foreign_call(&enter);                                                     \
        entered(*holder, *name);                                                      \
        return result;                                                                \
    }
ENTER_SYMBOLS(DEFINE_INTERPOSER)

static bool can_see_enter(void)
{
#define OR_FOUND(index, symbol) || symbol_cached(&real_enters[index], symbol)
    return false ENTER_SYMBOLS(OR_FOUND);
}

static void forget_parent(void)
{
    outer_optimizer_range = NULL;
    closure = (struct closure){0};
    for (size_t bucket = 0; open_count && bucket < BUCKETS; bucket++)
        for (size_t i = 0; i < BUCKET_SIZE; i++)
            if (open_functions[bucket][i])
                open_functions[bucket][i] = NULL;
    open_count = 0;
}

void torch_ranges_start(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
    /* An object points past its vtable's offset and type words. */
    const void *const *vtable = symbol_find(FUNCTION_VTABLE);
    if (vtable && symbol_cached(&real_end, FUNCTION_END) && can_see_enter())
        function_vtable = vtable + 2;
    else
        recorder_note("This PyTorch's record_function cannot be hooked: its ranges and optimizer "
                      "steps are seen only on detailed steps.");
}
