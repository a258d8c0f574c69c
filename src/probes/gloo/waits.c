#include "probes/gloo/waits.h"

#include <dlfcn.h>

#include "probes/gloo/names.h"
#include "probes/python/api.h"
#include "recorder/collectives.h"
#include "recorder/peek.h"

#define WORK_WAIT "_ZN4c10d4Work" WAIT_WITH_TIMEOUT
#define FINALIZE_BACKWARD "_ZN4c10d7Reducer17finalize_backwardEv"
#define FINALIZE_BUCKET "_ZN4c10d7Reducer21finalize_bucket_denseERNS0_6BucketE"
#define DDP_WAIT "DDP gradients"

__thread bool gloo_owns_this_thread;
static __thread bool awaits_buckets;
static void *wait_for_future;

static void end_wait(void *unused)
{
    (void)unused;
    collective_wait_end();
}

static word wait_in(const char *name, struct foreign_call call)
{
    if (gloo_owns_this_thread)
        return foreign_call(&call);
    call.unwound = end_wait;
    collective_wait_begin(name);
    word result = foreign_call(&call);
    collective_wait_end();
    return result;
}

INTERPOSER(word, on_work_wait, WORK_WAIT, word work, word timeout)
{
    return wait_in("Work.wait",
                   (struct foreign_call){REAL(WORK_WAIT), .arguments = {work, timeout}});
}

static void await_buckets(bool awaits)
{
    if (awaits && !awaits_buckets)
        collective_wait_begin(DDP_WAIT);
    else if (!awaits && awaits_buckets)
        collective_wait_end();
    awaits_buckets = awaits;
}

static void stop_awaiting(void *unused)
{
    (void)unused;
    await_buckets(false);
}

/* DDP waits for each bucket in inlined code. Its hooks have all run before this. */
INTERPOSER(void, on_finalize_backward, FINALIZE_BACKWARD, word reducer)
{
    struct foreign_call call = {REAL(FINALIZE_BACKWARD), .arguments = {reducer}, stop_awaiting};
    await_buckets(true);
    foreign_call(&call);
    await_buckets(false);
}

/* Copying a bucket into its gradients is work. */
INTERPOSER(void, on_finalize_bucket, FINALIZE_BUCKET, word reducer, word bucket)
{
    void (*finalize)(word, word) = REAL(FINALIZE_BUCKET);
    bool awaited = awaits_buckets;
    await_buckets(false);
    finalize(reducer, bucket);
    await_buckets(awaited);
}

/* Four words cover every way in which Python calls a C function. */
static word on_future_wait(word self, word arguments, word third, word fourth)
{
    struct foreign_call call = {wait_for_future, .arguments = {self, arguments, third, fourth}};
    return collectives_are_open() ? wait_in("Future.wait", call) : foreign_call(&call);
}

/* Future::wait is inlined, so this replaces the C function behind its Python method. */
void gloo_watch_futures(void)
{
    void *(*function_of)(PyObject *) = dlsym(RTLD_DEFAULT, "PyCFunction_GetFunction");
    PyObject *bound = python_attribute(python_loaded_module("torch._C"), "Future.wait");
    PyObject *builtin = python_attribute(bound, "__func__");
    PyObject *wait = builtin ? builtin : bound;
    void *function = function_of && wait ? function_of(wait) : NULL;
    py.PyErr_Clear();
    struct python_method *method, copy;
    char name[sizeof "wait"];
    if (function && peek(&method, (char *)wait + py.header_size, sizeof(void *)) &&
        peek(&copy, method, sizeof copy) && copy.function == function &&
        peek(name, copy.name, sizeof name) && memcmp(name, "wait", sizeof name) == 0) {
        static struct python_method hooked;
        wait_for_future = function;
        hooked = copy;
        hooked.function = on_future_wait;
        *(struct python_method **)((char *)wait + py.header_size) = &hooked;
    }
    py.Py_DecRef(builtin);
    py.Py_DecRef(bound);
}
