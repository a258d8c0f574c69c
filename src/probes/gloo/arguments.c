#include "probes/gloo/arguments.h"

#include "probes/python/api.h"
#include "probes/torch/layout.h"
#include "recorder/peek.h"
#include "recorder/recorder.h"

#define OPTIONS_WORDS 8

/* By dtype, in PyTorch's order. 0 where elements are not whole bytes. */
static const uint8_t element_sizes[] = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2,
                                        0, 0, 1, 1, 1, 1, 2, 1, 1, 1, 1,  2, 4, 8, 0, 0,
                                        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,  0, 1, 1};

struct vector {
    word begin, end, capacity;
};

static struct torch_layout layout;
static int root_words[NO_ROOT] = {-1, -1, -1, -1};

/* Sets the root to two values in turn, and sees which word of the C++ object follows. */
static int find_root_word(PyObject *options)
{
    static const char *const settings[] = {"0x1234567", "0x7654321"};
    unsigned candidates = (1U << OPTIONS_WORDS) - 1;
    PyObject *globals = python_new_globals();
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        PyObject *root = python_evaluate(settings[i], PYTHON_EVAL_INPUT, globals);
        const void *object;
        int64_t words[OPTIONS_WORDS];
        bool readable = root && py.PyObject_SetAttrString(options, "rootRank", root) == 0 &&
                        peek(&object, (char *)options + py.header_size, sizeof object) &&
                        peek(words, object, sizeof words);
        py.PyErr_Clear();
        long long wanted = python_take_integer(root);
        for (unsigned at = 0; at < OPTIONS_WORDS; at++)
            if (!readable || words[at] != wanted)
                candidates &= ~(1U << at);
    }
    py.Py_DecRef(globals);
    return __builtin_ffs((int)candidates) - 1;
}

void gloo_arguments_examine(void)
{
    static const char *const classes[NO_ROOT] = {"BroadcastOptions", "ReduceOptions",
                                                 "GatherOptions", "ScatterOptions"};
    torch_find_tensor_layout(&layout);
    PyObject *module = python_attribute(python_loaded_module("torch._C"), "_distributed_c10d");
    for (int kind = 0; module && kind < NO_ROOT; kind++) {
        PyObject *options = py.PyObject_CallMethod(module, classes[kind], NULL);
        py.PyErr_Clear();
        if (options)
            root_words[kind] = find_root_word(options);
        py.Py_DecRef(options);
    }
    py.Py_DecRef(module);
}

void gloo_arguments_note(void)
{
    if (!layout.dtype)
        recorder_note("The sizes of gloo's collectives are not recorded: this PyTorch's tensors "
                      "have an unknown layout.");
    for (int kind = 0; kind < NO_ROOT; kind++)
        if (root_words[kind] < 0)
            recorder_note("The roots of gloo's collectives are not all recorded: this PyTorch's "
                          "options have an unknown layout.");
}

int64_t gloo_tensor_bytes(word tensor)
{
    const char *implementation = FIELD_AT(const char *, tensor, 0);
    /* A sparse tensor is of another class, and holds fewer elements than it says. */
    if (!layout.dtype || FIELD_AT(const void *, implementation, 0) != layout.plain_vtable)
        return -1;
    uint16_t dtype = FIELD_AT(uint16_t, implementation, layout.dtype);
    if (dtype >= COUNT_OF(element_sizes) || !element_sizes[dtype])
        return -1;
    return FIELD_AT(int64_t, implementation, layout.element_count) * element_sizes[dtype];
}

static int64_t sum_over(word vector, size_t item_size, int64_t (*bytes_of)(word))
{
    struct vector items = FIELD_AT(struct vector, vector, 0);
    int64_t sum = 0;
    for (word item = items.begin; item < items.end; item += item_size) {
        int64_t bytes = bytes_of(item);
        if (bytes < 0)
            return -1;
        sum += bytes;
    }
    return sum;
}

int64_t gloo_list_bytes(word tensors)
{
    return sum_over(tensors, sizeof(void *), gloo_tensor_bytes);
}

int64_t gloo_lists_bytes(word lists)
{
    return sum_over(lists, sizeof(struct vector), gloo_list_bytes);
}

int gloo_root(enum rooted_options kind, word options)
{
    if (kind == NO_ROOT || root_words[kind] < 0)
        return -1;
    return (int)FIELD_AT(int64_t, options, root_words[kind] * sizeof(int64_t));
}
