#include "analysis/redaction/addresses.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/macros.h"

#define LONGEST_NAME 255
#define MAC_SIZE 17
/* Linux names a USB network interface after its MAC address. */
#define INTERFACE_BY_MAC "enx"

static int at(struct text text, size_t index)
{
    return index < text.size ? (uint8_t)text.data[index] : 0;
}

/* Where the characters end that `is_kind` takes or that are in `others`. */
static size_t skip(struct text text, size_t from, int (*is_kind)(int), const char *others)
{
    size_t limit = from + LONGEST_NAME;
    while (from < limit && at(text, from) &&
           (is_kind(at(text, from)) || strchr(others, at(text, from))))
        from++;
    return from;
}

static size_t without_last(struct text text, size_t size, const char *punctuation)
{
    while (size && strchr(punctuation, text.data[size - 1]))
        size--;
    return size;
}

static size_t url_size(struct text text)
{
    size_t size = skip(text, 0, isalnum, "+");
    if (!size || !text_starts_with((struct text){text.data + size, text.size - size}, "://"))
        return 0;
    while (at(text, size) > ' ' && !strchr("'\"<>", at(text, size)))
        size++;
    return without_last(text, size, ".,;)");
}

static size_t mail_size(struct text text)
{
    size_t sign = skip(text, 0, isalnum, "._+-");
    if (!sign || at(text, sign) != '@')
        return 0;
    size_t size = without_last(text, skip(text, sign + 1, isalnum, ".-"), ".-");
    return memchr(text.data + sign, '.', size - sign) ? size : 0;
}

/* Python's dotted names look the same, so only the last label can tell. */
static size_t domain_size(struct text text)
{
    size_t size = without_last(text, skip(text, 0, isalnum, ".-"), ".-"), dots = 0, last = 0;
    for (size_t i = 0; i < size; i++) {
        if (text.data[i] == '.') {
            dots++;
            last = i + 1;
        }
    }
    if (!dots || at(text, size) == '_')
        return 0;
    struct text label = {text.data + last, size - last};
    bool is_domain = text_is_listed(label, "com,org,edu,gov,cn,lan,corp,localdomain") ||
                     (dots > 1 && text_is_listed(label, "net,io,ai,co,local,internal,svc,cloud,"
                                                        "cluster,de,fr,uk,jp,kr,ch,eu,ca,ru"));
    return is_domain ? size : 0;
}

static size_t ipv4_size(struct text text)
{
    size_t size = 0;
    for (int part = 0; part < 4; part++) {
        if (part && at(text, size++) != '.')
            return 0;
        size_t end = skip(text, size, isdigit, "");
        if (end == size || end > size + 3)
            return 0;
        size = end;
    }
    /* HCCL names a group after an address and its interface. */
    return at(text, size) == '%' ? skip(text, size + 1, isalnum, "") : size;
}

static size_t ipv6_or_mac_size(struct text text)
{
    size_t size = skip(text, 0, isxdigit, ":"), groups = 0;
    if (isalnum(at(text, size)))
        return 0;
    size = without_last(text, size, ":");
    while (groups < 5 && at(text, 3 * groups + 2) == ':')
        groups++;
    if (size == MAC_SIZE && groups == 5)
        return size;
    /* Addresses in use start so, and "c10d::add" does not. */
    if (size >= INET6_ADDRSTRLEN || at(text, 4) != ':' || !strchr("23fF", at(text, 0)))
        return 0;
    char string[INET6_ADDRSTRLEN];
    struct in6_addr address;
    text_copy(string, sizeof string, (struct text){text.data, size});
    if (inet_pton(AF_INET6, string, &address) == 1)
        return size;
    /* It may have a port after it. */
    char *port = strrchr(string, ':');
    if (port)
        *port = '\0';
    return port && inet_pton(AF_INET6, string, &address) == 1 ? strlen(string) : 0;
}

static size_t interface_size(struct text text)
{
    size_t size = strlen(INTERFACE_BY_MAC);
    return text_starts_with(text, INTERFACE_BY_MAC) && skip(text, size, isxdigit, "") == size + 12
               ? size + 12
               : 0;
}

size_t address_size(struct text text)
{
    size_t (*const kinds[])(struct text) = {url_size,  mail_size,        domain_size,
                                            ipv4_size, ipv6_or_mac_size, interface_size};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(kinds) && !size && isalnum(at(text, 0)); i++)
        size = kinds[i](text);
    return size;
}
