#include "probes/torch/layout.h"

#include <stdio.h>

#include "base/macros.h"
#include "probes/python/api.h"
#include "recorder/peek.h"
#include "recorder/recorder.h"
#include "recorder/symbols.h"

/* How far into each object to look. All reads of torch's memory go through peek(). */
#define FUNCTION_WORDS 48
#define TENSOR_WORDS 26
#define LIST_WORDS 6
#define STORAGE_WORDS 6

/* Making these draws no random number, starts no thread and touches no device. */
static const char make_tensors[] =
    "import torch\n"
    "f = torch._C._VariableFunctions\n"
    "a = f.empty((3, 5, 7), dtype=torch.float32, device='cpu')\n"
    "b = f.empty((2, 1, 4, 1, 6, 11), dtype=torch.int16, device='cpu')\n"
    "c = f.empty((13,), dtype=torch.bool, device='cpu')\n";
static const char run_operators[] = "f.is_same_size(a, b)\n"
                                    "f.atleast_1d((a, b))\n"
                                    "f.empty((1,), device='cpu')\n";
static const struct known_tensor {
    const char *name;
    uint64_t rank, element_count, sizes[6];
    uint16_t dtype;
} known[] = {
    {"a", 3, 105, {3, 5, 7}, 6},
    {"b", 6, 528, {2, 1, 4, 1, 6, 11}, 2},
    {"c", 1, 13, {13}, 11},
};

/* Callbacks take no context. */
static struct torch_layout *found;
static const char *tensors[COUNT_OF(known)];
static int64_t sequence_with_autograd, sequence_without;

struct torch_callback torch_callback_for(void *start, void (*end)(const void *, void *))
{
    struct torch_callback callback = {start, end, .probability = 1, .needs_inputs = true};
    memset(callback.scopes, true, sizeof callback.scopes);
    return callback;
}

static bool is_known_pair(const void *address, uint32_t *tag)
{
    struct ivalue pair[2];
    if (!peek(pair, address, sizeof pair) || pair[0].payload != tensors[0] ||
        pair[1].payload != tensors[1] || pair[0].tag != pair[1].tag)
        return false;
    *tag = pair[0].tag;
    return true;
}

static void find_inputs(const void *function)
{
    const void *words[FUNCTION_WORDS];
    for (size_t i = 1; i + 1 < FUNCTION_WORDS && !found->inputs; i++) {
        if (i == 1 && !peek(words, function, sizeof words))
            return;
        if ((uintptr_t)words[i + 1] == 2 && is_known_pair(words[i], &found->tensor_tag)) {
            found->inputs = i * sizeof *words;
            sequence_with_autograd = (int64_t)words[i - 1];
        }
    }
}

static void find_list(struct ivalues inputs)
{
    struct ivalue list;
    const struct ivalue *words[LIST_WORDS];
    if (inputs.count != 1 || !peek(&list, inputs.items, sizeof list) ||
        !peek(words, list.payload, sizeof words))
        return;
    uint32_t tag;
    for (size_t i = 1; i + 1 < LIST_WORDS; i++) {
        if ((uintptr_t)words[i + 1] - (uintptr_t)words[i] == 2 * sizeof list &&
            is_known_pair(words[i], &tag)) {
            found->list_items = i * sizeof(void *);
            found->list_tag = list.tag;
        }
    }
}

static __attribute__((used)) void inspect(const void *function)
{
    const char *name = found->name(function);
    if (strcmp(name, "aten::is_same_size") == 0)
        find_inputs(function);
    else if (found->inputs && strcmp(name, "aten::atleast_1d") == 0)
        find_list(FIELD_AT(struct ivalues, function, found->inputs));
    else if (found->inputs && strcmp(name, "aten::empty") == 0)
        sequence_without = FIELD_AT(int64_t, function, found->inputs - sizeof(int64_t));
}
TORCH_START_CALLBACK(on_known_operator, inspect);

/* Builds a RecordFunction of each scope, to see which byte follows it. */
static void find_function_fields(void)
{
    void (*construct)(void *, uint8_t) = symbol_find("_ZN2at14RecordFunctionC1ENS_11RecordScopeE");
    void (*destroy)(void *) = symbol_find("_ZN2at14RecordFunctionD1Ev");
    if (!construct || !destroy)
        return;
    _Alignas(16) int64_t backward[256] = {0}, user[256] = {0};
    construct(backward, SCOPE_BACKWARD);
    construct(user, SCOPE_USER);
    for (size_t i = 1; i < FUNCTION_WORDS && !found->scope; i++)
        if ((uint8_t)backward[i] == SCOPE_BACKWARD && (uint8_t)user[i] == SCOPE_USER &&
            (uint64_t)user[i - 1] == found->thread_id())
            found->scope = i * sizeof *user;
    /* The forward thread, a handle and a flag come just before a debug handle of -1. */
    for (size_t i = found->inputs / sizeof *user + 5; found->inputs && i < FUNCTION_WORDS; i++) {
        if (user[i] == -1) {
            found->forward_thread = user[i - 3] == 0 ? (i - 3) * sizeof *user : 0;
            break;
        }
    }
    destroy(user);
    destroy(backward);
}

static bool has_sizes_at(const uint64_t *words, size_t at, const struct known_tensor *tensor)
{
    uint64_t sizes[COUNT_OF(tensor->sizes)];
    size_t size = tensor->rank * sizeof *sizes;
    return words[at] == tensor->rank &&
           peek(sizes, tensor_sizes((const char *)words, at * sizeof *words), size) &&
           memcmp(sizes, tensor->sizes, size) == 0;
}

