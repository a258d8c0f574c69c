/* Makes the libc calls that its argument names, in the current directory. It checks each result. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steptrace.h"

#define CHECK(condition) check(condition, #condition, __LINE__)
#define NAP_US 20000

static void check(int passed, const char *condition, int line)
{
    if (!passed) {
        fprintf(stderr, "line %d: %s (errno %d)\n", line, condition, errno);
        _exit(1);
    }
}

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

/* Before any library's constructor. */
static void call_early(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    errno = EDOM;
    CHECK(pthread_mutex_lock(&mutex) == 0 && close(open("/", O_RDONLY)) == 0 && errno == EDOM);
}
__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = call_early;

static void files(void)
{
    char bytes[300] = "";
    struct stat status;
    umask(0);
    errno = EDOM;
    CHECK(mkdir("data", 0700) == 0);
    int directory = open("data", O_RDONLY);
    int fd = openat(directory, "first", O_CREAT | O_RDWR, 0641);
    CHECK(write(fd, bytes, 100) == 100 && pread(fd, bytes, 300, 40) == 60 && fsync(fd) == 0);
    CHECK(flock(fd, LOCK_EX) == 0 && close(fd) == 0);
    CHECK(stat("./data/first", &status) == 0 && (status.st_mode & 0777) == 0641);
    CHECK(open("second", O_CREAT | O_WRONLY, 0600) == fd && write(fd, bytes, 200) == 200);
    CHECK(dup2(open("/dev/null", O_WRONLY), fd) == fd && write(fd, bytes, 300) == 300);
    FILE *stream = fopen("second", "r");
    CHECK(stream && fread(bytes, 8, 30, stream) == 25 && fclose(stream) == 0);
    CHECK(rename("second", "third") == 0 && unlinkat(directory, "first", 0) == 0);
    DIR *listing = opendir("data");
    CHECK(listing && readdir(listing) && closedir(listing) == 0);
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], bytes, 3) == 3 && read(ends[0], bytes, 9) == 3);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && send(ends[1], bytes, 4, 0) == 4);
    CHECK(mkfifo("fifo", 0600) == 0 && open("fifo", O_RDWR) >= 0);
    CHECK(fcntl(fd, F_DUPFD, 50) == 50);
    CHECK(errno == EDOM);
}

static void failures(void)
{
    char byte, memory[4] = "abc";
    const char *volatile wild = (const char *)8;
    volatile int bad_flags = O_TMPFILE | O_RDONLY;
    CHECK(open("absent", O_RDONLY) < 0 && errno == ENOENT);
    CHECK(open(wild, O_RDONLY) < 0 && errno == EFAULT);
    CHECK(open(wild, bad_flags, 0) < 0);
    CHECK(read(99, &byte, 1) < 0 && errno == EBADF);
    CHECK(close(-1) < 0 && errno == EBADF);
    FILE *stream = fmemopen(memory, 3, "r");
    errno = EDOM;
    CHECK(fread(&byte, 1, 1, stream) == 1 && fflush(NULL) == 0 && fclose(stream) == 0);
    CHECK(errno == EDOM && !dlerror());

    /* What a program that was built against an older glibc calls. */
    int (*old_stat)(int, const char *, struct stat *) = dlsym(RTLD_DEFAULT, "__xstat");
    struct stat status;
    CHECK(!old_stat || (old_stat(0, "/", &status) == 0 && S_ISDIR(status.st_mode)));
}

static _Atomic long waiter;

static void announce_wait(void)
{
    waiter = syscall(SYS_gettid);
}

/* Returns once the thread that announced it has been asleep for a nap. */
static void await_waiter(void)
{
    for (char state = 0, path[64]; state != 'S';) {
        snprintf(path, sizeof path, "/proc/self/task/%ld/stat", waiter);
        FILE *stream = fopen(path, "r");
        if (stream)
            CHECK(fscanf(stream, "%*s %*s %c", &state) == 1 && fclose(stream) == 0);
    }
    waiter = 0;
    usleep(NAP_US);
}

static void *read_a_byte(void *fd)
{
    char byte;
    announce_wait();
    CHECK(read(*(int *)fd, &byte, 1) == 1);
    return NULL;
}

static void reuse(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_t reader = start(read_a_byte, &ends[0]);
    await_waiter();
    CHECK(close(ends[0]) == 0 && open("innocent", O_CREAT | O_RDWR, 0600) == ends[0]);
    CHECK(write(ends[1], "x", 1) == 1 && pthread_join(reader, NULL) == 0);
}

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;

