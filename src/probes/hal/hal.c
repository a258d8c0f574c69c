/* Device memory as the Ascend driver hands it out, whatever the route above it. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "model/driver_modules.h"
#include "probes/hal/caveats.h"
#include "probes/hal/interface.h"
#include "probes/python/lifetime.h"
#include "recorder/blocks.h"
#include "recorder/devices.h"
#include "recorder/recorder.h"
#include "recorder/stack_cache.h"
#include "recorder/stacks.h"
#include "recorder/symbols.h"

#define MODULE_TAG 0x6d6f64756c65ULL /* keeps these hashes apart from those of other stacks */

/* A job may have no probe of operators, and a level that was asked for still has single blocks. */
static void offer_blocks_as_detail(const struct settings *settings)
{
    if (settings->level < LEVEL_OP)
        return;
    struct process_facts *facts = recorder_edit_facts();
    if (!facts->can_record_operators)
        facts->detailed_from_start = settings->steps.count
                                         ? number_list_has(&settings->steps, settings->first_step)
                                         : !settings->is_timed;
    facts->can_record_operators = true;
    recorder_release_facts();
}

static void read_settings(void)
{
    hal_note_settings();
    offer_blocks_as_detail(recorder_settings());
}

static uint32_t with_module(uint32_t caller, uint32_t module)
{
    uint64_t hash = stack_hash_add(MODULE_TAG, stack_cache_seed());
    hash = stack_hash_add(stack_hash_add(hash, caller), module);
    uint32_t stack = stack_cache_find(hash);
    if (stack != NO_STACK)
        return stack;
    char label[32];
    if (driver_module_name(module))
        snprintf(label, sizeof label, MODULE_LABEL "%s)", driver_module_name(module));
    else
        snprintf(label, sizeof label, MODULE_LABEL "%u)", module);
    stack = stack_push(caller, text_of(label), text_of(""), 0);
    stack_cache_add(hash, stack);
    return stack;
}

static void record_request(int result, uint32_t device, uint32_t module, void *const *block,
                           uint64_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if ((result && result != HAL_OUT_OF_MEMORY) || device >= ANY_DEVICE || recorder_is_paused() ||
        !recorder_attach())
        return;
    int saved_errno = errno;
    pthread_once(&once, read_settings);
    struct pool_id pool = {devices_npu_of(device), POOL_DRIVER};
    if (result)
        record_out_of_memory(pool, bytes, with_module(stack_current(), module));
    else if (block && !source_is_off(SOURCE_MEMORY))
        record_allocation(pool, (uintptr_t)*block, bytes, with_module(stack_current(), module));
    errno = saved_errno;
}

static int give_back(int (*release)(void *), void *block)
{
    /* What the job still held at its end is the answer, and shutdown would wipe it. */
    if (block && !recorder_is_paused() && !python_is_shutting_down())
        record_free((struct pool_id){{DEVICE_NPU, ANY_DEVICE}, POOL_DRIVER}, (uintptr_t)block);
    return release ? release(block) : HAL_NOT_SUPPORTED;
}

EXPORTED int halMemAlloc(void **block, uint64_t bytes, uint64_t flags);
int halMemAlloc(void **block, uint64_t bytes, uint64_t flags)
{
    static void *_Atomic real;
    int (*allocate)(void **, uint64_t, uint64_t) = symbol_cached(&real, "halMemAlloc");
    int result = allocate ? allocate(block, bytes, flags) : HAL_NOT_SUPPORTED;
    if (HAL_SPACE_OF(flags) == HAL_SPACE_DEVICE || HAL_SPACE_OF(flags) == HAL_SPACE_DVPP)
        record_request(result, HAL_DEVICE_OF(flags), HAL_MODULE_OF(flags), block, bytes);
    return result;
}

EXPORTED int halMemFree(void *block);
int halMemFree(void *block)
{
    static void *_Atomic real;
    return give_back(symbol_cached(&real, "halMemFree"), block);
}

/* Pages for an expandable segment have no address yet, so their handle stands for one. */
EXPORTED int halMemCreate(void **handle, size_t bytes, const struct hal_properties *properties,
                          uint64_t flags);
int halMemCreate(void **handle, size_t bytes, const struct hal_properties *properties,
                 uint64_t flags)
{
    static void *_Atomic real;
    int (*create)(void **, size_t, const struct hal_properties *, uint64_t) =
        symbol_cached(&real, "halMemCreate");
    int result = create ? create(handle, bytes, properties, flags) : HAL_NOT_SUPPORTED;
    if (properties && properties->side == HAL_SIDE_DEVICE)
        record_request(result, properties->device, properties->module, handle, bytes);
    return result;
}

EXPORTED int halMemRelease(void *handle);
int halMemRelease(void *handle)
{
    static void *_Atomic real;
    return give_back(symbol_cached(&real, "halMemRelease"), handle);
}
