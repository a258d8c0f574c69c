#include "probes/mstx/other_tool.h"

#include <stdatomic.h>

#include "base/macros.h"
#include "probes/annotations/annotations.h"
#include "probes/mstx/interface.h"
#include "recorder/handles.h"
#include "recorder/symbols.h"

struct their_range {
    void *domain;
    uint64_t id;
};

HANDLE_TABLE(their_ranges, struct their_range);

/* The tool fills these as it would fill mstx's own. */
static annotation_handler core[MSTX_CORE_SLOTS], domains[MSTX_DOMAIN_SLOTS];

static int give_table(int module, annotation_handler ***table, unsigned *size)
{
    static annotation_handler *core_table[MSTX_CORE_SLOTS + 1] = {NULL, core + 1, core + 2,
                                                                  core + 3, core + 4};
    static annotation_handler *domain_table[MSTX_DOMAIN_SLOTS + 1] = {
        NULL, domains + 1, domains + 2, domains + 3, domains + 4, domains + 5};
    if (module != MSTX_MODULE_CORE && module != MSTX_MODULE_DOMAINS)
        return 1;
    *table = module == MSTX_MODULE_CORE ? core_table : domain_table;
    *size = module == MSTX_MODULE_CORE ? MSTX_CORE_SLOTS : MSTX_DOMAIN_SLOTS;
    return 0;
}

void other_tool_connect(void)
{
    static _Atomic bool connected;
    int (*inject)(slot_table_getter) = connected ? NULL : symbol_find(MSTX_ENTRY);
    if (inject && !atomic_exchange(&connected, true))
        inject(give_table);
}

void other_tool_create_domain(struct kept_name *domain, const char *name)
{
    void *(*create)(const char *) = (void *)domains[MSTX_DOMAIN_CREATE];
    if (create && !domain->other_handle)
        domain->other_handle = create(name);
}

void other_tool_mark(const struct kept_name *domain, const char *message, void *stream)
{
    void (*mark)(const char *, void *) = (void *)core[MSTX_MARK];
    void (*domain_mark)(void *, const char *, void *) = (void *)domains[MSTX_DOMAIN_MARK];
    void *handle = domain ? domain->other_handle : NULL;
    if (handle && domain_mark)
        domain_mark(handle, message, stream);
    else if (mark)
        mark(message, stream);
}

static void end_theirs(struct their_range range)
{
    void (*end)(uint64_t) = (void *)core[MSTX_END];
    void (*domain_end)(void *, uint64_t) = (void *)domains[MSTX_DOMAIN_END];
    if (range.domain && domain_end)
        domain_end(range.domain, range.id);
    else if (!range.domain && end)
        end(range.id);
}

void other_tool_begin(const struct kept_name *domain, const char *message, void *stream,
                      uint64_t id)
{
    uint64_t (*start)(const char *, void *) = (void *)core[MSTX_START];
    uint64_t (*domain_start)(void *, const char *, void *) = (void *)domains[MSTX_DOMAIN_START];
    struct their_range range = {domain && domain_start ? domain->other_handle : NULL};
    if (range.domain)
        range.id = domain_start(range.domain, message, stream);
    else if (start)
        range.id = start(message, stream);
    if (range.id && !handles_put(&their_ranges, id, &range))
        end_theirs(range);
}

void other_tool_end(uint64_t id)
{
    struct their_range range;
    if (id && handles_take(&their_ranges, id, &range))
        end_theirs(range);
}
