/* CANN's copy of mstx: it finds a tool on first use, and calls through the slots that it fills. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

static void *slots[4][6];
static void **tables[4][7];

/* With STAND_IN_MSTX_MODULES=1 it is an early one, which has only the core. */
static int get_table(int module, void ****table, unsigned *size)
{
    const char *last = getenv("STAND_IN_MSTX_MODULES");
    if (module < 1 || module > (last ? *last - '0' : 3))
        return 1;
    *size = module == 1 ? 5 : 6;
    for (unsigned i = 1; i < *size; i++)
        tables[module][i] = &slots[module][i];
    *table = tables[module];
    return 0;
}

static void find_tool(void)
{
    const char *path = getenv("MSTX_INJECTION_PATH");
    int (*inject)(void *) =
        dlsym(path ? dlopen(path, RTLD_LAZY) : RTLD_DEFAULT, "InitInjectionMstx");
    if (inject)
        inject(get_table);
}

static void *slot(int module, int index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_tool);
    return slots[module][index];
}

#define ENTRY(result, name, module, index, parameters, arguments) \
    result name parameters                                        \
    {                                                             \
        __typeof__(name) *handler = slot(module, index);          \
        return handler ? handler arguments : (result)0;           \
    }

typedef const void *pointer;

ENTRY(void, mstxMarkA, 1, 1, (pointer text, pointer stream), (text, stream))
ENTRY(uint64_t, mstxRangeStartA, 1, 2, (pointer text, pointer stream), (text, stream))
ENTRY(void, mstxRangeEnd, 1, 3, (uint64_t id), (id))
ENTRY(pointer, mstxDomainCreateA, 2, 1, (pointer name), (name))
ENTRY(void, mstxDomainDestroy, 2, 2, (pointer domain), (domain))
ENTRY(void, mstxDomainMarkA, 2, 3, (pointer domain, pointer text, pointer stream),
      (domain, text, stream))
ENTRY(uint64_t, mstxDomainRangeStartA, 2, 4, (pointer domain, pointer text, pointer stream),
      (domain, text, stream))
ENTRY(void, mstxDomainRangeEnd, 2, 5, (pointer domain, uint64_t id), (domain, id))
ENTRY(pointer, mstxMemHeapRegister, 3, 1, (pointer domain, pointer heap), (domain, heap))
ENTRY(void, mstxMemHeapUnregister, 3, 2, (pointer domain, pointer heap), (domain, heap))
ENTRY(void, mstxMemRegionsRegister, 3, 3, (pointer domain, pointer batch), (domain, batch))
ENTRY(void, mstxMemRegionsUnregister, 3, 4, (pointer domain, pointer batch), (domain, batch))
