/*
 * A stand-in for a PyTorch that steptrace does not know. With CRASHES it has the operator
 * symbols, and using them is fatal; without, it has none of them. With ALLOCATES it has c10's
 * allocator.
 */
#include <signal.h>
#include <stdlib.h>

void init_logging(void) __asm__("_ZN3c1011initLoggingEv");
void init_logging(void)
{
}

void start(void);
void start(void)
{
    init_logging();
}

#ifdef CRASHES
#define FATAL(name, symbol)          \
    void name(void) __asm__(symbol); \
    void name(void)                  \
    {                                \
        (void)raise(SIGSEGV);        \
    }
FATAL(add_callback, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")
FATAL(remove_callback, "_ZN2at14removeCallbackEm")
FATAL(function_name, "_ZNK2at14RecordFunction4nameEv")
FATAL(is_async, "_ZNK2at14RecordFunction7isAsyncEv")
FATAL(thread_id, "_ZN2at14RecordFunction15currentThreadIdEv")
#endif

#ifdef ALLOCATES
void *alloc_cpu(size_t bytes) __asm__("_ZN3c109alloc_cpuEm");
void *alloc_cpu(size_t bytes)
{
    return malloc(bytes);
}

void free_cpu(void *block) __asm__("_ZN3c108free_cpuEPv");
void free_cpu(void *block)
{
    free(block);
}

void *allocate(int bytes);
void *allocate(int bytes)
{
    return alloc_cpu((size_t)bytes);
}

void release(void *block);
void release(void *block)
{
    free_cpu(block);
}
#endif
