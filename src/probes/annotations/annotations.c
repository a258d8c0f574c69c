#include "probes/annotations/annotations.h"

#include <pthread.h>

#include "recorder/detail.h"
#include "recorder/record.h"
#include "recorder/steps.h"

#define STEP_RANGE "step start"
#define NOT_RECORDED (1ULL << 62)

static _Atomic uint64_t open_step, unrecorded_count;

static void forget_parent(void)
{
    open_step = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static bool is_wanted(const struct kept_name *domain)
{
    return !recorder_is_paused() && (!domain || !domain->is_library || detail_is_on());
}

/* "domain:message" */
static struct text full_name(const struct kept_name *domain, struct text message,
                             char room[RECORD_MAX_NAME])
{
    if (!domain)
        return message;
    size_t used = MIN(domain->size, RECORD_MAX_NAME / 2);
    memcpy(room, domain->text, used);
    room[used++] = ':';
    message.size = MIN(message.size, RECORD_MAX_NAME - used);
    memcpy(room + used, message.data, message.size);
    return (struct text){room, used + message.size};
}

void annotation_mark(const struct kept_name *domain, struct text message)
{
    char room[RECORD_MAX_NAME];
    if (is_wanted(domain))
        record_mark(full_name(domain, message, room));
}

uint64_t annotation_begin(const struct kept_name *domain, struct text message)
{
    bool is_step = text_equal(message, text_of(STEP_RANGE));
    /* Some jobs never end the range, and only begin the next. */
    if (is_step && atomic_exchange(&open_step, 0))
        steps_mark();
    char room[RECORD_MAX_NAME];
    uint64_t id = is_wanted(domain)
                      ? record_span_begin(SPAN_RANGE, PHASE_NONE, full_name(domain, message, room))
                      : 0;
    if (!id)
        id = NOT_RECORDED | ++unrecorded_count;
    if (is_step) {
        open_step = id;
        steps_expect_mark();
    }
    return id;
}

void annotation_end(uint64_t id)
{
    if (!(id & NOT_RECORDED))
        record_span_end(id);
    if (id && id == open_step && atomic_compare_exchange_strong(&open_step, &id, 0))
        steps_mark();
}