static void find_tensor_fields(void)
{
    union {
        uint64_t words[TENSOR_WORDS + INLINE_SIZES + 1];
        uint16_t shorts[TENSOR_WORDS * 4];
    } copies[COUNT_OF(known)] = {0};
    for (size_t t = 0; t < COUNT_OF(known); t++)
        if (!peek(&copies[t], tensors[t], TENSOR_WORDS * sizeof(uint64_t)))
            return;
    memcpy(&found->plain_vtable, copies[0].words, sizeof found->plain_vtable);
    for (size_t at = 4; at < COUNT_OF(copies[0].shorts) && !found->dtype; at++) {
        bool sizes = at % 4 == 0, element_count = sizes, dtype = found->element_count;
        for (size_t t = 0; t < COUNT_OF(known); t++) {
            sizes = sizes && has_sizes_at(copies[t].words, at / 4, &known[t]);
            element_count &= copies[t].words[at / 4] == known[t].element_count;
            dtype &= copies[t].shorts[at] == known[t].dtype;
        }
        if (sizes && !found->rank)
            found->rank = at * sizeof(uint16_t);
        if (element_count && found->rank)
            found->element_count = at * sizeof(uint16_t);
        if (dtype)
            found->dtype = at * sizeof(uint16_t);
    }
}

static const char *find_functions(void)
{
    found->add_callback = symbol_find("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
    found->remove_callback = symbol_find("_ZN2at14removeCallbackEm");
    found->name = symbol_find("_ZNK2at14RecordFunction4nameEv");
    found->is_async = symbol_find("_ZNK2at14RecordFunction7isAsyncEv");
    found->thread_id = symbol_find("_ZN2at14RecordFunction15currentThreadIdEv");
    if (!found->add_callback || !found->remove_callback || !found->name || !found->is_async ||
        !found->thread_id)
        return "its operator callbacks were not found";
    found->next_sequence = symbol_find("_ZN2at15sequence_number4peekEv");
    found->undefined_tensor = symbol_find("_ZN3c1019UndefinedTensorImpl10_singletonE");
    const void *const *vtable = symbol_find("_ZTVN2at6native16NestedTensorImplE");
    found->nested_vtable = vtable ? vtable + 2 : NULL;
    return NULL;
}

static bool run(const char *source, PyObject *globals)
{
    PyObject *result = python_evaluate(source, PYTHON_FILE_INPUT, globals);
    py.Py_DecRef(result);
    return result != NULL;
}

static void ask_addresses(const char *addresses[COUNT_OF(known)], const char *attribute,
                          PyObject *globals)
{
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        char source[64];
        snprintf(source, sizeof source, "%s.%s", known[i].name, attribute);
        addresses[i] =
            (const char *)python_take_integer(python_evaluate(source, PYTHON_EVAL_INPUT, globals));
    }
}

/* The first offset at which each of the objects holds its own pointer, or 0. */
static size_t find_pointer(const char *const *objects, const char *const *pointers, size_t words)
{
    for (size_t at = sizeof(void *); at < words * sizeof(void *); at += sizeof(void *)) {
        size_t t = 0;
        for (const char *held; t < COUNT_OF(known); t++)
            if (!objects[t] || !peek(&held, objects[t] + at, sizeof held) || !held ||
                held != pointers[t])
                break;
        if (t == COUNT_OF(known))
            return at;
    }
    return 0;
}

static void find_storage(PyObject *globals)
{
    const char *storages[COUNT_OF(known)], *blocks[COUNT_OF(known)];
    ask_addresses(storages, "untyped_storage()._cdata", globals);
    ask_addresses(blocks, "data_ptr()", globals);
    found->storage = find_pointer(tensors, storages, TENSOR_WORDS);
    found->storage_data = found->storage ? find_pointer(storages, blocks, STORAGE_WORDS) : 0;
}

static bool examine_tensors(PyObject *globals)
{
    if (!run(make_tensors, globals))
        return false;
    ask_addresses(tensors, "_cdata", globals);
    find_tensor_fields();
    return true;
}

static const char *examine(PyObject *globals)
{
    if (!examine_tensors(globals))
        return "the self-check could not make its tensors";
    if (recorder_settings()->accesses)
        find_storage(globals);
    sequence_with_autograd = -1;
    sequence_without = 0;
    uint64_t handle = found->add_callback(torch_callback_for(on_known_operator, NULL));
    bool ran = run(run_operators, globals);
    find_function_fields();
    found->remove_callback(handle);
    if (found->next_sequence && found->forward_thread && sequence_without == -1 &&
        sequence_with_autograd == (int64_t)found->next_sequence())
        found->sequence = found->inputs - sizeof(int64_t);
    return ran && found->scope ? NULL : "its operator records have an unknown layout";
}

const char *torch_find_layout(struct torch_layout *layout)
{
    found = layout;
    *layout = (struct torch_layout){0};
    const char *failure = find_functions();
    if (failure)
        return failure;
    PyObject *globals = python_new_globals();
    failure = examine(globals);
    py.Py_DecRef(globals);
    return failure;
}

void torch_find_tensor_layout(struct torch_layout *layout)
{
    found = layout;
    *layout = (struct torch_layout){0};
    PyObject *globals = python_new_globals();
    examine_tensors(globals);
    py.Py_DecRef(globals);
}
