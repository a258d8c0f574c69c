/* Asks the kernel what a call worked on, so that no table of names can go stale. Changes errno. */
#pragma once

#include "probes/osrt/hooks.h"

/* Empty if it is not open. All pipes are "pipe", and all sockets "socket". */
void file_name_of_descriptor(int fd, struct file_name *name);
/* Made absolute, but not resolved: the file may be gone. */
void file_name_of_path(int directory_fd, const char *path, struct file_name *name);
