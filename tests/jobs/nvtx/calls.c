/* Every NVTX call that is recorded, through NVIDIA's own headers. */
#if __has_include(<nvtx3/nvToolsExt.h>) /* the linter may run without them */
#include <assert.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

#include "probes/nvtx/interface.h"

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#define SAME_FIELD(ours, theirs) \
    SAME(offsetof(struct nvtx_attributes, ours), offsetof(nvtxEventAttributes_t, theirs))

SAME(sizeof(struct nvtx_attributes), NVTX_EVENT_ATTRIB_STRUCT_SIZE);
SAME_FIELD(size, size);
SAME_FIELD(message_type, messageType);
SAME_FIELD(message, message);
SAME(MESSAGE_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);
SAME(INJECTION_EXPORTS_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(INJECTION_MODULE_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(SLOT_POP, NVTX_CBID_CORE_RangePop);
SAME(SLOT_DOMAIN_POP, NVTX_CBID_CORE2_DomainRangePop);
SAME(SLOT_DOMAIN_CREATE_W, NVTX_CBID_CORE2_DomainCreateW);

#define EVENT(type, field, value)                                                             \
    &(nvtxEventAttributes_t)                                                                  \
    {                                                                                         \
        NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_##type, \
                                                     .message.field = (value)                 \
    }

static void *end_range(void *id)
{
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

int main(void)
{
    if (nvtxRangePushA("outer") != 0)
        return puts("no tool") < 0;
    nvtxDomainHandle_t domain = nvtxDomainCreateA("mine");
    nvtxStringHandle_t string = nvtxDomainRegisterStringA(domain, "registered");
    assert(nvtxDomainRangePushEx(domain, EVENT(REGISTERED, registered, string)) == 0);
    assert(nvtxRangePushW(L"wide \u00e9\u4e2d\U0001f600") == 1);
    assert(nvtxRangePushEx(EVENT(ASCII, ascii, "pushed")) == 2);
    for (int depth = 2; depth >= 0; depth--)
        assert(nvtxRangePop() == depth);
    assert(nvtxRangePop() < 0);
    nvtxMarkA("narrow mark");
    assert(nvtxDomainRangePop(domain) == 0);

    nvtxMarkW(L"wide mark");
    nvtxMarkEx(EVENT(UNICODE, unicode, L"event mark"));
    nvtxDomainHandle_t wide = nvtxDomainCreateW(L"wide");
    nvtxDomainMarkEx(wide, EVENT(REGISTERED, registered, nvtxDomainRegisterStringW(wide, L"mark")));
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, EVENT(ASCII, ascii, "started")));
    nvtxRangeEnd(nvtxRangeStartW(L"wide start"));
    nvtxRangeEnd(nvtxRangeStartEx(EVENT(ASCII, ascii, "event start")));
    nvtxDomainMarkEx(nvtxDomainCreateA("NCCL"), EVENT(ASCII, ascii, "ncclAllReduce"));
    nvtxRangeId_t id = nvtxRangeStartA("ends elsewhere");
    pthread_t thread;
    pthread_create(&thread, NULL, end_range, &id);
    pthread_join(thread, NULL);

    for (int depth = 0; depth < 70; depth++)
        assert(nvtxRangePushA("deep") == depth);
    for (int depth = 70; depth-- > 0;)
        assert(nvtxRangePop() == depth);
    for (int i = 0; i < 20000; i++) {
        char name[32];
        snprintf(name, sizeof name, "name %d", i);
        string = nvtxDomainRegisterStringA(domain, name);
    }
    nvtxMarkEx(EVENT(REGISTERED, registered, string));
    for (int step = 0; step < 4; step++) {
        nvtxRangePushA("step start");
        nvtxRangePop();
    }
    return 0;
}
#endif
