/*
 * torch_npu finds HCCL's functions by dlsym on a handle, which no preloaded definition reaches.
 * What RTLD_NEXT and RTLD_DEFAULT mean depends on dlsym's return address, so ours only chooses
 * where to go, and jumps there with the stack as it found it.
 */
#include <dlfcn.h>
#include <stddef.h>

#include "probes/hccl/preload/wrappers.h"

/* The first version on each architecture, which every later glibc keeps. */
#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#define DLSYM_BODY                                                                             \
    " endbr64\n push %rdi\n .cfi_adjust_cfa_offset 8\n push %rsi\n .cfi_adjust_cfa_offset 8\n" \
    " push %rax\n .cfi_adjust_cfa_offset 8\n call choose_dlsym\n"                              \
    " pop %rsi\n .cfi_adjust_cfa_offset -8\n pop %rsi\n .cfi_adjust_cfa_offset -8\n"           \
    " pop %rdi\n .cfi_adjust_cfa_offset -8\n jmp *%rax\n"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#define DLSYM_BODY                                                                      \
    " hint 34\n stp x29, x30, [sp, -32]!\n .cfi_def_cfa_offset 32\n"                    \
    " .cfi_offset 29, -32\n .cfi_offset 30, -24\n mov x29, sp\n stp x0, x1, [sp, 16]\n" \
    " bl choose_dlsym\n mov x16, x0\n ldp x0, x1, [sp, 16]\n ldp x29, x30, [sp], 32\n"  \
    " .cfi_restore 29\n .cfi_restore 30\n .cfi_def_cfa_offset 0\n br x16\n"
#endif

__asm__(".pushsection .text\n.p2align 4\n.globl dlsym\n.type dlsym, %function\ndlsym:\n"
        " .cfi_startproc\n" DLSYM_BODY " .cfi_endproc\n.size dlsym, . - dlsym\n.popsection\n");

typedef void *(*dlsym_function)(void *handle, const char *name);

static dlsym_function real_dlsym(void)
{
    static _Atomic dlsym_function real;
    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    return real;
}

/* No tail call, so that RTLD_NEXT counts from this library. */
void *next_dlsym(void *handle, const char *name)
{
    void *volatile found = real_dlsym()(handle, name);
    return found;
}

static void *look_up_hooked(void *handle, const char *name)
{
    return hook_look_up(hook_named(name), handle, __builtin_return_address(0));
}

__attribute__((used)) dlsym_function choose_dlsym(void *handle, const char *name);
dlsym_function choose_dlsym(void *handle, const char *name)
{
    return handle == RTLD_NEXT || hook_named(name) == HOOK_COUNT ? real_dlsym() : look_up_hooked;
}
