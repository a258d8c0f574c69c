#include "collector/devices/choice.h"

#include "base/number_list.h"

#define UNKNOWN (-1)

/* Empty if the list is shorter. */
static void copy_entry(const char *list, uint32_t index, char *entry, size_t capacity)
{
    for (; index && *list; index--) {
        list += strcspn(list, ",");
        list += *list == ',';
    }
    list += strspn(list, " ");
    text_copy(entry, capacity, (struct text){list, strcspn(list, ", ")});
}

/*
 * The variables may have changed since the runtime read them, so the library's own list of
 * processes outranks a guess from them.
 */
static int confirm(const struct device_request *request, const struct candidates *candidates,
                   int guess, const char *doubt, struct error *err)
{
    if (guess != UNKNOWN && candidates->runs_process(guess, request->pid))
        return guess;
    int found = UNKNOWN, count = 0;
    for (int i = 0; i < candidates->count; i++) {
        if (i != guess && candidates->runs_process(i, request->pid)) {
            found = i;
            count++;
        }
    }
    if (count == 1)
        return found;
    if (guess != UNKNOWN && !count)
        return guess;
    return error_set(err, "which device that is cannot be told, as %s",
                     guess == UNKNOWN ? doubt
                                      : "the process runs on others than its variables say");
}

static int by_uuid(const struct candidates *candidates, const char *prefix)
{
    int found = UNKNOWN;
    for (int i = 0; i < candidates->count; i++) {
        if (!text_starts_with(text_of(candidates->items[i].uuid), prefix))
            continue;
        if (found != UNKNOWN)
            return UNKNOWN;
        found = i;
    }
    return found;
}

/* CUDA puts the fastest first and the rest in bus order, so equal models are in bus order. */
static int by_ordinal(const struct candidates *candidates, int64_t ordinal, bool in_bus_order,
                      const char **doubt)
{
    const struct candidate *items = candidates->items;
    int found = UNKNOWN;
    for (int i = 0; i < candidates->count; i++) {
        if (items[i].is_instance) {
            *doubt = "MIG is on: name the instance's UUID in CUDA_VISIBLE_DEVICES";
            return UNKNOWN;
        }
        if (!in_bus_order && strcmp(items[i].model, items[0].model) != 0) {
            *doubt = "the GPUs differ: set CUDA_DEVICE_ORDER=PCI_BUS_ID";
            return UNKNOWN;
        }
        int64_t before = 0;
        for (int other = 0; other < candidates->count; other++)
            before += items[other].bus_address < items[i].bus_address;
        found = before == ordinal ? i : found;
    }
    return found;
}

static int guess_gpu(const struct device_request *request, const struct candidates *candidates,
                     const char **doubt)
{
    const struct device_variables *variables = &request->variables;
    *doubt = "NVML lists no such GPU";
    char entry[sizeof candidates->items->uuid];
    copy_entry(variables->visible, request->device.index, entry, sizeof entry);
    int64_t ordinal = variables->has_visible ? number_parse(entry) : request->device.index;
    if (ordinal >= 0)
        return by_ordinal(candidates, ordinal, variables->in_bus_order, doubt);
    if (*entry)
        return by_uuid(candidates, entry);
    *doubt = "CUDA_VISIBLE_DEVICES names fewer GPUs";
    return UNKNOWN;
}

static bool is_listed(const char *list, int64_t number)
{
    char entry[24];
    for (uint32_t i = 0; i < MAX_DEVICES; i++) {
        copy_entry(list, i, entry, sizeof entry);
        if (number_parse(entry) == number)
            return true;
    }
    return false;
}

/* AscendCL numbers the visible devices from 0, while the layers below it may give logic ids. */
static int guess_npu(const struct device_request *request, const struct candidates *candidates,
                     const char **doubt)
{
    const char *visible = request->variables.visible;
    int64_t logic = request->device.index;
    if (*visible) {
        char entry[24];
        copy_entry(visible, request->device.index, entry, sizeof entry);
        int64_t by_place = number_parse(entry);
        if (!is_listed(visible, logic)) {
            logic = by_place;
        } else if (by_place >= 0 && by_place != logic) {
            *doubt =
                "its number is both a place in ASCEND_RT_VISIBLE_DEVICES and another entry of it";
            return UNKNOWN;
        }
    }
    *doubt = "DCMI lists no such NPU";
    return logic < candidates->count ? (int)logic : UNKNOWN;
}

int choose_device(const struct device_request *request, const struct candidates *candidates,
                  struct error *err)
{
    uint32_t index = request->device.index;
    if (request->task != READ_FOR_PROCESS)
        return (int64_t)index < candidates->count ? (int)index
                                                  : error_set(err, "it is no longer listed");
    if (candidates->count == 1 && index == 0)
        return 0;
    const char *doubt = "the job's variables cannot be read";
    int guess = UNKNOWN;
    if (request->variables.are_known)
        guess = (request->device.kind == DEVICE_NPU ? guess_npu : guess_gpu)(request, candidates,
                                                                             &doubt);
    return confirm(request, candidates, guess, doubt, err);
}
