#include "probes/cuda/injection.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "probes/cuda/session.h"
#include "recorder/detail.h"
#include "recorder/environment.h"
#include "recorder/poller.h"

#define VARIABLE_INJECTION "CUDA_INJECTION64_PATH"
#define BELL_PERIOD_NS (50 * NS_PER_MS)

static char own_path[PATH_MAX], other_tool[256];

bool injection_is_foreign(void)
{
    if (*other_tool)
        recorder_note(
            "CUDA kernels are not recorded: CUPTI takes one client, and " VARIABLE_INJECTION
            " gives it to %s. The host is still traced.",
            other_tool);
    return *other_tool;
}

__attribute__((constructor)) static void ask_to_be_injected(void)
{
    int saved_errno = errno;
    const char *taken = getenv(VARIABLE_INJECTION);
    bool is_wanted = recorder_settings()->level == LEVEL_KERNEL;
    Dl_info own;
    if (taken && *taken) {
        if (dladdr((void *)ask_to_be_injected, &own) &&
            strcmp(basename(taken), basename(own.dli_fname)) != 0)
            STRING_COPY(other_tool, taken);
        if (is_wanted)
            injection_is_foreign();
    } else if (is_wanted && dladdr((void *)ask_to_be_injected, &own) &&
               realpath(own.dli_fname, own_path)) {
        environment_set(VARIABLE_INJECTION, own_path);
    }
    errno = saved_errno;
}

static int64_t answer_bell(void)
{
    detail_poll();
    return BELL_PERIOD_NS;
}

/* The driver calls it inside cuInit. */
EXPORTED int InitializeInjection(void);
int InitializeInjection(void)
{
    /* A plain CUDA program passes no other hook that could open or close a window. */
    static struct poll_task bell = {answer_bell};
    if (recorder_settings()->level == LEVEL_KERNEL && recorder_attach())
        poller_add(&bell);
    cupti_session_offer();
    return 1;
}
