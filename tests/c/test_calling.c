/* What is written by hand for each processor. C returns a large struct as C++ returns an object. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "probes/torch/layout.h"
#include "recorder/foreign_call.h"
#include "ring/bare_calls.h"
#include "support/check.h"

struct object {
    word parts[FOREIGN_CALL_ARGUMENTS];
};

static struct object make(word a, word b, word c, word d, word e, word f)
{
    return (struct object){{a, b, c, d, e, f}};
}

OBJECT_INTERPOSER(on_make, "make_reversed", word a, word b, word c, word d, word e, word f)
{
    foreign_call(&(struct foreign_call){make, result, {f, e, d, c, b, a}});
    return result;
}

/* The same symbol as its callers know it. */
struct object make_as_called(word, word, word, word, word, word) __asm__("make_reversed");

static void an_interposer_passes_on_the_result_and_six_arguments(void **state)
{
    (void)state;
    struct object (*volatile call)(word, word, word, word, word, word) = make_as_called;
    struct object made = call(1, 2, 3, 4, 5, UINTPTR_MAX);
    assert_memory_equal(&made, (&(struct object){{UINTPTR_MAX, 5, 4, 3, 2, 1}}), sizeof made);
}

static const void *begun;

static __attribute__((used)) void begin(const void *function)
{
    begun = function;
}
TORCH_START_CALLBACK(on_begin, begin);

static void a_start_callback_gets_its_operator_and_returns_no_context(void **state)
{
    void *context = state;
    foreign_call(&(struct foreign_call){on_begin, &context, {(word)state}});
    assert_null(context);
    assert_ptr_equal(begun, state);
}

#if defined(__aarch64__)
/* Where the system is built with branch protection, a call through a pointer must land on one. */
static void entries_in_assembly_have_landing_pads(void **state)
{
    (void)state;
    const uint32_t bti_c = 0xd503245f;
    assert_memory_equal((void *)on_begin, &bti_c, sizeof bti_c);
    assert_memory_equal((void *)make_as_called, &bti_c, sizeof bti_c);
}
#endif

static void note_unwinding(void *count)
{
    ++*(int *)count;
}

static void *end_inside_calls(void *count)
{
    struct object unmade;
    struct foreign_call inner = {pthread_exit, .unwound = note_unwinding, count};
    struct foreign_call outer = {foreign_call, .arguments = {(word)&inner}, note_unwinding, count};
    foreign_call(&(struct foreign_call){make, &unmade, .unwound = note_unwinding, count});
    foreign_call(&outer);
    return NULL;
}

/* A thread that ends is unwound as by an exception. */
static void unwinding_tells_the_open_calls_alone(void **state)
{
    (void)state;
    int count = 0;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, end_inside_calls, &count), 0);
    pthread_join(thread, NULL);
    assert_int_equal(count, 2);
}

static _Alignas(16) char child_stack[1 << 16];

static __attribute__((no_sanitize_address)) int run_as_child(void *status)
{
    uintptr_t depth = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)child_stack;
    return depth < sizeof child_stack ? *(int *)status : 0;
}

static void a_bare_child_runs_on_its_stack_and_exits_with_its_result(void **state)
{
    (void)state;
    int wanted = 42, status = 0;
    long child = bare_clone(run_as_child, child_stack + sizeof child_stack,
                            CLONE_VM | CLONE_VFORK | SIGCHLD, &wanted);
    assert_true(child > 0);
    assert_int_equal(bare_call(SYS_wait4, child, (long)&status, 0, 0), child);
    assert_int_equal(status, W_EXITCODE(wanted, 0));
    assert_int_equal(bare_call(SYS_close, -1, 0, 0, 0), -EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_interposer_passes_on_the_result_and_six_arguments),
        cmocka_unit_test(a_start_callback_gets_its_operator_and_returns_no_context),
#if defined(__aarch64__)
        cmocka_unit_test(entries_in_assembly_have_landing_pads),
#endif
        cmocka_unit_test(unwinding_tells_the_open_calls_alone),
        cmocka_unit_test(a_bare_child_runs_on_its_stack_and_exits_with_its_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
