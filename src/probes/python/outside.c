#include "probes/python/outside.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes/python/api.h"
#include "recorder/peek.h"
#include "recorder/recorder.h"

#define OLDEST_MINOR 7
#define INTERPRETER_AT 16
#define RULER_SIZE (1 << 20)
#define RULER_MARKED (16 << 10)

static const struct python_outside_layout layouts[] = {
    {176, 32, 36, 112},            /* 3.7 */
    {176, 36, 40, 120},            /* 3.8 */
    {176, 36, 40, 120},            /* 3.9 */
    {176, 36, 40, 120},            /* 3.10 */
    {152, 48, 72, 136, {83, 83}},  /* 3.11 */
    {136, 48, 68, 136, {83, 121}}, /* 3.12 */
    {152, 48, 68, 136, {36, 103}}, /* 3.13 */
    {152, 48, 68, 136, {35, 35}},  /* 3.14 */
};

static uint64_t field(const void *object, int offset, size_t size)
{
    uint64_t value = 0;
    return peek(&value, (const char *)object + offset, size) ? value : UINT64_MAX;
}

static bool number_is_at(PyObject *code, const char *name, int offset)
{
    return (long long)field(code, offset, sizeof(int)) ==
           python_take_integer(python_attribute(code, name));
}

static bool prove_code(const struct python_layout *layout, PyObject *code)
{
    PyObject *table = python_attribute(code, py.minor_version >= 10 ? "co_linetable" : "co_lnotab");
    PyObject *bytecode = python_attribute(code, "co_code");
    const struct python_outside_layout *outside = &layout->outside;
    bool proven = table && bytecode && field(code, PYTHON_TYPE_AT, 8) == layout->code_type &&
                  field(code, outside->line_table, 8) == (uintptr_t)table &&
                  number_is_at(code, "co_flags", outside->flags) &&
                  number_is_at(code, "co_firstlineno", outside->first_line);
    if (proven && layout->frame.bytecode != PYTHON_NO_FIELD) {
        int last = (int)field(bytecode, PYTHON_SIZE_AT, 8) - 2;
        proven = field(bytecode, PYTHON_BYTES_AT + last, 1) == outside->returns[0];
    }
    py.Py_DecRef(bytecode);
    py.Py_DecRef(table);
    return proven;
}

/*
 * Two fields move between patch releases, and each has a function that only reads it. Given
 * memory in which every number is its own offset, such a function tells where the field is.
 */
static bool find_threads(struct python_layout *layout, const void *thread_state)
{
    void *(*first_of)(const void *) = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    void *(*next_of)(const void *) = dlsym(RTLD_DEFAULT, "PyThreadState_Next");
    dlerror();
    if (!first_of || !next_of)
        return false;
    uint32_t *ruler =
        mmap(NULL, RULER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ruler == MAP_FAILED)
        return false;
    for (uint32_t offset = 0; offset < RULER_MARKED; offset += sizeof *ruler)
        ruler[offset / sizeof *ruler] = offset;
    int first_at = (int)(uint32_t)(uintptr_t)first_of(ruler);
    clockid_t clock = 0;
    pthread_getcpuclockid((pthread_t)ruler, &clock);
    layout->thread_id = ~(clock >> 3); /* how the kernel numbers a thread's clock */
    munmap(ruler, RULER_SIZE);

    const char *interpreter = (const char *)field(thread_state, INTERPRETER_AT, 8);
    layout->first_thread = (uintptr_t)interpreter + (uint64_t)first_at;
    uint64_t first = field(interpreter, first_at, 8);
    return first != UINT64_MAX && first == (uintptr_t)first_of(interpreter) &&
           field(thread_state, PYTHON_NEXT_THREAD_AT, 8) == (uintptr_t)next_of(thread_state) &&
           field(thread_state, layout->outside.pthread, 8) == (uint64_t)pthread_self() &&
           field((void *)pthread_self(), layout->thread_id, 4) == (uint64_t)syscall(SYS_gettid);
}

void python_outside_publish(const struct python_frame_layout *frame, const void *thread_state,
                            PyObject *code)
{
    size_t index = MIN((size_t)(py.minor_version - OLDEST_MINOR), COUNT_OF(layouts) - 1);
    struct python_layout layout = {py.minor_version, *frame, layouts[index],
                                   .code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type")};
    layout.evaluator = (uintptr_t)dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    if (prove_code(&layout, code) && find_threads(&layout, thread_state))
        recorder_offer_python(&layout);
    else
        recorder_note("Samples have no Python stacks: this Python 3.%d has an unknown layout.",
                      py.minor_version);
}
