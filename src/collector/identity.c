#include "collector/identity.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/procfs.h"

const char *identity_accelerator(void)
{
    static const struct {
        const char *node, *vendor;
    } devices[] = {
        {"/dev/davinci_manager", "Ascend"},
        {"/dev/nvidiactl", "NVIDIA"},
        {"/dev/nvhost-gpu", "NVIDIA"},
        {"/dev/dxg", "NVIDIA"},
        {"/dev/kfd", "AMD"},
    };
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (access(devices[i].node, F_OK) == 0)
            return devices[i].vendor;
    return NULL;
}

bool identity_describe(struct process *process, int64_t pid, int64_t now_ns)
{
    struct utsname node;
    uname(&node);
    STRING_COPY(process->host, node.nodename);
    procfs_boot(process->boot, sizeof process->boot);
    STRING_COPY(process->device, identity_accelerator() ? "" : "cpu");
    process->begin_ns = process->end_ns = now_ns;
    process->id.pid = pid;
    procfs_title(pid, process->title, sizeof process->title);
    procfs_command(pid, process->command, sizeof process->command);

    struct procfs_status status;
    if (!procfs_status(pid, &status))
        return false;
    process->id.started = status.started;
    for (size_t i = 0; i < MAX_ANCESTORS && (pid = status.parent) > 0; i++) {
        if (!procfs_status(pid, &status))
            break;
        process->ancestors[i] = (struct process_id){pid, status.started};
    }
    return true;
}

bool identity_is_alive(struct process_id id)
{
    struct procfs_status status;
    return procfs_status(id.pid, &status) && status.started == id.started && !status.ended;
}
