#include "probes/mpi/entry.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>

#include "probes/mpi/communicators.h"
#include "recorder/handles.h"
#include "recorder/recorder.h"
#include "recorder/symbols.h"

/* MPI_ERR_COUNT in both interfaces. It also does for a call with no MPI behind it. */
#define MPI_REFUSED 2

/* Privately loaded libraries may each bring an MPI, or a stub of one. Each caller gets its own. */
HANDLE_TABLE(targets_by_caller, struct mpi_target);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The first that was found initialised, and the same if it can be recorded. */
static void *_Atomic examined_library, *_Atomic recorded_library;
static __thread bool inside, blocked;

static struct mpi_target resolve(const struct mpi_function *function, const void *caller,
                                 bool *is_global)
{
    char narrow_name[64];
    text_copy(narrow_name, sizeof narrow_name,
              (struct text){function->name, strlen(function->name) - strlen("_c")});
    const char *names[] = {function->name, function->wide_counts ? narrow_name : NULL};
    struct mpi_target target = {function};
    for (int anywhere = 0; anywhere < 2; anywhere++) {
        for (int i = 0; i < 2 && names[i] && !target.real; i++) {
            target.real =
                anywhere ? symbol_find(names[i]) : symbol_find_from(caller, names[i], is_global);
            target.is_narrow = i == 1;
        }
    }
    /* `real` may be another tool's, which need not be linked to the library. */
    void *scope = target.real ? symbol_scope_of(target.real) : NULL;
    target.library = scope ? dlsym(scope, "PMPI_Initialized") : NULL;
    if (target.real && !target.library)
        target.library = symbol_find_from(caller, "PMPI_Initialized", &(bool){false});
    if (target.real && !target.library)
        recorder_note("Some MPI calls are not recorded: their library has no PMPI functions.");
    dlerror();
    return target;
}

static struct mpi_target target_of(struct mpi_function *function, const void *caller)
{
    if (LIKELY(function->is_resolved))
        return function->everywhere;
    struct mpi_target target;
    word site = (word)caller ^ (word)function << 24;
    if (handles_get(&targets_by_caller, site, &target) && target.function == function)
        return target;
    int saved_errno = errno;
    bool is_global = false;
    target = resolve(function, caller, &is_global);
    if (is_global) {
        pthread_mutex_lock(&lock);
        if (!function->is_resolved)
            function->everywhere = target;
        function->is_resolved = true;
        pthread_mutex_unlock(&lock);
    } else if (target.real) {
        handles_put(&targets_by_caller, site, &target);
    }
    errno = saved_errno;
    return target;
}

static void examine(void *library)
{
    int initialized = 0;
    ((int (*)(int *))library)(&initialized);
    if (!initialized)
        return;
    int saved_errno = errno;
    void *scope = symbol_scope_of(library);
    pthread_mutex_lock(&lock);
    if (!examined_library && scope && mpi_library_load(scope)) {
        mpi_communicators_start();
        recorded_library = library;
    }
    examined_library = library;
    pthread_mutex_unlock(&lock);
    dlerror();
    errno = saved_errno;
}

/* A program may have found a function with _c here, where its library has none. */
static bool counts_fit_an_int(const struct mpi_call *call)
{
    for (int at = 0; at < MPI_MOST_ARGUMENTS; at++)
        if (call->function->wide_counts & AT(at) && call->arguments[at] > INT_MAX)
            return false;
    return true;
}

static void leave(void *unused)
{
    (void)unused;
    if (blocked)
        collective_wait_end();
    inside = blocked = false;
}

int mpi_enter(struct mpi_function *function, const void *caller, struct mpi_call *call)
{
    struct mpi_target target = target_of(function, caller);
    call->function = function;
    call->real = target.real;
    if (!target.real || (target.is_narrow && !counts_fit_an_int(call)))
        return MPI_REFUSED;
    if (UNLIKELY(!examined_library) && target.library && !inside)
        examine(target.library);
    /* What the library or another tool calls meanwhile is part of the job's call. */
    if (inside || !target.library || target.library != recorded_library)
        return mpi_forward(call);
    inside = true;
    int result =
        (int)foreign_call(&(struct foreign_call){function->record, NULL, {(word)call}, leave});
    leave(NULL);
    return result;
}

int mpi_forward(struct mpi_call *call)
{
    const word *a = call->arguments;
    int (*real)(MPI_EACH_12(MPI_PARAMETER)) = call->real;
    return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

void mpi_block(const struct mpi_call *call)
{
    blocked = true;
    collective_wait_begin(call->function->name);
}

int mpi_record_wait(struct mpi_call *call)
{
    mpi_block(call);
    return mpi_forward(call);
}
