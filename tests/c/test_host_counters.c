#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/counters.h"
#include "base/files.h"
#include "base/procfs.h"
#include "collector/host_machine.h"
#include "support/memory_source.h"
#include "trace/run.h"
#include "trace/writer.h"

#define PORT "sys/class/infiniband/mlx5_0/ports/1/"

/* `root` stands in for a machine's /proc and /sys, or holds a run. */
struct fixture {
    char *root;
    struct process machine;
    struct host_reading reading;
    struct memory_source *memory;
    struct counter_summaries summaries;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    f->root = xasprintf("%s/steptrace-XXXXXX", files_temporary_directory());
    f->reading = (struct host_reading){&f->machine, f->root};
    f->memory = memory_source_new();
    memory_source_process(f->memory, ROLE_RANK, 0, 10)->facts.host.sources = HOST_COUNTER_SOURCES;
    return mkdtemp(f->root) ? 0 : -1;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    int result = files_remove_tree(f->root);
    host_reading_free(&f->reading);
    source_close(&f->memory->source);
    free(f->summaries.items);
    free(f->root);
    free(f);
    return result;
}

static void put(const struct fixture *f, const char *name, const char *text)
{
    char *path = xasprintf("%s/%s", f->root, name), *slash = strrchr(path, '/');
    struct error err;
    *slash = '\0';
    assert_int_equal(files_make_directory(path, &err), 0);
    *slash = '/';
    FILE *file = must_exist(fopen(path, "w"));
    fputs(text, file);
    fclose(file);
    free(path);
}

static void read_machine(struct fixture *f, uint32_t sources)
{
    f->machine.facts.host.sources = sources;
    host_machine_read(&f->reading);
}

static int64_t value_of(const struct fixture *f, const char *name)
{
    uint32_t index = table_find(&f->reading.names, text_of(name));
    return index == TABLE_MISSING ? -1 : f->reading.values[index].value;
}

static void test_cpus_with_steal_iowait_and_pressure(void **state)
{
    struct fixture *f = *state;
    put(f, "proc/stat",
        "cpu  100 20 30 400 50 6 7 80 9 0\ncpu0 1\ncpu1 1\ncpu2 1\nctxt 77\nprocs_running 5\n");
    put(f, "proc/pressure/cpu", "some avg10=1.00 total=1500\nfull avg10=0.00 total=9\n");
    read_machine(f, 1U << HOST_CPU);
    assert_int_equal(value_of(f, "cpus"), 3);
    assert_int_equal(value_of(f, "cpus_user"), 120 * procfs_tick_ns());
    assert_int_equal(value_of(f, "cpus_system"), 43 * procfs_tick_ns());
    assert_int_equal(value_of(f, "cpus_iowait"), 50 * procfs_tick_ns());
    assert_int_equal(value_of(f, "cpus_steal"), 80 * procfs_tick_ns());
    assert_int_equal(value_of(f, "runnable_threads"), 4);
    assert_int_equal(value_of(f, "cpu_pressure"), 1500000);
    assert_string_equal(f->machine.notes, "");
}

static void test_partitions_are_not_counted_twice(void **state)
{
    struct fixture *f = *state;
    put(f, "proc/diskstats",
        "   8       0 sda 1 0 2 0 3 0 4 0 0 5 0\n"
        "   8       1 sda1 1 0 2 0 3 0 4 0 0 5 0\n"
        " 259       0 nvme0n1 1 0 6 0 3 0 4 0 0 5 0\n"
        " 259       1 nvme0n1p1 1 0 6 0 3 0 4 0 0 5 0\n"
        " 259       2 nvme0n10 1 0 8 0 3 0 4 0 0 5 0\n"
        "   9       0 short 1 2\n");
    read_machine(f, 1U << HOST_DISK);
    assert_int_equal(value_of(f, "disk_read:sda"), 1024);
    assert_int_equal(value_of(f, "disk_written:sda"), 2048);
    assert_int_equal(value_of(f, "disk_busy:sda"), 5 * NS_PER_MS);
    assert_int_equal(value_of(f, "disk_read:nvme0n10"), 4096);
    assert_int_equal(f->reading.names.count, 3 * 5);
}

