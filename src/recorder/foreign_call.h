/* Calls into C++ from an interposer: results through a hidden pointer, and exceptions. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* An integer or a pointer. An int has only its low half set. */
typedef uintptr_t word;

#define FOREIGN_CALL_ARGUMENTS 6

struct foreign_call {
    void *function;
    void *result; /* where a function that returns an object builds it, else NULL */
    word arguments[FOREIGN_CALL_ARGUMENTS];
    /* Runs in place of the return if an exception passes. May be NULL. */
    void (*unwound)(void *context);
    void *context;
};

word foreign_call(const struct foreign_call *call);

/*
 * The text of a function that keeps no frame. `hint 34` is `bti c`: in a build with branch
 * protection, a call through a pointer that lands on anything else is fatal.
 */
#define AARCH64_FUNCTION(name, body)                                               \
    ".pushsection .text\n.p2align 2\n.type " name ", %function\n" name             \
    ":\n.cfi_startproc\n hint 34\n" body ".cfi_endproc\n.size " name ", . - " name \
    "\n.popsection\n"

/*
 * Declares `void *name(void *result, ...)` as the interposer of `symbol`, a function of up to
 * six arguments that returns an object. On aarch64 the result's address comes in x8, which C
 * cannot name, so a shim puts it in front as x86-64 does.
 */
#if defined(__aarch64__)
#define OBJECT_INTERPOSER(name, symbol, ...)                                        \
    __asm__(".globl " symbol "\n" AARCH64_FUNCTION(                                 \
        symbol, " mov x6, x5\n mov x5, x4\n mov x4, x3\n mov x3, x2\n mov x2, x1\n" \
                " mov x1, x0\n mov x0, x8\n b " #name "\n"));                       \
    __attribute__((used)) void *name(void *result, __VA_ARGS__);                    \
    void *name(void *result, __VA_ARGS__)
#elif defined(__x86_64__)
#define OBJECT_INTERPOSER(name, symbol, ...)                        \
    EXPORTED void *name(void *result, __VA_ARGS__) __asm__(symbol); \
    void *name(void *result, __VA_ARGS__)
#else
#error "steptrace runs on x86-64 and aarch64"
#endif

/* The same for a function that returns nothing or a word. */
#define INTERPOSER(type, name, symbol, ...)          \
    EXPORTED type name(__VA_ARGS__) __asm__(symbol); \
    type name(__VA_ARGS__)
