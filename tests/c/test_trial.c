#include "support/check.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "recorder/trial.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int began[2];

static void take_lock(void)
{
    if (write(began[1], "", 1) == 1)
        pthread_mutex_lock(&lock);
}

static void *hold_until_a_copy_is_made(void *held)
{
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(held);
    char byte;
    if (read(began[0], &byte, 1) == 1)
        pthread_mutex_unlock(&lock);
    return NULL;
}

static void a_copy_that_inherits_a_lock_is_made_again(void **state)
{
    (void)state;
    pthread_barrier_t held;
    pthread_t holder;
    assert_int_equal(pipe2(began, O_CLOEXEC), 0);
    pthread_barrier_init(&held, NULL, 2);
    assert_int_equal(pthread_create(&holder, NULL, hold_until_a_copy_is_made, &held), 0);
    pthread_barrier_wait(&held);
    assert_true(trial_survives(take_lock));
    pthread_join(holder, NULL);
}

static void crash(void)
{
    kill(getpid(), SIGSEGV);
}

static void sleep_for_ever(void)
{
    pause();
}

static void a_crash_or_a_lasting_deadlock_fails(void **state)
{
    (void)state;
    assert_false(trial_survives(crash));
    assert_false(trial_survives(sleep_for_ever));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_that_inherits_a_lock_is_made_again),
        cmocka_unit_test(a_crash_or_a_lasting_deadlock_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
