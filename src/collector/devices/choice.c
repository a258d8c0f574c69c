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

int choose_gpu(const struct device_request *request, const struct candidates *candidates,
               struct error *err)
{
    const struct device_variables *variables = &request->variables;
    if (candidates->count == 1 && request->device.index == 0)
        return 0;
    if (!variables->are_known)
        return confirm(request, candidates, UNKNOWN, "the job's variables cannot be read", err);
    const char *doubt = "NVML lists no such GPU";
    char entry[sizeof candidates->items->uuid];
    copy_entry(variables->visible, request->device.index, entry, sizeof entry);
    int64_t ordinal = variables->has_visible ? number_parse(entry) : request->device.index;
    int guess = UNKNOWN;
    if (ordinal >= 0)
        guess = by_ordinal(candidates, ordinal, variables->in_bus_order, &doubt);
    else if (*entry)
        guess = by_uuid(candidates, entry);
    else
        doubt = "CUDA_VISIBLE_DEVICES names fewer GPUs";
    return confirm(request, candidates, guess, doubt, err);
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
int choose_npu(const struct device_request *request, const struct candidates *candidates,
               struct error *err)
{
    const struct device_variables *variables = &request->variables;
    if (candidates->count == 1 && request->device.index == 0)
        return 0;
    if (!variables->are_known)
        return confirm(request, candidates, UNKNOWN, "the job's variables cannot be read", err);
    int64_t logic = request->device.index;
    if (*variables->visible) {
        char entry[24];
        copy_entry(variables->visible, request->device.index, entry, sizeof entry);
        int64_t by_place = number_parse(entry);
        if (!is_listed(variables->visible, logic))
            logic = by_place;
        else if (by_place >= 0 && by_place != logic)
            return confirm(request, candidates, UNKNOWN,
                           "its number is both a place in ASCEND_RT_VISIBLE_DEVICES and another "
                           "entry of it",
                           err);
    }
    return confirm(request, candidates, logic < candidates->count ? (int)logic : UNKNOWN,
                   "DCMI lists no such NPU", err);
}
