#include "probes/hal/caveats.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>

#include "base/files.h"
#include "recorder/recorder.h"
#include "recorder/symbols.h"

#define DUMP_IS_ON \
    "Operator dump is on (%s). It copies tensors to disk, so times are not the job's usual ones."
#define ACL_INTERNAL_ERROR 500000

static int is_torch_npu(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    (void)context;
    return strcmp(basename(library->dlpi_name), "libtorch_npu.so") == 0;
}

static long number_in(const char *variable, long otherwise)
{
    const char *value = getenv(variable);
    return value ? strtol(value, NULL, 10) : otherwise;
}

void hal_note_settings(void)
{
    const char *dump = getenv("MINDSPORE_DUMP_CONFIG");
    if (dump && *dump)
        recorder_note(DUMP_IS_ON, "MINDSPORE_DUMP_CONFIG");
    long queue = number_in("ASCEND_LAUNCH_BLOCKING", 0) ? 0 : number_in("TASK_QUEUE_ENABLE", 1);
    if (queue && dl_iterate_phdr(is_torch_npu, NULL))
        recorder_note(
            "With TASK_QUEUE_ENABLE=%ld, torch_npu %s later, on a thread without a Python "
            "stack. Tensors keep their lines, but cannot be tied to kernels by order; "
            "TASK_QUEUE_ENABLE=0 allows that, and slows the job.",
            queue,
            queue == 2 ? "allocates workspace and launches kernels and collectives"
                       : "launches kernels and collectives");
}

/* A configuration may also ask only for a dump after an error, which costs nothing. */
static bool dumps_operators(const char *path)
{
    char content[4096];
    return files_read_string(path, content, sizeof content) < 0 || !strstr(content, "dump_scene") ||
           !strstr(content, "exception");
}

EXPORTED int aclmdlSetDump(const char *path);
int aclmdlSetDump(const char *path)
{
    static void *_Atomic real;
    int (*set_dump)(const char *) = symbol_cached(&real, "aclmdlSetDump");
    int result = set_dump ? set_dump(path) : ACL_INTERNAL_ERROR, saved_errno = errno;
    if (result == 0 && path && dumps_operators(path))
        recorder_note(DUMP_IS_ON, "aclmdlSetDump");
    errno = saved_errno;
    return result;
}
