#include "probes/python/frames.h"

#include <dlfcn.h>

#include "probes/python/api.h"
#include "probes/python/outside.h"
#include "probes/python/strings.h"
#include "recorder/peek.h"
#include "recorder/recorder.h"
#include "recorder/stack_cache.h"
#include "recorder/stacks.h"

#define OLDEST_MINOR 7
#define NONE PYTHON_NO_FIELD
#define SEEN_WORDS 1024
/* Python puts frames of its own between the job's. */
#define MAX_LINKS (4 * PYTHON_MAX_FRAMES)

/* Offsets by minor version. A self-check proves them before they are used. */
static const struct python_frame_layout layouts[] = {
    {24, NONE, 24, 32, 104, NONE, NONE, 96, 104, 1},  /* 3.7 */
    {24, NONE, 24, 32, 104, NONE, NONE, 104, 112, 1}, /* 3.8 */
    {24, NONE, 24, 32, 104, NONE, NONE, 104, 112, 1}, /* 3.9 */
    {24, NONE, 24, 32, 96, NONE, NONE, 104, 112, 2},  /* 3.10 */
    {56, 8, 48, 32, 56, NONE, 184, 112, 120},         /* 3.11 */
    {56, 0, 8, 0, 56, 70, 192, 112, 120},             /* 3.12 */
    {72, NONE, 8, 0, 56, 70, 200, 112, 120},          /* 3.13 */
    {72, NONE, 8, 0, 56, 74, 208, 112, 120},          /* 3.14 */
};

static struct python_frame_layout layout;
static bool reads_stacks;
static void *(*this_thread)(void);
static int (*line_of)(const void *code, int offset);

static int never(void)
{
    return 0;
}

int (*python_is_finalizing)(void) = never;

/* A frame that waits for a call to return. Until then its thread's state and its callers last. */
static __thread struct anchor {
    const char *thread, *frame;
    uint64_t hash; /* of it and its callers */
} anchor;

/* A filter of the code objects in cached stacks. Python reuses a freed one's address at once. */
static _Atomic uint64_t seen_code[SEEN_WORDS];
static void (*free_code)(void *code);

struct raw_frame {
    const char *code;
    intptr_t offset;
};

static inline intptr_t word_at(const char *object, int offset, size_t size, bool carefully)
{
    intptr_t word = 0;
    if (carefully)
        return peek(&word, object + offset, size) ? word : 0;
    memcpy(&word, object + offset, size);
    return word;
}

static inline const char *pointer_at(const char *object, int offset, bool carefully)
{
    return (const char *)word_at(object, offset, sizeof(void *), carefully);
}

static inline const char *top_frame(const char *thread, bool carefully)
{
    const char *frame = thread ? pointer_at(thread, layout.thread_frame, carefully) : NULL;
    return frame && layout.indirect_frame != NONE
               ? pointer_at(frame, layout.indirect_frame, carefully)
               : frame;
}

/* Innermost first. */
static inline __attribute__((always_inline)) size_t walk(struct raw_frame *frames, size_t limit,
                                                         bool carefully)
{
    const char *frame = top_frame(this_thread(), carefully);
    size_t count = 0;
    for (size_t steps = 0; frame && count < limit && steps < MAX_LINKS;
         steps++, frame = pointer_at(frame, layout.previous, carefully)) {
        if (layout.owner != NONE &&
            word_at(frame, layout.owner, 1, carefully) >= PYTHON_FIRST_INTERNAL_OWNER)
            continue;
        intptr_t code = word_at(frame, layout.code, sizeof code, carefully) & ~(intptr_t)3;
        intptr_t offset =
            layout.bytecode == NONE
                ? (intptr_t)(int)word_at(frame, layout.instruction, sizeof(int), carefully) *
                      layout.index_scale
                : word_at(frame, layout.instruction, sizeof code, carefully) - code -
                      layout.bytecode;
        if (code && offset >= 0)
            frames[count++] = (struct raw_frame){(const char *)code, offset};
    }
    return count;
}

static _Atomic uint64_t *seen_word(const void *code, uint64_t *bit)
{
    uint64_t hash = stack_hash_add(0, (uintptr_t)code);
    *bit = 1ULL << hash % 64;
    return &seen_code[hash / 64 % SEEN_WORDS];
}

static void on_free_code(void *code)
{
    struct ring *ring = recorder_attachment->ring;
    if (ring)
        ring->python.freed_at[python_code_slot((uintptr_t)code)] = ++ring->python.code_frees;
    uint64_t bit;
    if (*seen_word(code, &bit) & bit) {
        /* In this order, a stack that is cached meanwhile either is forgotten or keeps its marks.
         */
        for (size_t i = 0; i < SEEN_WORDS; i++)
            atomic_store_explicit(&seen_code[i], 0, memory_order_relaxed);
        stack_cache_forget();
    }
    free_code(code);
}

static uint32_t intern(const struct raw_frame *frames, size_t count)
{
    uint32_t stack = NO_STACK;
    while (count--) {
        const char *code = frames[count].code;
        uint64_t bit;
        _Atomic uint64_t *word = seen_word(code, &bit);
        *word |= bit;
        char file_room[RECORD_MAX_NAME], function_room[PYTHON_MAX_FUNCTION_NAME];
        struct text file =
            python_read_string(pointer_at(code, layout.file, false), file_room, sizeof file_room);
        struct text function = python_read_string(pointer_at(code, layout.function, false),
                                                  function_room, sizeof function_room);
        if (text_equal(file, text_of(PYTHON_SHIM_FILE)))
            continue;
        int line = line_of(code, (int)frames[count].offset);
        stack = stack_push(stack, function, file, (uint32_t)MAX(line, 0));
    }
    return stack;
}

