#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct error *err, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(err->message, sizeof err->message, format, values);
    va_end(values);
    return -1;
}

int error_from_errno(struct error *err, const char *format, ...)
{
    int cause = errno;
    char subject[sizeof err->message - 128];
    va_list values;
    va_start(values, format);
    vsnprintf(subject, sizeof subject, format, values);
    va_end(values);
    error_set(err, "%s: %s", subject, strerror(cause));
    errno = cause;
    return -1;
}
