/* mstx's marks, ranges and domains. A range with a stream is timed on the host. */
#include <errno.h>

#include "probes/annotations/annotations.h"
#include "probes/mstx/other_tool.h"
#include "probes/mstx/pools.h"
#include "recorder/recorder.h"

static void *on_create(const char *name)
{
    void *pool = name ? mstx_pool_named(name) : NULL;
    if (pool || !name)
        return pool;
    struct kept_name *domain = names_keep(names_text_of(name));
    other_tool_create_domain(domain, name);
    return domain;
}

static void on_domain_mark(const void *domain, const char *message, void *stream)
{
    annotation_mark(names_find(domain), names_text_of(message));
    other_tool_mark(names_find(domain), message, stream);
}

static uint64_t on_domain_start(const void *domain, const char *message, void *stream)
{
    uint64_t id = annotation_begin(names_find(domain), names_text_of(message));
    other_tool_begin(names_find(domain), message, stream, id);
    return id;
}

static void on_end(uint64_t id)
{
    other_tool_end(id);
    annotation_end(id);
}

static void on_mark(const char *message, void *stream)
{
    on_domain_mark(NULL, message, stream);
}

static uint64_t on_start(const char *message, void *stream)
{
    return on_domain_start(NULL, message, stream);
}

static void on_domain_end(const void *domain, uint64_t id)
{
    (void)domain;
    on_end(id);
}

#define SLOT(slot, handler) [MSTX_##slot] = (annotation_handler)(handler)

static const annotation_handler handlers[][MSTX_DOMAIN_SLOTS] = {
    [MSTX_MODULE_CORE] = {SLOT(MARK, on_mark), SLOT(START, on_start), SLOT(END, on_end)},
    [MSTX_MODULE_DOMAINS] = {SLOT(DOMAIN_CREATE, on_create), SLOT(DOMAIN_MARK, on_domain_mark),
                             SLOT(DOMAIN_START, on_domain_start), SLOT(DOMAIN_END, on_domain_end)},
    [MSTX_MODULE_MEMORY] = {SLOT(HEAP_ADD, mstx_heap_add), SLOT(HEAP_REMOVE, mstx_heap_remove),
                            SLOT(REGIONS_ADD, mstx_regions_add),
                            SLOT(REGIONS_REMOVE, mstx_regions_remove)},
};

/* Called once for each copy of mstx in the process. Older ones lack modules. */
EXPORTED int on_injection(slot_table_getter get_table) __asm__(MSTX_ENTRY);
int on_injection(slot_table_getter get_table)
{
    if (!get_table)
        return 1;
    int saved_errno = errno;
    other_tool_connect();
    for (int module = MSTX_MODULE_CORE; module <= MSTX_MODULE_MEMORY; module++) {
        annotation_handler **table = NULL;
        unsigned size = 0;
        if (get_table(module, &table, &size) == 0)
            annotation_fill_slots(table, size, handlers[module], MSTX_DOMAIN_SLOTS);
    }
    errno = saved_errno;
    return 0;
}