/* From 3.11 on, a frame points into its code object, so one word tells both code and place. */
static inline __attribute__((always_inline)) uint64_t hash_frames(const char *frame,
                                                                  bool by_pointer)
{
    const char *stop = anchor.frame;
    uint64_t hash = 0;
    for (int links = MAX_LINKS; frame != stop; frame = pointer_at(frame, layout.previous, false)) {
        if (!frame || !links--)
            return hash;
        uint64_t place = (uint64_t)word_at(frame, layout.instruction,
                                           by_pointer ? sizeof(void *) : sizeof(int), false);
        if (!by_pointer)
            place = place << 44 ^ (uintptr_t)pointer_at(frame, layout.code, false);
        hash = stack_hash_add_quickly(hash, place);
    }
    return stack_hash_add_quickly(hash, anchor.hash);
}

static inline __attribute__((always_inline)) uint64_t hash_stack(const char *frame)
{
    return LIKELY(layout.bytecode != NONE) ? hash_frames(frame, true) : hash_frames(frame, false);
}

static __attribute__((noinline)) uint32_t learn_stack(uint64_t hash)
{
    struct raw_frame frames[PYTHON_MAX_FRAMES];
    uint32_t stack = intern(frames, walk(frames, PYTHON_MAX_FRAMES, false));
    if (stack != NO_STACK)
        stack_cache_add(hash, stack);
    return stack;
}

static uint32_t read_stack(void)
{
    /* Shutdown frees the frames of daemon threads that are still running. */
    if (UNLIKELY(python_is_shutting_down()))
        return NO_STACK;
    const char *frame = top_frame(anchor.thread ?: this_thread(), false);
    if (UNLIKELY(!frame))
        return NO_STACK;
    uint64_t hash = stack_hash_add(hash_stack(frame), stack_cache_seed());
    return stack_cache_find(hash) ?: learn_stack(hash);
}

void python_frames_anchor(void)
{
    python_frames_release();
    if (!reads_stacks)
        return;
    const char *thread = this_thread(), *frame = top_frame(thread, false);
    uint64_t hash = hash_stack(frame);
    anchor = (struct anchor){thread, frame, hash};
}

void python_frames_release(void)
{
    anchor = (struct anchor){0};
}

static const char check_source[] = "def inner():\n"
                                   "    check(inner.__code__, outer.__code__)\n"
                                   "def outer():\n"
                                   "    pass\n"
                                   "    inner()\n"
                                   "outer()\n";
static bool check_passed;

static bool is_frame_of(struct raw_frame frame, PyObject *code, int line)
{
    PyObject *file = python_attribute(code, "co_filename");
    PyObject *function = python_attribute(code, "co_name");
    bool matches = frame.code == (const char *)code && frame.offset < 1000 &&
                   pointer_at(frame.code, layout.file, true) == (const char *)file &&
                   pointer_at(frame.code, layout.function, true) == (const char *)function &&
                   line_of(code, (int)frame.offset) == line;
    py.Py_DecRef(file);
    py.Py_DecRef(function);
    return matches;
}

static PyObject *check(PyObject *self, PyObject *codes, PyObject *keywords)
{
    (void)self;
    (void)keywords;
    struct raw_frame frames[2];
    check_passed = walk(frames, 2, true) == 2 &&
                   is_frame_of(frames[0], py.PyTuple_GetItem(codes, 0), 2) &&
                   is_frame_of(frames[1], py.PyTuple_GetItem(codes, 1), 5);
    py.Py_IncRef(codes); /* any result will do */
    return codes;
}

static bool passes_self_check(void)
{
    static struct python_method method = {"check", check, PYTHON_VARARGS_AND_KEYWORDS};
    PyObject *globals = python_new_globals(), *function = py.PyCFunction_NewEx(&method, NULL, NULL);
    if (globals && function && py.PyDict_SetItemString(globals, "check", function) == 0)
        py.Py_DecRef(python_evaluate(check_source, PYTHON_FILE_INPUT, globals));
    bool strings_work = python_check_strings(globals);
    py.Py_DecRef(function);
    py.Py_DecRef(globals);
    return check_passed && strings_work;
}

/* In a type, the destructor follows a size, the name and two sizes. */
static bool watch_code_objects(void)
{
    char *type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    if (!type)
        return false;
    void (**destructor)(void *) = (void (**)(void *))(type + py.header_size + 4 * sizeof(void *));
    Dl_info of_type, of_destructor;
    if (!dladdr(type, &of_type) || !dladdr((void *)*destructor, &of_destructor))
        return false;
    free_code = *destructor;
    *destructor = on_free_code;
    return true;
}

void python_frames_start(void)
{
    this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    line_of = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    int (*is_finalizing)(void) =
        dlsym(RTLD_DEFAULT, py.minor_version >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    python_is_finalizing = is_finalizing ?: never;
    dlerror();
    /* A newer Python may still have the newest layout, and the check will tell. */
    size_t index = MIN((size_t)(py.minor_version - OLDEST_MINOR), COUNT_OF(layouts) - 1);
    layout = layouts[index];
    if (this_thread && line_of && is_finalizing && py.header_size == 16 && passes_self_check() &&
        watch_code_objects()) {
        reads_stacks = true;
        stack_offer_reader(read_stack);
        python_outside_publish(&layout, this_thread());
    } else {
        recorder_note("Python stacks are not recorded: this Python 3.%d has an unknown layout.",
                      py.minor_version);
    }
}
