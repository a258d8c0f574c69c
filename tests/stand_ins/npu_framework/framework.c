/*
 * What torch_npu, MindSpore and ATB do towards the driver and mstx, for one thread. It obeys the
 * gates in LD_PRELOAD once npu_behave_as() has named a release.
 */
#include <stdbool.h>

#include "client.h"

#define MAX_SEGMENTS 8192
#define SEGMENT_BYTES (2ULL << 20)
#define APPLICATION 33
#define GARBAGE 0xa5a5a5a5a5a5a5a5ULL

struct range {
    uint32_t device;
    const void *address;
    uint64_t bytes;
};

static char release[16] = "ungated";
static void *mstx, *hal;
static uint64_t reserved;
static struct segment {
    void *address;
    uint64_t bytes;
    uint32_t device;
    bool in_use;
} segments[MAX_SEGMENTS];

static void *load_beside(const char *name)
{
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr(release, &self) || !realpath(self.dli_fname, path))
        abort();
    char *file = strrchr(path, '/') + 1;
    snprintf(file, sizeof path - (size_t)(file - path), "%s", name);
    return dlopen(path, RTLD_NOW);
}

/* Both stay out of the global scope, as when Python loads them. */
__attribute__((constructor)) static void load(void)
{
    mstx = load_beside("libms_tools_ext.so");
    hal = load_beside("libascend_hal.so");
}

/* What the loader would bind a linked call to. */
static void *driver(const char *name)
{
    void *global = dlsym(RTLD_DEFAULT, name);
    return global ? global : dlsym(hal, name);
}

static uint64_t call(void *function, const void *first, const void *second, const void *third)
{
    return ((uint64_t(*)(const void *, const void *, const void *))function)(first, second, third);
}

static void *call_mstx(const char *name, const void *first, const void *second)
{
    return (void *)call(dlsym(mstx, name), first, second, NULL);
}

/* "6.0", "7.1", "7.3", "26.1" or "mindspore" */
void npu_behave_as(const char *name)
{
    snprintf(release, sizeof release, "%s", name);
}

static bool is(const char *name)
{
    return strcmp(release, name) == 0;
}

static bool is_preloaded(const char *name)
{
    const char *variable = getenv("LD_PRELOAD");
    char *list = strdup(variable ? variable : ""), path[PATH_MAX];
    bool found = false;
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));)
        found |= realpath(entry, path) && strlen(path) > strlen(name) &&
                 strcmp(path + strlen(path) - strlen(name), name) == 0;
    free(list);
    return found;
}

/* For MindSpore, this also means that it has changed its allocator. */
int npu_reports_pool(void)
{
    static int answer = -1;
    if (answer < 0)
        answer = is("ungated") || (!is("6.0") && is_preloaded("libascend_kernel_hook.so"));
    return answer;
}

static bool passes_marks(void)
{
    static int answer = -1;
    if (answer < 0)
        answer = is("ungated") || (is_preloaded("libmspti.so") &&
                                   !(is("26.1") && is_preloaded("libascend_kernel_hook.so")));
    return answer;
}

uint64_t npu_range_start(const char *message)
{
    return passes_marks() ? (uint64_t)call_mstx("mstxRangeStartA", message, NULL) : 0;
}

void npu_range_end(uint64_t id)
{
    if (passes_marks() && id)
        call_mstx("mstxRangeEnd", (void *)id, NULL);
}

void *npu_driver_allocate(uint32_t device, uint32_t module, uint64_t bytes)
{
    void *block = NULL;
    uint64_t flags = device | 1 << 10 | 1 << 14 | (uint64_t)module << 56;
    int (*allocate)(void **, uint64_t, uint64_t) = driver("halMemAlloc");
    return allocate(&block, bytes, flags) ? NULL : block;
}

void npu_driver_release(void *block)
{
    ((int (*)(void *))driver("halMemFree"))(block);
}

static void *add_heap(void *domain, struct range range)
{
    const uint64_t heap[] = {GARBAGE, (uintptr_t)&range};
    return call_mstx("mstxMemHeapRegister", domain, heap);
}