static void *take_each_lock(void *unused)
{
    announce_wait();
    CHECK(pthread_mutex_lock(&mutex) == 0);
    announce_wait();
    CHECK(pthread_rwlock_wrlock(&rwlock) == 0);
    announce_wait();
    CHECK(sem_wait(&semaphore) == 0);
    announce_wait();
    // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp): one wait.
    CHECK(pthread_cond_wait(&condition, &mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
    announce_wait();
    CHECK(pthread_rwlock_unlock(&rwlock) == 0);
    return unused;
}

static void locks(void)
{
    CHECK(sem_init(&semaphore, 0, 0) == 0 && pthread_mutex_lock(&mutex) == 0);
    CHECK(pthread_rwlock_rdlock(&rwlock) == 0);
    pthread_t thread = start(take_each_lock, NULL);
    await_waiter();
    CHECK(pthread_mutex_unlock(&mutex) == 0);
    await_waiter();
    CHECK(pthread_rwlock_unlock(&rwlock) == 0);
    await_waiter();
    CHECK(sem_post(&semaphore) == 0);
    await_waiter();
    CHECK(pthread_cond_signal(&condition) == 0 && pthread_join(thread, NULL) == 0);
}

/* Each has two versions in libc, and none in a libc before 2.30. */
static void clock_waits(void)
{
#if __GLIBC_PREREQ(2, 30)
    static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER;
    const struct timespec past = {0};
    CHECK(sem_init(&semaphore, 0, 0) == 0 && pthread_mutex_lock(&plain) == 0);
    CHECK(sem_clockwait(&semaphore, CLOCK_MONOTONIC, &past) < 0 && errno == ETIMEDOUT);
    CHECK(pthread_mutex_clocklock(&plain, CLOCK_MONOTONIC, &past) == ETIMEDOUT);
    CHECK(pthread_cond_clockwait(&condition, &plain, CLOCK_MONOTONIC, &past) == ETIMEDOUT);
#endif
}

static void free_locks(void)
{
    CHECK(sem_init(&semaphore, 0, 1) == 0 && sem_wait(&semaphore) == 0);
    CHECK(pthread_mutex_lock(&mutex) == 0);
    CHECK(pthread_rwlock_wrlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
    CHECK(pthread_rwlock_rdlock(&rwlock) == 0 && pthread_rwlock_tryrdlock(&rwlock) == 0);
    CHECK(pthread_rwlock_rdlock(&rwlock) == 0);
}

static void *die_holding(void *robust)
{
    CHECK(pthread_mutex_lock(robust) == 0);
    return NULL;
}

static void lock_errors(void)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    CHECK(pthread_mutex_lock(&mutex) == EDEADLK);
    CHECK(pthread_cond_timedwait(&condition, &mutex, &(struct timespec){0}) == ETIMEDOUT);
    pthread_mutexattr_t kind;
    static pthread_mutex_t robust;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &kind);
    pthread_join(start(die_holding, &robust), NULL);
    CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD && pthread_mutex_unlock(&robust) == 0);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
}

#if defined(__x86_64__)
/* The old kind is one pointer, to a new one. */
int old_timedwait(void **condition, pthread_mutex_t *mutex, const struct timespec *until);
__asm__(".symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");

static void old_condition(void)
{
    void *words[8] = {0};
    CHECK(pthread_mutex_lock(&mutex) == 0);
    CHECK(old_timedwait(words, &mutex, &(struct timespec){0}) == ETIMEDOUT && words[0]);
    for (int i = 1; i < 8; i++)
        CHECK(!words[i]);
}
#endif

static void count_cleanup(void *count)
{
    ++*(int *)count;
}

static void *wait_for_ever(void *cleanups)
{
    pthread_cleanup_push(count_cleanup, cleanups);
    announce_wait();
    poll(NULL, 0, -1);
    pthread_cleanup_pop(0);
    return NULL;
}

/* Neither call is a cancellation point, so recording them must not be one. */
static void *outlive_cancel(void *reached)
{
    struct stat status;
    pthread_cancel(pthread_self());
    *(int *)reached = stat("/", &status) == 0 && mkdir("made", 0700) == 0;
    pthread_testcancel();
    return NULL;
}

static void cancel(void)
{
    int cleanups = 0, reached = 0;
    void *result;
    pthread_t thread = start(wait_for_ever, &cleanups);
    await_waiter();
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && cleanups == 1);
    CHECK(pthread_join(start(outlive_cancel, &reached), &result) == 0);
    CHECK(result == PTHREAD_CANCELED && reached);
}

static sigjmp_buf out_of_the_call;
static volatile sig_atomic_t signals, jump;

static void on_alarm(int number)
{
    (void)number;
    if (jump)
        siglongjmp(out_of_the_call, 1);
    signals += access("/from-handler", F_OK) < 0;
}

static void *interrupt_waiter(void *thread)
{
    await_waiter();
    pthread_kill(*(pthread_t *)thread, SIGALRM);
    return NULL;
}

static void interrupts(void)
{
    static pthread_t self, other;
    self = pthread_self();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    other = start(interrupt_waiter, &self);
    announce_wait();
    CHECK(poll(NULL, 0, -1) < 0 && errno == EINTR && pthread_join(other, NULL) == 0);
    jump = 1;
    other = start(interrupt_waiter, &self);
    if (!sigsetjmp(out_of_the_call, 1)) {
        announce_wait();
        CHECK(!sleep(1000) && 0);
    }
    jump = 0;
    CHECK(pthread_join(other, NULL) == 0 && access("/after-jump", F_OK) < 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (signals < 100)
        CHECK(access("/", F_OK) == 0);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void children(void)
{
    int status;
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): as Python
    // does.
    pid_t child = vfork();
    if (!child)
        _exit(access("/in-vfork", F_OK) < 0 ? 3 : 1);
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 3);
    if (!(child = fork())) {
        steptrace_mark("child");
        _exit(access("/in-fork", F_OK) < 0 ? 4 : 1);
    }
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 4);
}

static void paused(void)
{
    void (*set)(int) = dlsym(RTLD_DEFAULT, "steptrace_bench_set");
    CHECK(set != NULL);
    set(0);
    CHECK(access("/paused", F_OK) < 0);
    set(1);
    CHECK(access("/resumed", F_OK) < 0);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        {"files", files},
        {"failures", failures},
        {"reuse", reuse},
        {"locks", locks},
        {"clock_waits", clock_waits},
        {"free_locks", free_locks},
        {"lock_errors", lock_errors},
        {"cancel", cancel},
        {"interrupts", interrupts},
        {"children", children},
        {"paused", paused},
#if defined(__x86_64__)
        {"old_condition", old_condition},
#endif
    };
    for (size_t i = 0; count == 2 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(words[1], scenes[i].name) == 0) {
            steptrace_step();
            scenes[i].run();
            steptrace_step();
            return 0;
        }
    }
    return 2;
}
