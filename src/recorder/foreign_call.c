#include "recorder/foreign_call.h"

#include <stddef.h>
#include <unwind.h>

struct pending_call {
    const struct foreign_call *call;
    struct pending_call *outer;
};

static __thread struct pending_call *innermost;

#if defined(__aarch64__)
word call_for_object(void *function, void *result, word, word, word, word, word, word);
__asm__(AARCH64_FUNCTION("call_for_object",
                         " mov x16, x0\n mov x8, x1\n mov x0, x2\n mov x1, x3\n mov x2, x4\n"
                         " mov x3, x5\n mov x4, x6\n mov x5, x7\n br x16\n"));
#else
static inline word call_for_object(void *function, void *result, word a, word b, word c, word d,
                                   word e, word f)
{
    return ((word(*)(void *, word, word, word, word, word, word))function)(result, a, b, c, d, e,
                                                                           f);
}
#endif

/*
 * The unwinder calls this as it leaves foreign_call(). A cleanup attribute would do the same,
 * but would load libgcc into every process.
 */
static __attribute__((used)) _Unwind_Reason_Code on_unwind(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE) {
        const struct foreign_call *call = innermost->call;
        innermost = innermost->outer;
        if (call->unwound)
            call->unwound(call->context);
    }
    return _URC_CONTINUE_UNWIND;
}

__attribute__((noinline)) word foreign_call(const struct foreign_call *call)
{
    __asm__(".cfi_personality 0x1b, on_unwind"); /* 0x1b: a 32-bit relative address */
    struct pending_call pending = {call, innermost};
    const word *a = call->arguments;
    word (*plain)(word, word, word, word, word, word) = call->function;
    innermost = &pending;
    word value = call->result ? call_for_object(call->function, call->result, a[0], a[1], a[2],
                                                a[3], a[4], a[5])
                              : plain(a[0], a[1], a[2], a[3], a[4], a[5]);
    innermost = pending.outer;
    return value;
}
