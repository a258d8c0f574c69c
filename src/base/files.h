/* File operations that finish or say why not. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define PRIVATE_FILE_MODE 0640
#define PRIVATE_DIRECTORY_MODE 0750

/* Creates the directory and its parents, and checks that we can write to it and not everyone. */
int files_make_directory(const char *path, struct error *err);
/* Opens with O_CREAT and a private mode, and follows no link. -1 with errno set. */
int files_create_at(int directory, const char *name, int flags);
/* -1 with errno set. */
int files_write_all(int fd, const void *bytes, size_t size);
/* Fewer bytes only at the end of the file. -1 with errno set. */
ssize_t files_read_at(int fd, void *bytes, size_t size, off_t offset);
/* Reads a small file and ends it with NUL. Gives its size, or -1. */
ssize_t files_read_string(const char *path, char *string, size_t capacity);
/* With ~ replaced, which a shell leaves alone after = or in quotes. For the caller to free. */
char *files_expand_home(const char *path);
/* $TMPDIR, or /tmp. */
const char *files_temporary_directory(void);
/* Opens a file there that has no name. -1 with errno set. */
int files_open_temporary(void);
/* Follows no link. -1 with errno set. */
int files_remove_tree(const char *path);
/* Closes this descriptor and all above it. Safe after a fork. */
void files_close_from(int first);
