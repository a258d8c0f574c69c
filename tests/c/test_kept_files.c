#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/files.h"
#include "collector/beat.h"
#include "collector/kept_files.h"
#include "collector/tasks.h"

static int lowest_free_descriptor(void)
{
    int fd = open("/", O_RDONLY | O_CLOEXEC);
    close(fd);
    return fd;
}

static void a_file_is_read_afresh_and_closed_once_it_is_left_alone(void **state)
{
    (void)state;
    int before = lowest_free_descriptor();
    char name[32];
    kept_files_enable();
    for (int i = 0; i < 3; i++) {
        char wanted[] = {(char)('a' + i), '\n', '\0'};
        int fd = open("/proc/self/comm", O_WRONLY | O_CLOEXEC);
        assert_int_equal(write(fd, wanted, 1), 1);
        close(fd);
        kept_files_read("/proc/self/comm", name, sizeof name);
        assert_string_equal(name, wanted);
        kept_files_sweep();
        assert_int_not_equal(lowest_free_descriptor(), before);
    }
    kept_files_sweep();
    assert_int_equal(lowest_free_descriptor(), before);
    kept_files_disable();
}

static void a_process_that_is_gone_reads_as_gone(void **state)
{
    (void)state;
    int before = lowest_free_descriptor();
    pid_t child = fork();
    if (!child)
        _exit(pause());
    struct task_status status;
    kept_files_enable();
    assert_true(task_read_status(child, (uint32_t)child, &status));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_false(task_read_status(child, (uint32_t)child, &status));
    assert_int_equal(lowest_free_descriptor(), before);
    kept_files_disable();
}

static void threads_are_counted_without_a_listing(void **state)
{
    (void)state;
    struct task_status status;
    assert_true(task_read_status_once(getpid(), (uint32_t)getpid(), &status));
    assert_true(status.threads >= 1);
    assert_int_equal(task_count(getpid()), status.threads);
}

static void a_long_file_is_read_whole(void **state)
{
    (void)state;
    static char kept[20000], plain[sizeof kept];
    kept_files_enable();
    assert_int_equal(files_read_string("/proc/self/smaps", plain, sizeof plain), sizeof plain - 1);
    for (int i = 0; i < 2; i++)
        assert_int_equal(kept_files_read("/proc/self/smaps", kept, sizeof kept), sizeof kept - 1);
    kept_files_disable();
}

static void none_is_kept_where_descriptors_are_scarce(void **state)
{
    (void)state;
    int before = lowest_free_descriptor();
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)before * 4, usual.rlim_max});
    kept_files_enable();
    setrlimit(RLIMIT_NOFILE, &usual);
    char line[256];
    assert_true(kept_files_read("/proc/self/statm", line, sizeof line) > 0);
    assert_int_equal(lowest_free_descriptor(), before);
    kept_files_disable();
}

static void beats_keep_time_with_no_step(void **state)
{
    (void)state;
    static const int64_t steps_ns[] = {BEAT_NS / 2, BEAT_NS, 2 * BEAT_NS, 10 * NS_PER_MS};
    for (size_t i = 0; i < sizeof steps_ns / sizeof *steps_ns; i++) {
        int in_quarter[4] = {0};
        int64_t now_ns = 1700000000 * NS_PER_SECOND;
        for (int beat = 0; beat < 4000; beat++) {
            int64_t next_ns = beat_after(now_ns);
            assert_in_range(next_ns - now_ns, 1, 2 * BEAT_NS);
            assert_int_equal(beat_in(now_ns, 0), next_ns);
            now_ns = next_ns;
            in_quarter[now_ns % steps_ns[i] * 4 / steps_ns[i]]++;
        }
        for (int quarter = 0; quarter < 4; quarter++)
            assert_in_range(in_quarter[quarter], 900, 1100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_read_afresh_and_closed_once_it_is_left_alone),
        cmocka_unit_test(a_process_that_is_gone_reads_as_gone),
        cmocka_unit_test(threads_are_counted_without_a_listing),
        cmocka_unit_test(a_long_file_is_read_whole),
        cmocka_unit_test(none_is_kept_where_descriptors_are_scarce),
        cmocka_unit_test(beats_keep_time_with_no_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
