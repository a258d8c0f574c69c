/*
 * How torch_npu reaches HCCL. Up to release 7.3 it links HcclAllReduce, 26.0 asks the library's
 * handle for it, and 26.1 asks the global scope first. Its calls wait in a queue for `acl_thread`.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "probes/hccl/hooks.h"

#define MAX_TASKS 64

enum route { BY_LINK, BY_HANDLE, GLOBAL_FIRST };
enum { ALLREDUCE = 1, ALLGATHER = 4, FLOAT32 = 4 };

typedef int (*all_reduce_function)(void *, void *, uint64_t, int, int, void *, void *);

int HcclAllReduce(void *, void *, uint64_t, int, int, void *, void *);
int aclrtSetDevice(int32_t device);
int aclrtRecordEvent(void *event, void *stream);
void WORK_WITH_STD_OPTIONAL(int *work, int rank, uint8_t type);

static struct task {
    all_reduce_function function;
    void *communicator, *stream;
    int calls;
} tasks[MAX_TASKS];
static int task_count;

void *npu_find(enum route route, const char *name)
{
    void *volatile found = route == GLOBAL_FIRST ? dlsym(RTLD_DEFAULT, name) : NULL;
    if (!found)
        found = dlsym(dlopen("libhccl.so", RTLD_LAZY), name);
    return found;
}

/* Whether a look-up that depends on who asks finds it. */
int npu_sees(void *scope, const char *name)
{
    void *volatile found = dlsym(scope, name);
    return found ? 1 : dlerror() ? 0 : -1;
}

static __attribute__((noinline)) void make_work(uint8_t type)
{
    volatile int work;
    WORK_WITH_STD_OPTIONAL((int *)&work, 0, type);
    work = 0;
}

/* Several calls stand for coalesced tensors. */
void npu_all_reduce(enum route route, void *communicator, void *stream, int calls)
{
    make_work(ALLREDUCE);
    tasks[task_count++] =
        (struct task){route == BY_LINK ? HcclAllReduce : npu_find(route, "HcclAllReduce"),
                      communicator, stream, calls};
    WORK_WITH_STD_OPTIONAL(&(int){0}, 0, ALLREDUCE); /* the watchdog's copy */
}

void npu_work_without_call(void)
{
    make_work(ALLGATHER);
}

static void *run_tasks(void *device)
{
    pthread_setname_np(pthread_self(), "acl_thread");
    aclrtSetDevice((int32_t)(intptr_t)device);
    for (const struct task *task = tasks; task < tasks + task_count; task++) {
        for (int i = 0; i < task->calls; i++)
            task->function(NULL, NULL, 256, FLOAT32, 0, task->communicator, task->stream);
        aclrtRecordEvent(NULL, task->stream);
    }
    task_count = 0;
    return NULL;
}

/* Until now the thread has been as far behind as it can be. */
void npu_empty_queue(intptr_t device)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_tasks, (void *)device);
    pthread_join(thread, NULL);
}