static void test_interfaces_and_rdma_ports(void **state)
{
    struct fixture *f = *state;
    put(f, "proc/net/dev",
        "Inter-| Receive\n face |bytes\n  eth0:9000000000 2 3 4 0 0 0 0 500 6 7 8 0 0 0 0\n");
    put(f, "sys/class/net/eth0/speed", "25000\n");
    put(f, "proc/net/snmp", "Ip: A\nIp: 1\nTcp: MaxConn RetransSegs InErrs\nTcp: -1 42 7\n");
    put(f, PORT "rate", "2.5 Gb/sec (1X SDR)\n");
    put(f, PORT "counters/port_rcv_data", "3000000000\n");
    put(f, PORT "counters/port_xmit_data", "25\n");
    put(f, PORT "counters/port_xmit_wait", "N/A (no PMA)\n");
    put(f, PORT "hw_counters/np_cnp_sent", "11\n");
    put(f, PORT "hw_counters/roce_adp_retrans", "12\n");
    read_machine(f, 1U << HOST_NETWORK);
    assert_int_equal(value_of(f, "network_received:eth0"), 9000000000);
    assert_int_equal(value_of(f, "network_sent:eth0"), 500);
    assert_int_equal(value_of(f, "network_errors:eth0"), 10);
    assert_int_equal(value_of(f, "network_drops:eth0"), 12);
    assert_int_equal(value_of(f, "network_speed:eth0"), 3125000000);
    assert_int_equal(value_of(f, "tcp_retransmits"), 42);
    assert_int_equal(value_of(f, "rdma_speed:mlx5_0/1"), 312500000);
    assert_int_equal(value_of(f, "rdma_received:mlx5_0/1"), 12000000000);
    assert_int_equal(value_of(f, "rdma_sent:mlx5_0/1"), 100);
    assert_int_equal(value_of(f, "rdma_send_wait_ticks:mlx5_0/1"), -1);
    assert_int_equal(value_of(f, "rdma_cnps_sent:mlx5_0/1"), 11);
    assert_int_equal(value_of(f, "rdma_retransmits:mlx5_0/1"), 12);
    assert_string_equal(f->machine.notes, "");
}

static void test_a_refused_source_is_one_note_and_the_rest_goes_on(void **state)
{
    struct fixture *f = *state;
    put(f, "proc/diskstats", "");
    put(f, "proc/meminfo", "MemTotal: 100 kB\nMemAvailable: 30 kB\n");
    for (int i = 0; i < 2; i++)
        read_machine(f, 1U << HOST_CPU | 1U << HOST_MEMORY | 1U << HOST_DISK);
    assert_int_equal(value_of(f, "memory_used"), 70 << 10);
    assert_int_equal(value_of(f, "swap_used"), -1);
    assert_string_equal(
        f->machine.notes,
        "Counters of the machine's CPUs are missing: cannot read /proc/stat (No such file or "
        "directory).\n"
        "Counters of disks are missing: cannot read /proc/diskstats (No data available).\n");
}

static struct event counter_at(int64_t time_ns, const char *name, int64_t value)
{
    return (struct event){EVENT_COUNTER, .time_ns = time_ns, .step = NO_STEP,
                          .counter = {text_of(name), .value = value}};
}

static void add(struct fixture *f, int64_t ms, const char *name, int64_t value)
{
    memory_source_add(f->memory, EVENT_COUNTER, ms * NS_PER_MS)->counter =
        counter_at(0, name, value).counter;
}

static void add_reading(struct fixture *f, int64_t ms, const char *name, int64_t value)
{
    add(f, ms, name, value);
    add(f, ms, HOST_READING, NS_PER_SECOND);
}

static struct counter_summary only_summary(struct fixture *f, struct source *source,
                                           const struct process *process)
{
    free(f->summaries.items);
    f->summaries = counters_summarise(source, &SELECT_EVERYTHING, process);
    assert_int_equal(f->summaries.count, 1);
    return f->summaries.items[0];
}

