/* Runs a command, and prints the name or number of each system call that its first thread makes. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The C library may be older than these. */
enum { TRACE_ME = 0, RUN_TO_CALL = 24, SET_OPTIONS = 0x4200, DESCRIBE_CALL = 0x420e };
enum { MARKS_CALLS = 1, ENTERS = 1, CANNOT_TRACE = 77 };

struct call {
    uint8_t stage;
    uint32_t architecture;
    uint64_t instruction, stack, number, arguments[7];
};

static void print_call(uint64_t number)
{
#define NAMED(name)       \
    {                     \
        SYS_##name, #name \
    }
    static const struct {
        uint64_t number;
        const char *name;
    } names[] = {
        NAMED(openat),   NAMED(close),  NAMED(read),      NAMED(write),      NAMED(pread64),
        NAMED(mmap),     NAMED(munmap), NAMED(mprotect),  NAMED(madvise),    NAMED(brk),
        NAMED(futex),    NAMED(gettid), NAMED(getrandom), NAMED(pipe2),      NAMED(newfstatat),
        NAMED(fstat),    NAMED(getpid), NAMED(getcwd),    NAMED(readlinkat), NAMED(clock_gettime),
#ifdef SYS_readlink
        NAMED(readlink),
#endif
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].number == number)
            return (void)puts(names[i].name);
    printf("%llu\n", (unsigned long long)number);
}

/* Usage: list_system_calls PRELOAD PROGRAM [WORD...] */
int main(int count, char **words)
{
    if (count < 3)
        return 2;
    pid_t child = fork();
    if (!child) {
        setenv("LD_PRELOAD", words[1], 1);
        if (syscall(SYS_ptrace, TRACE_ME, 0, 0, 0) < 0)
            _exit(CANNOT_TRACE);
        execv(words[2], words + 2);
        _exit(127);
    }
    int status;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        struct call call = {0};
        if (WSTOPSIG(status) == SIGTRAP)
            syscall(SYS_ptrace, SET_OPTIONS, child, 0, MARKS_CALLS);
        if (syscall(SYS_ptrace, DESCRIBE_CALL, child, sizeof call, &call) < 0) {
            kill(child, SIGKILL);
            return CANNOT_TRACE;
        }
        if (call.stage == ENTERS)
            print_call(call.number);
        syscall(SYS_ptrace, RUN_TO_CALL, child, 0, 0);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
