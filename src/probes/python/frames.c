#include "probes/python/frames.h"

#include <dlfcn.h>

#include "probes/python/api.h"
#include "probes/python/outside.h"
#include "probes/python/strings.h"
#include "recorder/code.h"
#include "recorder/peek.h"
#include "recorder/recorder.h"

#define OLDEST_MINOR 7
#define NONE PYTHON_NO_FIELD
#define SEEN_WORDS 1024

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

HOT_DATA struct python_frame_layout python_frame_layout;
__thread struct python_anchor python_anchor;

static const struct python_frame_layout *const layout = &python_frame_layout;
static bool are_read;
static int (*line_of)(const void *code, int offset);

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

/* Innermost first. */
static inline __attribute__((always_inline)) size_t walk(struct raw_frame *frames, size_t limit,
                                                         bool carefully)
{
    const char *frame = py.PyGILState_GetThisThreadState();
    if (frame)
        frame = pointer_at(frame, layout->thread_frame, carefully);
    if (frame && layout->indirect_frame != NONE)
        frame = pointer_at(frame, layout->indirect_frame, carefully);
    size_t count = 0;
    for (size_t steps = 0; frame && count < limit && steps < PYTHON_MAX_LINKS;
         steps++, frame = pointer_at(frame, layout->previous, carefully)) {
        if (layout->owner != NONE &&
            word_at(frame, layout->owner, 1, carefully) >= PYTHON_FIRST_INTERNAL_OWNER)
            continue;
        intptr_t code = word_at(frame, layout->code, sizeof code, carefully) & ~(intptr_t)3;
        intptr_t offset =
            layout->bytecode == NONE
                ? (intptr_t)(int)word_at(frame, layout->instruction, sizeof(int), carefully) *
                      layout->index_scale
                : word_at(frame, layout->instruction, sizeof code, carefully) - code -
                      layout->bytecode;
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
            python_read_string(pointer_at(code, layout->file, false), file_room, sizeof file_room);
        struct text function = python_read_string(pointer_at(code, layout->function, false),
                                                  function_room, sizeof function_room);
        if (text_equal(file, text_of(PYTHON_SHIM_FILE)))
            continue;
        int line = line_of(code, (int)frames[count].offset);
        stack = stack_push(stack, function, file, (uint32_t)MAX(line, 0));
    }
    return stack;
}

uint32_t python_learn_stack(uint64_t hash)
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
    const char *thread = python_is_shutting_down() ? NULL : py.PyGILState_GetThisThreadState();
    return thread ? python_stack_of(thread) : NO_STACK;
}

bool python_frames_are_read(void)
{
    return are_read;
}

void python_frames_anchor(void)
{
    python_frames_release();
    const char *thread = are_read ? py.PyGILState_GetThisThreadState() : NULL;
    const char *frame = thread ? python_top_frame(thread) : NULL;
    python_anchor = (struct python_anchor){frame, python_hash_frames(frame)};
}

void python_frames_release(void)
{
    python_anchor = (struct python_anchor){0};
}

/* Every Python process compiles this, so it is as short as it can be. */
static const char check_source[] = "def inner():\n"
                                   "    check()\n"
                                   "def outer():\n"
                                   "    pass\n"
                                   "    return inner()\n";
static bool check_passed;

/* Borrowed. */
static PyObject *code_of(PyObject *globals, const char *function)
{
    return py.PyFunction_GetCode(py.PyDict_GetItemString(globals, function));
}

static bool is_frame_of(struct raw_frame frame, PyObject *code, int line)
{
    PyObject *file = python_attribute(code, "co_filename");
    PyObject *function = python_attribute(code, "co_name");
    bool matches = frame.code == (const char *)code && frame.offset < 1000 &&
                   pointer_at(frame.code, layout->file, true) == (const char *)file &&
                   pointer_at(frame.code, layout->function, true) == (const char *)function &&
                   line_of(code, (int)frame.offset) == line;
    py.Py_DecRef(file);
    py.Py_DecRef(function);
    return matches;
}

static PyObject *check(PyObject *globals, PyObject *arguments, PyObject *keywords)
{
    (void)arguments;
    (void)keywords;
    struct raw_frame frames[2];
    check_passed = walk(frames, 2, true) == 2 &&
                   is_frame_of(frames[0], code_of(globals, "inner"), 2) &&
                   is_frame_of(frames[1], code_of(globals, "outer"), 5);
    return python_none();
}

static bool passes_self_check(PyObject *globals)
{
    static struct python_method method = {"check", check, PYTHON_VARARGS_AND_KEYWORDS};
    PyObject *function = py.PyCFunction_NewEx(&method, globals, NULL);
    if (globals && function && py.PyDict_SetItemString(globals, "check", function) == 0)
        py.Py_DecRef(python_evaluate(check_source, PYTHON_FILE_INPUT, globals));
    PyObject *outer = globals ? py.PyDict_GetItemString(globals, "outer") : NULL;
    if (outer)
        py.Py_DecRef(py.PyObject_CallMethod(outer, "__call__", NULL));
    py.PyErr_Clear();
    py.Py_DecRef(function);
    return check_passed && python_check_strings();
}

/* In a type, the destructor follows a size, the name and two sizes. */
static bool watch_code_objects(void)
{
    char *type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    if (!type)
        return false;
    void (**destructor)(void *) = (void (**)(void *))(type + py.header_size + 4 * sizeof(void *));
    if (!code_of_library_at((uintptr_t)*destructor).size)
        return false;
    free_code = *destructor;
    *destructor = on_free_code;
    return true;
}

void python_frames_start(void)
{
    line_of = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    dlerror();
    /* A newer Python may still have the newest layout, and the check will tell. */
    size_t index = MIN((size_t)(py.minor_version - OLDEST_MINOR), COUNT_OF(layouts) - 1);
    python_frame_layout = layouts[index];
    PyObject *globals = python_new_globals();
    if (python_lifetime_start() && line_of && py.header_size == 16 && passes_self_check(globals) &&
        watch_code_objects()) {
        are_read = true;
        stack_offer_reader(read_stack);
        python_outside_publish(layout, py.PyGILState_GetThisThreadState(),
                               code_of(globals, "outer"));
    } else {
        recorder_note("Python stacks are not recorded: this Python 3.%d has an unknown layout.",
                      py.minor_version);
    }
    py.Py_DecRef(globals);
}
