#include "collector/task_clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"

/* Three ticks. It counts as locked memory, of which a user has little. */
#define DATA_SIZE (128 << 10)
#define LARGEST_RECORD (TASK_CLOCK_STACK_SIZE + 256)

static size_t open_count;

int task_clock_bell(void)
{
    static int bell = -1;
    if (bell < 0) {
        sigset_t signals;
        sigemptyset(&signals);
        sigaddset(&signals, SIGIO);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        bell = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    }
    return bell;
}

void task_clock_silence_bell(void)
{
    struct signalfd_siginfo ring;
    TEMP_FAILURE_RETRY(read(task_clock_bell(), &ring, sizeof ring));
}

static int open_event(uint32_t thread, int64_t period_ns, bool sees_kernel)
{
    static const struct register_numbers registers[] = REGISTER_NUMBERS;
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = (uint64_t)period_ns,
        .sample_type =
            PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .disabled = true,
        .exclude_kernel = !sees_kernel,
        .exclude_hv = true,
        .task = true,
        .watermark = true,
        .wakeup_watermark = 1,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .sample_stack_user = TASK_CLOCK_STACK_SIZE,
    };
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        attributes.sample_regs_user |= 1ULL << registers[i].perf;
    return (int)syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static size_t mapping_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE) + DATA_SIZE;
}

/* The collector must always be able to take on another process. */
static bool has_descriptor_to_spare(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && open_count < limit.rlim_cur / 4;
}

int task_clock_open(struct task_clock *clock, uint32_t thread, int64_t period_ns)
{
    static bool kernel_refused;
    if (!REGISTERS_ARE_KNOWN)
        return ENOSYS;
    if (!has_descriptor_to_spare() || task_clock_bell() < 0)
        return ENOMEM;
    int fd = kernel_refused ? -1 : open_event(thread, period_ns, true);
    bool sees_kernel = fd >= 0;
    if (fd < 0 && (kernel_refused || errno == EACCES || errno == EPERM))
        fd = open_event(thread, period_ns, false);
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE ? ENOMEM : errno;
    kernel_refused = !sees_kernel;
    void *buffer = mmap(NULL, mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (buffer == MAP_FAILED) {
        int cause = errno == ENODEV ? ESRCH : ENOMEM;
        close(fd);
        return cause;
    }
    /* The signal goes to this process, and only rings the bell. */
    fcntl(fd, F_SETOWN, getpid());
    fcntl(fd, F_SETFL, O_ASYNC);
    *clock = (struct task_clock){fd, buffer, sees_kernel};
    open_count++;
    task_clock_enable(clock, true);
    return 0;
}

int task_clock_try(bool *sees_kernel)
{
    struct task_clock clock = {0};
    int cause = task_clock_open(&clock, 0, NS_PER_SECOND);
    *sees_kernel = clock.sees_kernel;
    task_clock_close(&clock);
    return cause;
}

static uint64_t unread_size(const struct task_clock *clock)
{
    return __atomic_load_n(&clock->buffer->data_head, __ATOMIC_ACQUIRE) - clock->buffer->data_tail;
}

bool task_clock_has_records(const struct task_clock *clock)
{
    return clock->buffer && unread_size(clock) > 0;
}

static void copy_out(const struct task_clock *clock, void *to, size_t size)
{
    const char *data = (const char *)clock->buffer + mapping_size() - DATA_SIZE;
    size_t at = clock->buffer->data_tail % DATA_SIZE, part = MIN(size, DATA_SIZE - at);
    memcpy(to, data + at, part);
    memcpy((char *)to + part, data, size - part);
}

/* After the header: time, count, ABI, then registers, room for the stack, and its real size. */
static void read_tick(const uint64_t *words, struct clock_record *record)
{
    record->monotonic_ns = (int64_t)words[0];
    record->cpu_ns = (int64_t)words[1];
    if (words[2] != PERF_SAMPLE_REGS_ABI_64)
        return;
    memcpy(record->registers, &words[3], sizeof record->registers);
    const uint64_t *room = &words[3 + REGISTER_COUNT];
    record->stack = (const char *)(room + 1);
    record->stack_size = *room ? room[1 + *room / sizeof *room] : 0;
}

bool task_clock_next(struct task_clock *clock, struct clock_record *record)
{
    static uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
    while (task_clock_has_records(clock)) {
        clock->overflowed |= DATA_SIZE - unread_size(clock) < LARGEST_RECORD;
        struct perf_event_header header;
        copy_out(clock, &header, sizeof header);
        copy_out(clock, words, header.size);
        __atomic_store_n(&clock->buffer->data_tail, clock->buffer->data_tail + header.size,
                         __ATOMIC_RELEASE);
        struct {
            uint32_t process, parent, thread;
        } task;
        memcpy(&task, words + 1, sizeof task);
        *record = (struct clock_record){CLOCK_TICK};
        switch (header.type) {
        case PERF_RECORD_SAMPLE:
            record->in_kernel =
                (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
            read_tick(words + 1, record);
            return true;
        case PERF_RECORD_FORK:
            if (task.process != task.parent)
                continue;
            *record = (struct clock_record){CLOCK_NEW_THREAD, task.thread};
            return true;
        case PERF_RECORD_EXIT:
            record->kind = CLOCK_THREAD_ENDED;
            return true;
        default: /* lost, or held back by the kernel's limit on the rate */
            clock->overflowed = true;
        }
    }
    return false;
}

int64_t task_clock_read(const struct task_clock *clock)
{
    int64_t cpu_ns;
    return read(clock->fd, &cpu_ns, sizeof cpu_ns) == sizeof cpu_ns ? cpu_ns : 0;
}

void task_clock_set_period(const struct task_clock *clock, int64_t period_ns)
{
    ioctl(clock->fd, PERF_EVENT_IOC_PERIOD, &period_ns);
}

void task_clock_enable(const struct task_clock *clock, bool enabled)
{
    ioctl(clock->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void task_clock_close(struct task_clock *clock)
{
    if (!clock->buffer)
        return;
    munmap(clock->buffer, mapping_size());
    close(clock->fd);
    open_count--;
    *clock = (struct task_clock){0};
}
