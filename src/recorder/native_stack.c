#include "recorder/native_stack.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>

#include "base/clock.h"
#include "recorder/recorder.h"
#include "recorder/stack_cache.h"
#include "recorder/stacks.h"
#include "recorder/unwinder.h"
#include "ring/client.h"

#define MAX_FRAMES 128
#define NATIVE_TAG 0x6e6174697665ULL /* keeps these hashes apart from those of Python stacks */
#define NAMING_TIMEOUT_MS 1000

static _Atomic bool usable;
static struct code_range own, hidden, cxx_library, interpreter, evaluator;
static _Atomic unsigned threads_unwinding;
static _Atomic int64_t last_push_ns;
static __thread volatile bool unwinding;

/* Leaves the frames worth showing at the start, as addresses within their calls. */
static int select_frames(void **frames, int count, bool below_python)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        uintptr_t call = (uintptr_t)frames[i] - 1;
        if (below_python && code_range_holds(evaluator, call))
            break;
        /* Or operator new would be the one holder of all that C++ allocates. */
        if (!kept && code_range_holds(cxx_library, call))
            continue;
        if (!code_range_holds(own, call) && !code_range_holds(hidden, call) &&
            !(below_python && code_range_holds(interpreter, call)))
            frames[kept++] = (void *)call;
    }
    return kept;
}

static uint32_t push_frames(uint32_t stack, void *const *frames, int count)
{
    last_push_ns = clock_ns(CLOCK_MONOTONIC);
    while (count-- > 0)
        stack = stack_push_native(stack, (uintptr_t)frames[count]);
    return stack;
}

static uint32_t unwind_onto(uint32_t python_stack)
{
    void *frames[MAX_FRAMES];
    int count = select_frames(frames, unwinder_trace(frames, MAX_FRAMES), python_stack != NO_STACK);
    if (!count)
        return python_stack;
    uint64_t hash = stack_hash_add(stack_hash_add(NATIVE_TAG, stack_cache_seed()), python_stack);
    for (int i = 0; i < count; i++)
        hash = stack_hash_add(hash, (uintptr_t)frames[i]);
    uint32_t stack = stack_cache_find(hash);
    if (stack == NO_STACK) {
        stack = push_frames(python_stack, frames, count);
        stack_cache_add(hash, stack);
    }
    return stack;
}

uint32_t native_stack_extend(uint32_t python_stack)
{
    if (!usable || unwinding)
        return python_stack;
    int saved_errno = errno;
    unwinding = true;
    threads_unwinding++;
    uint32_t stack = unwind_onto(python_stack);
    threads_unwinding--;
    unwinding = false;
    errno = saved_errno;
    return stack;
}

uint32_t native_stack_whole(void)
{
    return native_stack_extend(NO_STACK);
}

bool native_stack_is_unwinding(void)
{
    return unwinding;
}

void native_stack_hide(struct code_range range)
{
    hidden = range;
}

/* A thread that the fork left behind may hold the loader's lock, or libunwind's, for ever. */
static void check_after_fork(void)
{
    if (threads_unwinding && atomic_exchange(&usable, false))
        recorder_note("A process has no native stacks: it was forked while one was being read.");
}

/* The collector finds the libraries through /proc, so a short job lets it look before leaving. */
__attribute__((destructor)) static void await_naming(void)
{
    if (!last_push_ns || !recorder_attachment->ring ||
        clock_ns(CLOCK_MONOTONIC) - last_push_ns > NAMING_TIMEOUT_MS * NS_PER_MS)
        return;
    collector_ask_to_write(recorder_settings()->output, NAMING_TIMEOUT_MS);
}

static void find_interpreter(void)
{
    void *evaluate = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    Dl_info library;
    const ElfW(Sym) *symbol = NULL;
    if (evaluate && dladdr1(evaluate, &library, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
        evaluator = (struct code_range){(uintptr_t)evaluate, symbol->st_size};
        interpreter = code_of_library_at((uintptr_t)evaluate);
    }
}

/* An old libunwind stops at the first function that signs its return address, as ours may. */
static __attribute__((noinline)) bool gets_past_own_frames(void)
{
#if defined(__ARM_FEATURE_PAC_DEFAULT)
    void *frames[8];
    unwinding = true;
    int count = unwinder_trace(frames, COUNT_OF(frames));
    unwinding = false;
    /* Some releases give addresses one byte short. */
    while (count-- > 0)
        if ((uintptr_t)__builtin_return_address(0) - (uintptr_t)frames[count] <= 1)
            return true;
    return false;
#else
    return true;
#endif
}

/* Now, because dlopen is not safe within an allocation. */
__attribute__((constructor)) static void start(void)
{
    const struct settings *settings = recorder_settings();
    if (!settings->native_stacks && !settings->host_heap)
        return;
    int saved_errno = errno;
    if (!unwinder_load() || pthread_atfork(NULL, NULL, check_after_fork) != 0) {
        recorder_note("Native stacks are not recorded: they need libunwind.so.8 (apt install "
                      "libunwind8, or dnf install libunwind).");
    } else if (!gets_past_own_frames()) {
        recorder_note("Native stacks are not recorded: this libunwind cannot follow signed return "
                      "addresses. Update it, or build steptrace with -mbranch-protection=bti.");
    } else {
        own = code_of_library_at((uintptr_t)start);
        cxx_library = code_of_library_at((uintptr_t)dlsym(RTLD_NEXT, "_ZSt9terminatev"));
        find_interpreter();
        if (settings->native_stacks)
            stack_add_native_frames();
        usable = true;
    }
    dlerror();
    errno = saved_errno;
}
