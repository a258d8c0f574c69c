#include "ring/segment.h"

#include <sys/shm.h>
#include <unistd.h>

#include "base/clock.h"
#include "ring/socket.h"
#include "ring/ticks.h"

static uint64_t address_hash(const char *run_directory)
{
    struct collector_address address = collector_address_of(run_directory);
    return text_stable_hash((struct text){(const char *)&address.name, address.size});
}

static struct ring *map(int segment, int flags)
{
    void *memory = shmat(segment, NULL, flags);
    return (intptr_t)memory == -1 ? NULL : memory;
}

int segment_create(struct ring **ring, const char *run_directory)
{
    int segment = shmget(IPC_PRIVATE, sizeof **ring, SHM_NORESERVE | 0600);
    if (segment < 0)
        return NO_SEGMENT;
    *ring = map(segment, 0);
    shmctl(segment, IPC_RMID, NULL);
    if (!*ring)
        return NO_SEGMENT;
    (*ring)->cycle_counter = ticks_cycle_counter_is_stable();
    (*ring)->link.address_hash = address_hash(run_directory);
    (*ring)->link.created_ns = clock_ns(CLOCK_MONOTONIC);
    return segment;
}

bool segment_is_shared(int segment)
{
    struct shmid_ds status;
    return shmctl(segment, IPC_STAT, &status) == 0 && status.shm_nattch > 1;
}

static bool may_be_a_ring(const struct shmid_ds *status)
{
    return status->shm_segsz == sizeof(struct ring) && status->shm_perm.cuid == geteuid();
}

struct ring *segment_map(int segment, int64_t pid, const char *run_directory)
{
    struct shmid_ds status;
    if (shmctl(segment, IPC_STAT, &status) < 0 || !may_be_a_ring(&status) || status.shm_cpid != pid)
        return NULL;
    struct ring *ring = map(segment, 0);
    if (!ring || ring->link.address_hash == address_hash(run_directory))
        return ring;
    shmdt(ring);
    return NULL;
}

int segment_next_orphan(int *cursor, int64_t *pid)
{
    struct shm_info totals;
    for (int last = shmctl(0, SHM_INFO, (struct shmid_ds *)&totals); *cursor <= last;) {
        struct shmid_ds status;
        int segment = shmctl((*cursor)++, SHM_STAT, &status);
        if (segment >= 0 && may_be_a_ring(&status) && status.shm_nattch == 1) {
            *pid = status.shm_cpid;
            return segment;
        }
    }
    return NO_SEGMENT;
}