static void report_region(void *domain, struct range range)
{
    const uint64_t batch[] = {GARBAGE, GARBAGE, 1, (uintptr_t)&range, GARBAGE};
    const uint64_t reference[] = {0, (uintptr_t)range.address};
    const uint64_t references[] = {1, (uintptr_t)reference};
    if (range.bytes)
        call_mstx("mstxMemRegionsRegister", domain, batch);
    else
        call_mstx("mstxMemRegionsUnregister", domain, references);
}

/* No bytes mean a free. */
void npu_report_block(uint32_t device, void *address, uint64_t bytes, uint64_t reserve)
{
    if (!npu_reports_pool())
        return;
    const char *name = is("mindspore") ? "mindsporeMemPool" : is("7.1") ? "msleaks" : "ptaCaching";
    void *domain = call_mstx("mstxDomainCreateA", name, NULL);
    if (!is("mindspore"))
        add_heap(domain, (struct range){device, address, reserve});
    report_region(domain, (struct range){device, address, bytes});
    if (is("mindspore"))
        add_heap(domain, (struct range){device, address, reserve});
}

/* One operator's use of torch_npu's workspace. */
void npu_use_workspace(uint32_t device, void *address, uint64_t bytes)
{
    if (!npu_reports_pool() || is("mindspore"))
        return;
    void *domain = call_mstx("mstxDomainCreateA", is("7.1") ? "msleaks" : "ptaWorkspace", NULL);
    if (!is("7.1"))
        add_heap(domain, (struct range){device, address, bytes});
    report_region(domain, (struct range){device, address, bytes});
    report_region(domain, (struct range){device, address});
}

/* One ATB operation, with two tensors in a heap that it keeps. It takes no heap for no tool. */
void npu_run_atb(uint32_t device, char *address, uint64_t bytes)
{
    void *domain = call_mstx("mstxDomainCreateA", "atb", NULL);
    void *heap = add_heap(domain, (struct range){device, address, bytes});
    if (!heap)
        return;
    struct range ranges[] = {{device, address, bytes / 4},
                             {device, address + bytes / 2, bytes / 4}};
    uint64_t handles[2] = {0};
    const uint64_t batch[] = {(uintptr_t)heap, 0, 2, (uintptr_t)ranges, (uintptr_t)handles};
    call_mstx("mstxMemRegionsRegister", domain, batch);
    const uint64_t items[] = {1, handles[0], 1, handles[1]}, references[] = {2, (uintptr_t)items};
    call_mstx("mstxMemRegionsUnregister", domain, references);
}

static void empty_cache(void)
{
    for (struct segment *at = segments; at < segments + MAX_SEGMENTS; at++) {
        if (at->address && !at->in_use) {
            npu_driver_release(at->address);
            reserved -= at->bytes;
            at->address = NULL;
        }
    }
}

/* A segment holds one tensor, and is used again for one of its size. */
void *npu_allocate(uint32_t device, uint64_t bytes)
{
    uint64_t rounded = (bytes + SEGMENT_BYTES - 1) / SEGMENT_BYTES * SEGMENT_BYTES;
    struct segment *at = segments, *end = segments + MAX_SEGMENTS;
    while (at < end && (!at->address || at->in_use || at->bytes != rounded || at->device != device))
        at++;
    if (at == end) {
        void *address = npu_driver_allocate(device, APPLICATION, rounded);
        if (!address) {
            empty_cache();
            address = npu_driver_allocate(device, APPLICATION, rounded);
        }
        for (at = segments; at < end && at->address;)
            at++;
        if (!address || at == end)
            return NULL;
        *at = (struct segment){address, rounded, device};
        reserved += rounded;
    }
    at->in_use = true;
    npu_report_block(device, at->address, bytes, reserved);
    return at->address;
}

/* For pthread_create. */
void *npu_allocate_gradient(void *device)
{
    return npu_allocate((uint32_t)(uintptr_t)device, 1 << 20);
}

void npu_release(void *tensor)
{
    for (struct segment *at = segments; tensor && at < segments + MAX_SEGMENTS; at++) {
        if (at->address == tensor) {
            at->in_use = false;
            return npu_report_block(at->device, tensor, 0, reserved);
        }
    }
}

const struct npu_client npu_client = {npu_allocate,       npu_release,     npu_driver_allocate,
                                      npu_driver_release, npu_range_start, npu_range_end};

/* AscendCL's, which comes into the process with the framework. */
int aclmdlSetDump(const char *path)
{
    return path ? 0 : 100000;
}
