/* Records the libc calls that block, from what libsteptrace-osrt.so sees. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes/osrt/file_names.h"
#include "recorder/native_stack.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "ring/osrt_library.h"
#include "ring/writer.h"

#define GIL_WAIT_NAME "GIL wait"
/* A thread that took longer between two tries may have had the GIL meanwhile. */
#define GIL_RETRY_NS (5 * NS_PER_MS)

static struct osrt_link *link_to_library;
static struct osrt_hooks hooks;
static struct code_range own;
static long own_pid;
static bool unwinds;
/* Against our own calls, and those of a signal handler. */
static __thread volatile bool busy;
static __thread struct {
    int64_t waited_ns, last_ns;
} gil_tries;

/* Blocking alone is no reason to attach, or every shell would leave a file. */
static bool is_wanted(const void *caller)
{
    return recorder_attachment->ring && !busy && !recorder_is_paused() &&
           !source_is_off(SOURCE_OSRT) && !native_stack_is_unwinding() &&
           !code_range_holds(own, (uintptr_t)caller);
}

/* It has its parent's memory, and so its ring. Before 2.25, glibc's getpid gives a cached one. */
static bool is_vfork_child(void)
{
    return syscall(SYS_getpid) != own_pid;
}

/* A handler runs with its own signal blocked. */
static bool may_be_in_signal_handler(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigismember(&blocked, number) == 1 && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return true;
    }
    return false;
}

/*
 * A signal may come while Python's frames are half made. The native unwinder allocates and takes
 * the loader's lock, which could deadlock with a lock that the job has just got.
 */
static bool can_read_stack(const struct libc_call *call)
{
    return !(unwinds && call->subject.kind == SUBJECT_LOCK) && !may_be_in_signal_handler();
}

static __attribute__((noinline)) void record_without_stack(const struct libc_call *call,
                                                           struct text file, enum activity activity)
{
    struct text name = text_of(call->name);
    size_t size = record_padded(sizeof(struct record_system_call) + name.size + file.size);
    uint64_t room[size / sizeof(uint64_t)];
    struct record_system_call head = {
        {(uint16_t)size, RECORD_SYSTEM_CALL, activity, (uint32_t)(name.size | file.size << 16)},
        call->duration_ns,
        call->bytes,
    };
    memset(room, 0, size);
    memcpy(mempcpy(mempcpy(room, &head, sizeof head), name.data, name.size), file.data, file.size);
    record_whole((const struct record *)room, PRIORITY_NORMAL);
}

static const struct file_name *name_subject(const struct subject *subject, struct file_name *name)
{
    static const struct file_name none;
    switch (subject->kind) {
    case SUBJECT_DESCRIPTOR:
    case SUBJECT_LOCKED_FILE:
        file_name_of_descriptor(subject->fd, name);
        name->is_storage &= subject->kind == SUBJECT_DESCRIPTOR;
        /* Another thread closed it meanwhile, so the name may be that of a later file. */
        return *generation_of(link_to_library, subject->fd) == subject->generation ? name : &none;
    case SUBJECT_PATH:
        file_name_of_path(subject->fd, subject->path, name);
        return name;
    case SUBJECT_CLOSED:
        return subject->closed;
    default:
        return &none;
    }
}

static void record_call(const struct libc_call *call)
{
    struct file_name room;
    const struct file_name *name = name_subject(&call->subject, &room);
    struct text file = {name->text, name->size};
    enum activity activity = name->is_storage ? ACTIVITY_IO : ACTIVITY_NONE;
    if (can_read_stack(call))
        record_system_call(text_of(call->name), file, activity, call->duration_ns, call->bytes);
    else
        record_without_stack(call, file, activity);
}

static void on_blocked(const struct libc_call *call)
{
    if (!is_wanted(call->caller) || is_vfork_child())
        return;
    int saved_errno = errno, cancel_state;
    /* The call has had its effect, so its result must reach the caller. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    busy = true;
    record_call(call);
    busy = false;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

/* Python asks for the GIL again every 5 ms. The tries up to a wake-up are one wait. */
static void on_waited_for_gil(const struct libc_call *call, bool timed_out)
{
    struct libc_call whole = *call;
    whole.name = GIL_WAIT_NAME;
    if (call->begin_ns - gil_tries.last_ns < GIL_RETRY_NS)
        whole.duration_ns += gil_tries.waited_ns;
    gil_tries.waited_ns = timed_out ? whole.duration_ns : 0;
    gil_tries.last_ns = call->begin_ns + call->duration_ns;
    if (!timed_out && whole.duration_ns >= hooks.threshold_ns)
        on_blocked(&whole);
}

static void on_name_file(int fd, const void *caller, struct file_name *name)
{
    int saved_errno = errno;
    file_name_of_descriptor(is_wanted(caller) ? fd : -1, name);
    errno = saved_errno;
}

static struct code_range find_python_runtime(void)
{
    void *runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
    Dl_info library;
    const ElfW(Sym) *symbol = NULL;
    if (runtime && dladdr1(runtime, &library, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        return (struct code_range){(uintptr_t)runtime, symbol->st_size};
    return (struct code_range){0};
}

static void remember_pid(void)
{
    own_pid = syscall(SYS_getpid);
}

static void connect_hooks(const struct settings *settings)
{
    remember_pid();
    pthread_atfork(NULL, NULL, remember_pid);
    own = code_of_library_at((uintptr_t)connect_hooks);
    unwinds = settings->native_stacks;
    /* Only one library can be hidden, and the heap's is in far more stacks. */
    if (!settings->host_heap)
        native_stack_hide(code_of_library_at((uintptr_t)link_to_library));
    hooks = (struct osrt_hooks){settings->host.call_threshold_ns, find_python_runtime(), on_blocked,
                                on_waited_for_gil, on_name_file};
    link_to_library->hooks = &hooks;
}

__attribute__((constructor)) static void start(void)
{
    const struct settings *settings = recorder_settings();
    if (!(settings->host.sources & 1U << HOST_OSRT))
        return;
    int saved_errno = errno;
    link_to_library = dlsym(RTLD_DEFAULT, OSRT_LINK_SYMBOL);
    if (link_to_library)
        connect_hooks(settings);
    else
        recorder_note("Blocking libc calls are not recorded: add " OSRT_LIBRARY_NAME
                      " to LD_PRELOAD. It is in the same folder as libsteptrace.so.");
    dlerror();
    errno = saved_errno;
}