static void test_total_mean_percentile_and_peak(void **state)
{
    struct fixture *f = *state;
    add(f, 0, "disk_read:idle", 5);
    int64_t sum = 7000;
    for (int64_t second = 0; second <= 100; second++)
        add_reading(f, second * 1000, "io_read", sum += second * 10);
    add_reading(f, 100001, "io_read", sum + 5);
    struct counter_summary got = only_summary(f, &f->memory->source, f->memory->source.processes);
    assert_int_equal(got.total, 50505);
    assert_int_equal(got.last, 57505);
    assert_int_equal((int64_t)got.mean, 505);
    assert_int_equal((int64_t)got.p98, 980);
    assert_int_equal((int64_t)got.peak, 1000);
}

static void test_a_total_may_step_back_or_be_reset(void **state)
{
    struct fixture *f = *state;
    const int64_t values[] = {100, 110, 108, 115, 2, 6};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        add_reading(f, (int64_t)i * 1000, "cpus_iowait", values[i]);
    assert_int_equal(only_summary(f, &f->memory->source, f->memory->source.processes).total, 19);
}

/* A machine's bytes grow by one a second. */
static void write_record(const struct fixture *f, const char *host, int64_t rank, int64_t restart,
                         int64_t first_second, int64_t last_second)
{
    struct process process;
    process_init(&process);
    STRING_COPY(process.host, host);
    process.facts.role = rank < 0 ? ROLE_MACHINE : ROLE_RANK;
    process.facts.rank = rank;
    process.facts.restart = restart;
    process.facts.host.sources = HOST_COUNTER_SOURCES;
    process.id.pid = rank + 1;
    process.begin_ns = first_second * NS_PER_SECOND + 1;
    process.end_ns = last_second * NS_PER_SECOND;
    process.ended = true;
    struct error err;
    struct trace_writer *writer = must_exist(trace_writer_open(f->root, &process, &err));
    for (int64_t second = first_second; rank < 0 && second < last_second; second++) {
        struct event events[] = {counter_at(second * NS_PER_SECOND + 2, "disk_read:a", second),
                                 counter_at(second * NS_PER_SECOND + 2, HOST_READING, 1)};
        trace_writer_add(writer, &events[0]);
        trace_writer_add(writer, &events[1]);
    }
    trace_writer_flush(writer);
    trace_writer_close(writer);
}

static void test_machines_follow_attempts_and_ranks(void **state)
{
    struct fixture *f = *state;
    write_record(f, "a", 0, 0, 100, 110);
    write_record(f, "a", 0, 1, 120, 140);
    write_record(f, "b", 1, 1, 120, 140);
    write_record(f, "a", -1, 0, 100, 130);
    write_record(f, "a", -1, 0, 132, 140);
    write_record(f, "b", -1, 0, 120, 140);
    struct error err;
    struct source *source = must_exist(run_open(f->root, (struct attempt_choice){0}, &err));
    assert_int_equal(source->attempt_count, 2);
    assert_int_equal(source->process_count, 2);
    assert_int_equal(source->machine_count, 2);
    assert_int_equal(only_summary(f, source, &source->machines[0]).total, 20);
    struct selection second_rank = SELECT_EVERYTHING;
    assert_int_equal(number_list_parse(&second_rank.ranks, "1", &err), 0);
    assert_false(source_is_chosen(source, &second_rank, &source->machines[0]));
    assert_true(source_is_chosen(source, &second_rank, &source->machines[1]));
    source_close(source);

    source = must_exist(run_open(f->root, (struct attempt_choice){1}, &err));
    assert_int_equal(source->machine_count, 1);
    assert_int_equal(only_summary(f, source, source->machines).total, 10);
    source_close(source);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_cpus_with_steal_iowait_and_pressure),
        TEST(test_partitions_are_not_counted_twice),
        TEST(test_interfaces_and_rdma_ports),
        TEST(test_a_refused_source_is_one_note_and_the_rest_goes_on),
        TEST(test_total_mean_percentile_and_peak),
        TEST(test_a_total_may_step_back_or_be_reset),
        TEST(test_machines_follow_attempts_and_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
