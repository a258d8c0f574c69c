/* Where metrics are served. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
};

struct address_label {
    char text[96];
};

/* PORT, :PORT, HOST:PORT or [IPV6]:PORT. Without a host it is 127.0.0.1. */
int address_parse(struct address *address, const char *text, struct error *err);
/* "127.0.0.1:9400", "[::1]:9400" */
struct address_label address_label(const struct address *address);
/* Gives a listening socket that never blocks, and sets `bound` to what it got. */
int address_listen(const struct address *address, struct address *bound, struct error *err);
