/*
 * System calls for a child that runs on its parent's memory. They touch neither errno nor the
 * thread's descriptor, need no lazy binding, and pass by other preloads. glibc's clone() before
 * 2.25 overwrites the calling thread's id, after which that thread cannot release its own locks.
 */
#pragma once

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Both give a negative errno on failure. `stack_top` is aligned to 16 bytes. */
static inline long bare_call(long number, long a, long b, long c, long d);
static inline long bare_clone(int (*run)(void *), void *stack_top, long flags, void *context);

#if defined(__x86_64__)

static inline long bare_call(long number, long a, long b, long c, long d)
{
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
}

static inline long bare_clone(int (*run)(void *), void *stack_top, long flags, void *context)
{
    long result = SYS_clone;
    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "mov %%rdx, %%rdi\n"
                     "call *%%rbx\n"
                     "mov %%eax, %%edi\n"
                     "mov %[exit], %%eax\n"
                     "syscall\n"
                     "1:"
                     : "+a"(result)
                     : "D"(flags), "S"(stack_top), "d"(context), "b"(run), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "memory", "cc");
    return result;
}

#elif defined(__aarch64__)

static inline long bare_call(long number, long a, long b, long c, long d)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}

static inline long bare_clone(int (*run)(void *), void *stack_top, long flags, void *context)
{
    register long x8 __asm__("x8") = SYS_clone, x0 __asm__("x0") = flags;
    register void *x1 __asm__("x1") = stack_top;
    __asm__ volatile("svc 0\n"
                     "cbnz x0, 1f\n"
                     "mov x0, %[context]\n"
                     "blr %[run]\n"
                     "mov x8, %[exit]\n"
                     "svc 0\n"
                     "1:"
                     : "+&r"(x0)
                     : "r"(x8),
                       "r"(x1), [context] "r"(context), [run] "r"(run), [exit] "i"(SYS_exit)
                     : "memory");
    return x0;
}

#else

static inline long bare_call(long number, long a, long b, long c, long d)
{
    long result = syscall(number, a, b, c, d);
    return result < 0 ? -errno : result;
}

static inline long bare_clone(int (*run)(void *), void *stack_top, long flags, void *context)
{
    long result = clone(run, stack_top, (int)flags, context);
    return result < 0 ? -errno : result;
}

#endif
