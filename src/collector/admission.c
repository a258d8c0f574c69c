#include "collector/admission.h"

#include "collector/identity.h"
#include "ring/drain.h"
#include "ring/segment.h"

static bool describe(struct applicant *applicant, int64_t pid, const struct process_facts *facts,
                     int64_t begin_ns)
{
    process_init(&applicant->process);
    applicant->process.facts = *facts;
    process_facts_repair(&applicant->process.facts);
    applicant->ring_fd = -1;
    return identity_describe(&applicant->process, pid, begin_ns);
}

static int create_ring(struct applicant *applicant, const struct timebase *timebase,
                       struct error *err)
{
    applicant->ring_fd = ring_create(&applicant->ring, timebase->cycle_counter, err);
    return applicant->ring_fd < 0 ? -1 : 0;
}

int admit_with_new_ring(struct applicant *applicant, int64_t pid, const struct request *request,
                        const struct timebase *timebase, struct error *err)
{
    if (!describe(applicant, pid, &request->facts, timebase->now.ns))
        return error_set(err, "the collector cannot see this process in /proc");
    return create_ring(applicant, timebase, err);
}

static int64_t begin_of(const struct ring *ring, const struct timebase *timebase)
{
    int64_t named_ns = ring->bookmark.begin_ns, created_ns = ring->link.created_ns;
    /* Not long before the machine started: a slice of time is written for each second since. */
    if (named_ns > MAX(timebase->epoch_offset_ns - 86400 * NS_PER_SECOND, 0) &&
        time_is_plausible(named_ns))
        return named_ns;
    if (created_ns <= 0 || created_ns > timebase->now.ns - timebase->epoch_offset_ns)
        return timebase->now.ns;
    return created_ns + timebase->epoch_offset_ns;
}

/* Unmaps the ring on failure. */
static bool take_ring(struct applicant *applicant, int64_t pid, const struct process_facts *facts,
                      const struct timebase *timebase)
{
    struct ring *ring = applicant->ring;
    if (ring->cycle_counter == timebase->cycle_counter && !ring->link.finished &&
        describe(applicant, pid, facts, begin_of(ring, timebase)))
        return true;
    ring_destroy(ring);
    return false;
}

bool admit_with_own_ring(struct applicant *applicant, int64_t pid, const struct request *request,
                         const char *run_directory, const struct timebase *timebase)
{
    applicant->ring = segment_map(request->segment, pid, run_directory);
    return applicant->ring && take_ring(applicant, pid, &request->facts, timebase);
}

int admit_too_late(struct applicant *applicant, int64_t pid, const struct request *request,
                   const struct timebase *timebase, struct error *err)
{
    struct process *process = &applicant->process;
    describe(applicant, pid, &request->facts, timebase->now.ns);
    process->facts.role = ROLE_HELPER;
    if (!*process->title)
        STRING_COPY(process->title, "one that ended unseen");
    process_note(process, "A process began and ended while the collector was stalled, and all its "
                          "events were lost uncounted.");
    return create_ring(applicant, timebase, err);
}

bool admit_orphan(struct applicant *applicant, int *cursor, int *segment, const char *run_directory,
                  const struct timebase *timebase)
{
    for (int64_t pid; (*segment = segment_next_orphan(cursor, &pid)) != NO_SEGMENT;) {
        struct ring *ring = applicant->ring = segment_map(*segment, pid, run_directory);
        /* One that no collector has had yet is about to be offered. */
        if (ring && !ring->bookmark.begin_ns)
            ring_destroy(ring);
        else if (ring && take_ring(applicant, pid, &ring->facts, timebase))
            return true;
    }
    return false;
}
