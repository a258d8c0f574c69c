/*
 * The collector hands no variables on to a management library. So a test links the stand-in into
 * a folder of its own, and switches its behaviour by files there.
 */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The number in the file NAME-DEVICE: 0 if it is empty, and -1 if there is no such file. */
static inline long switch_value(const char *name, int device)
{
    static const char anchor;
    Dl_info self;
    char path[PATH_MAX], text[32] = "";
    if (!dladdr(&anchor, &self))
        return -1;
    snprintf(path, sizeof path, "%.*s%s-%d", (int)(basename(self.dli_fname) - self.dli_fname),
             self.dli_fname, name, device);
    FILE *file = fopen(path, "r");
    if (!file)
        return -1;
    long value = fgets(text, sizeof text, file) ? strtol(text, NULL, 0) : 0;
    fclose(file);
    return value;
}

static inline bool is_switched(const char *name, int device)
{
    return switch_value(name, device) >= 0;
}

static inline void misbehave_if_switched(int device)
{
    while (is_switched("hang", device))
        usleep(20000);
    if (is_switched("crash", device))
        raise(SIGSEGV);
}
