/* Another mstx tool, as CANN's libmspti.so is. It prints what it gets. */
#include <stdint.h>
#include <stdio.h>

static char domain_handle;

static void mark(const char *message, void *stream)
{
    printf("tool: mark %s %p\n", message, stream);
}

static uint64_t start(const char *message, void *stream)
{
    (void)stream;
    printf("tool: start %s\n", message);
    return 41;
}

static void end(uint64_t id)
{
    printf("tool: end %d\n", (int)id);
}

static void *create(const char *name)
{
    printf("tool: create %s\n", name);
    return &domain_handle;
}

static uint64_t domain_start(void *domain, const char *message, void *stream)
{
    return domain == &domain_handle ? start(message, stream) + 1 : 0;
}

static void domain_end(void *domain, uint64_t id)
{
    end(domain == &domain_handle ? id : 0);
}

int InitInjectionMstx(int (*get_table)(int, void ****, unsigned *))
{
    void ***table;
    unsigned size;
    if (get_table(1, &table, &size) == 0)
        *table[1] = mark, *table[2] = start, *table[3] = end;
    if (get_table(2, &table, &size) == 0)
        *table[1] = create, *table[4] = domain_start, *table[5] = domain_end;
    return 0;
}
