#include "cli/metrics/address.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/number_list.h"
#include "base/text.h"

#define LOOPBACK "127.0.0.1"
#define BACKLOG 128

static int resolve(struct address *address, const char *host, const char *port, bool is_v6,
                   struct error *err)
{
    struct addrinfo *found, hints = {
                                .ai_flags = AI_NUMERICSERV | (is_v6 ? AI_NUMERICHOST : 0),
                                .ai_family = is_v6 ? AF_INET6 : AF_UNSPEC,
                                .ai_socktype = SOCK_STREAM,
                            };
    int failure = getaddrinfo(host, port, &hints, &found);
    if (failure)
        return is_v6 ? error_set(err, "'%s' is not an IPv6 address", host)
                     : error_set(err, "cannot find the host '%s': %s", host, gai_strerror(failure));
    /* Scrapers try every address of a name, and more networks carry IPv4. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    chosen = chosen->ai_family == AF_INET ? chosen : found;
    *address = (struct address){.size = MIN(chosen->ai_addrlen, sizeof address->v6)};
    memcpy(&address->v6, chosen->ai_addr, address->size);
    freeaddrinfo(found);
    return 0;
}

int address_parse(struct address *address, const char *text, struct error *err)
{
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    struct text name = {text, colon ? (size_t)(colon - text) : 0};
    bool is_v6 = name.size > 1 && *text == '[' && colon[-1] == ']';
    if (is_v6)
        name = (struct text){text + 1, name.size - 2};
    char host[NI_MAXHOST];
    text_copy(host, sizeof host, name);
    int64_t number = number_parse(port);
    if (number < 0 || strpbrk(host, is_v6 ? "[]/" : "[]/:"))
        return error_set(err, "'%s' is not PORT, HOST:PORT or [IPV6]:PORT", text);
    if (number > UINT16_MAX)
        return error_set(err, "the port %s is above %d", port, UINT16_MAX);
    return resolve(address, *host || is_v6 ? host : LOOPBACK, port, is_v6, err);
}

struct address_label address_label(const struct address *address)
{
    struct address_label label;
    char host[72] = "?", port[8] = "?";
    getnameinfo(&address->any, address->size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(label.text, sizeof label.text,
             address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return label;
}

int address_listen(const struct address *address, struct address *bound, struct error *err)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *bound = *address;
    if (fd >= 0) {
        /* The connections of a server that has just ended linger for a minute. */
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        if (address->any.sa_family == AF_INET6)
            setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        if (bind(fd, &address->any, address->size) == 0 && listen(fd, BACKLOG) == 0 &&
            getsockname(fd, &bound->any, &bound->size) == 0)
            return fd;
    }
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
    return error_from_errno(err, "cannot listen on %s", address_label(address).text);
}
