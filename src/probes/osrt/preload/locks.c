/*
 * Locks. One that looks free is passed straight on, with no clock. Looking changes nothing, while
 * trying does: some releases of glibc have faults in the try functions that hang other threads.
 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "probes/osrt/preload/forward.h"

#define HELD ((struct subject){SUBJECT_LOCK})

static inline bool mutex_looks_free(pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) == 0;
}

static inline bool rwlock_looks_free(pthread_rwlock_t *lock, bool to_write)
{
#if __GLIBC_PREREQ(2, 25)
    enum { HAS_WRITER = 2, ONE_READER = 8 };
    unsigned state = __atomic_load_n(&lock->__data.__readers, __ATOMIC_RELAXED);
    return !(state & HAS_WRITER) && (!to_write || state < ONE_READER);
#else
    /* The layout may be either: the job's glibc can be newer than this build's. */
    (void)lock;
    (void)to_write;
    return false;
#endif
}

static inline bool semaphore_looks_free(sem_t *semaphore)
{
    int value;
    return sem_getvalue(semaphore, &value) == 0 && value > 0;
}

#define TAKES(name, parameters, arguments, looks_free)              \
    INTERPOSE(int, name, parameters)                                \
    {                                                               \
        if (LIKELY(looks_free))                                     \
            return PASS_ON(name, arguments);                        \
        TIME_CALL(PASS_ON(name, arguments), #name, HELD, NO_BYTES); \
        return result;                                              \
    }

/* Before glibc 2.34 dlsym allocates, and the job's allocator may take a mutex for that. */
static int lock_within_dlsym(pthread_mutex_t *mutex)
{
    int failure;
    while ((failure = pthread_mutex_trylock(mutex)) == EBUSY)
        sched_yield();
    return failure;
}

INTERPOSE(int, pthread_mutex_lock, (pthread_mutex_t * mutex))
{
    if (UNLIKELY(!next_pthread_mutex_lock.function) && next_is_being_found())
        return lock_within_dlsym(mutex);
    if (LIKELY(mutex_looks_free(mutex)))
        return NEXT(pthread_mutex_lock)(mutex);
    TIME_CALL(NEXT(pthread_mutex_lock)(mutex), "pthread_mutex_lock", HELD, NO_BYTES);
    return result;
}

TAKES(pthread_mutex_timedlock, (pthread_mutex_t * mutex, const void *until), (mutex, until),
      mutex_looks_free(mutex))
TAKES(pthread_rwlock_rdlock, (pthread_rwlock_t * lock), (lock), rwlock_looks_free(lock, false))
TAKES(pthread_rwlock_wrlock, (pthread_rwlock_t * lock), (lock), rwlock_looks_free(lock, true))
TAKES(pthread_rwlock_timedrdlock, (pthread_rwlock_t * lock, const void *until), (lock, until),
      rwlock_looks_free(lock, false))
TAKES(pthread_rwlock_timedwrlock, (pthread_rwlock_t * lock, const void *until), (lock, until),
      rwlock_looks_free(lock, true))
TAKES(sem_wait, (sem_t * semaphore), (semaphore), semaphore_looks_free(semaphore))
TAKES(sem_timedwait, (sem_t * semaphore, const void *until), (semaphore, until),
      semaphore_looks_free(semaphore))
TAKES(pthread_mutex_clocklock, (pthread_mutex_t * mutex, clockid_t clock, const void *until),
      (mutex, clock, until), mutex_looks_free(mutex))
TAKES(sem_clockwait, (sem_t * semaphore, clockid_t clock, const void *until),
      (semaphore, clock, until), semaphore_looks_free(semaphore))
SINCE_2_30(pthread_mutex_clocklock)
SINCE_2_30(sem_clockwait)
