/* NVTX's marks and ranges. Colours, categories and payloads are not kept. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <wchar.h>

#include "probes/annotations/annotations.h"
#include "probes/nvtx/interface.h"
#include "recorder/environment.h"
#include "recorder/recorder.h"

#define MAX_DEPTH 64
#define NOTHING_TO_POP (-1)

/* Each domain has a stack of its own. Deeper ranges are only counted. */
static __thread struct {
    struct pushed_range {
        const struct kept_name *domain;
        uint64_t id;
    } ranges[MAX_DEPTH];
    int count, too_deep;
} pushed;

struct text_room {
    char bytes[RECORD_MAX_NAME];
};

/* As UTF-8, whatever the job's locale. */
static struct text narrowed(const wchar_t *wide, struct text_room *room)
{
    size_t used = 0;
    for (; wide && *wide && used + 4 <= sizeof room->bytes; wide++) {
        uint32_t code = (uint32_t)*wide > 0x10ffff ? '?' : (uint32_t)*wide;
        int more = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
        room->bytes[used++] = (char)(more ? 0xff80U >> more | code >> 6 * more : code);
        while (more--)
            room->bytes[used++] = (char)(0x80 | (code >> 6 * more & 0x3f));
    }
    return (struct text){room->bytes, used};
}

static struct text message_of(const struct nvtx_attributes *event, struct text_room *room)
{
    if (!event || event->size < sizeof *event)
        return text_of("");
    if (event->message_type == MESSAGE_NARROW)
        return names_text_of(event->message);
    if (event->message_type == MESSAGE_WIDE)
        return narrowed(event->message, room);
    const struct kept_name *kept =
        event->message_type == MESSAGE_REGISTERED ? names_find(event->message) : NULL;
    return kept ? (struct text){kept->text, kept->size} : text_of("");
}

static int depth_in(const struct kept_name *domain)
{
    int depth = pushed.too_deep;
    for (int i = 0; i < pushed.count; i++)
        depth += pushed.ranges[i].domain == domain;
    return depth;
}

static int push(const struct kept_name *domain, struct text message)
{
    int depth = depth_in(domain);
    static _Atomic bool noted;
    if (pushed.count < MAX_DEPTH) {
        uint64_t id = annotation_begin(domain, message);
        pushed.ranges[pushed.count++] = (struct pushed_range){domain, id};
    } else if (!pushed.too_deep++ && !atomic_exchange(&noted, true)) {
        recorder_note("NVTX ranges that lie over %d deep are not recorded.", MAX_DEPTH);
    }
    return depth;
}

static int on_domain_pop(const void *handle)
{
    const struct kept_name *domain = names_find(handle);
    if (pushed.too_deep) {
        pushed.too_deep--;
        return depth_in(domain);
    }
    for (int i = pushed.count; i-- > 0;) {
        if (pushed.ranges[i].domain != domain)
            continue;
        uint64_t id = pushed.ranges[i].id;
        memmove(&pushed.ranges[i], &pushed.ranges[i + 1],
                (size_t)(--pushed.count - i) * sizeof *pushed.ranges);
        annotation_end(id);
        return depth_in(domain);
    }
    return NOTHING_TO_POP;
}

static int on_pop(void)
{
    return on_domain_pop(NULL);
}

static void on_domain_end(const void *domain, uint64_t id)
{
    (void)domain;
    annotation_end(id);
}

/* Each action comes with attributes in a domain or outside, and with a narrow or wide string. */
#define DEFINE_HANDLERS(result, name, action)                                               \
    static result on_domain_##name(const void *domain, const struct nvtx_attributes *event) \
    {                                                                                       \
        struct text_room room;                                                              \
        return action(names_find(domain), message_of(event, &room));                        \
    }                                                                                       \
    static result on_##name##_ex(const struct nvtx_attributes *event)                       \
    {                                                                                       \
        return on_domain_##name(NULL, event);                                               \
    }                                                                                       \
    static result on_##name##_a(const char *message)                                        \
    {                                                                                       \
        return action(NULL, names_text_of(message));                                        \
    }                                                                                       \
    static result on_##name##_w(const wchar_t *message)                                     \
    {                                                                                       \
        struct text_room room;                                                              \
        return action(NULL, narrowed(message, &room));                                      \
    }
DEFINE_HANDLERS(void, mark, annotation_mark)
DEFINE_HANDLERS(uint64_t, start, annotation_begin)
DEFINE_HANDLERS(int, push, push)

static void *on_create_a(const char *name)
{
    return names_keep(names_text_of(name));
}

static void *on_create_w(const wchar_t *name)
{
    struct text_room room;
    return names_keep(narrowed(name, &room));
}

static void *on_register_a(const void *domain, const char *string)
{
    (void)domain;
    return on_create_a(string);
}

static void *on_register_w(const void *domain, const wchar_t *string)
{
    (void)domain;
    return on_create_w(string);
}

#define SLOT(slot, handler) [SLOT_##slot] = (annotation_handler)(handler)

static const annotation_handler core[] = {
    SLOT(MARK_EX, on_mark_ex),   SLOT(MARK_A, on_mark_a),   SLOT(MARK_W, on_mark_w),
    SLOT(START_EX, on_start_ex), SLOT(START_A, on_start_a), SLOT(START_W, on_start_w),
    SLOT(END, annotation_end),   SLOT(PUSH_EX, on_push_ex), SLOT(PUSH_A, on_push_a),
    SLOT(PUSH_W, on_push_w),     SLOT(POP, on_pop),
};

static const annotation_handler domains[] = {
    SLOT(DOMAIN_MARK, on_domain_mark),      SLOT(DOMAIN_START, on_domain_start),
    SLOT(DOMAIN_END, on_domain_end),        SLOT(DOMAIN_PUSH, on_domain_push),
    SLOT(DOMAIN_POP, on_domain_pop),        SLOT(REGISTER_STRING_A, on_register_a),
    SLOT(REGISTER_STRING_W, on_register_w), SLOT(DOMAIN_CREATE_A, on_create_a),
    SLOT(DOMAIN_CREATE_W, on_create_w),
};

/* Called once for each copy of NVTX in the process. 0 is failure. */
EXPORTED int steptrace_nvtx_inject(nvtx_export_getter get_exports);
int steptrace_nvtx_inject(nvtx_export_getter get_exports)
{
    const struct {
        size_t size;
        slot_table_getter get_table;
    } *callbacks = get_exports(INJECTION_EXPORTS_CALLBACKS);
    annotation_handler **table;
    unsigned size;
    if (!callbacks || callbacks->size < sizeof *callbacks ||
        !callbacks->get_table(INJECTION_MODULE_CORE, &table, &size))
        return 0;
    annotation_fill_slots(table, size, core, COUNT_OF(core));
    if (callbacks->get_table(INJECTION_MODULE_DOMAINS, &table, &size))
        annotation_fill_slots(table, size, domains, COUNT_OF(domains));
    return 1;
}

__attribute__((constructor)) static void offer_injection(void)
{
    int saved_errno = errno;
    const char *taken = getenv(NVTX_PATH_VARIABLE);
    char path[PATH_MAX];
    if (!taken && environment_find_beside(NVTX_LIBRARY_NAME, path))
        environment_set(NVTX_PATH_VARIABLE, path);
    else if (taken && strcmp(basename(taken), NVTX_LIBRARY_NAME) != 0)
        recorder_note("NVTX marks and ranges are not recorded: " NVTX_PATH_VARIABLE
                      " was already set, to '%.200s'.",
                      taken);
    errno = saved_errno;
}
