/*
 * A claim is a lock on some bytes of /dev/zero: their start names the device, and their number is
 * the holder's pid. Such a lock lasts as long as the open file, which a mapping keeps alive.
 */
#include "recorder/device_claim.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/procfs.h"
#include "recorder/recorder.h"

#define MAX_DEVICES 64
#define PID_BITS 23

static struct claim {
    void *mapping;
    pid_t owner;
} claims[DEVICE_KIND_COUNT][MAX_DEVICES];

/* Two jobs that each see one card both call it 0. */
static off_t first_byte_of(struct device device)
{
    char number[16];
    snprintf(number, sizeof number, "%u", device.index);
    struct text name = text_of(number);
    const char *visible =
        getenv(device.kind == DEVICE_NPU ? "ASCEND_RT_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
    for (uint32_t i = 0; visible && *visible && i <= device.index; i++) {
        visible += strspn(visible, " ");
        if (i == device.index)
            name = (struct text){visible, strcspn(visible, ", ")};
        visible += strcspn(visible, ",");
        visible += *visible == ',';
    }
    uint64_t place = (uint64_t)device.kind << 32 | (uint32_t)text_stable_hash(name);
    return (off_t)(place << PID_BITS);
}

static void name_holder(struct device device, const struct flock *held)
{
    char title[128] = "", holder[160] = "another process";
    if (held->l_type != F_UNLCK)
        procfs_title(held->l_len, title, sizeof title);
    if (held->l_type != F_UNLCK)
        snprintf(holder, sizeof holder, *title ? "process %d (%s)" : "process %d", (int)held->l_len,
                 title);
    recorder_note("Kernels on %s were not recorded while steptrace was collecting there in %s: a "
                  "device allows one collection at a time. Host tracing went on.",
                  device_label(device).text, holder);
}

static bool is_taken(int zero, struct device device, struct claim *claim)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = first_byte_of(device), .l_len = getpid()};
    if (fcntl(zero, F_OFD_SETLK, &lock) == 0) {
        void *mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, zero, 0);
        if (mapping != MAP_FAILED) {
            madvise(mapping, 1, MADV_DONTFORK);
            *claim = (struct claim){mapping, getpid()};
        }
        return false;
    }
    if (errno != EAGAIN && errno != EACCES)
        return false;
    off_t first_byte = lock.l_start;
    if (fcntl(zero, F_OFD_GETLK, &lock) < 0 || lock.l_start != first_byte)
        return false; /* some other program's lock */
    name_holder(device, &lock);
    return true;
}

static struct claim *claim_of(struct device device)
{
    bool is_known = device.kind < DEVICE_KIND_COUNT && device.index < MAX_DEVICES;
    return is_known ? &claims[device.kind][device.index] : NULL;
}

bool device_claim(struct device device)
{
    struct claim *claim = claim_of(device);
    if (!claim || claim->owner == getpid())
        return true;
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int zero = open("/dev/zero", O_RDWR | O_CLOEXEC);
    bool taken = zero >= 0 && is_taken(zero, device, claim);
    if (zero >= 0)
        close(zero);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return !taken;
}

void device_release(struct device device)
{
    struct claim *claim = claim_of(device);
    if (!claim || claim->owner != getpid())
        return;
    munmap(claim->mapping, 1);
    *claim = (struct claim){0};
}
