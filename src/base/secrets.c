#include "base/secrets.h"

#include <ctype.h>
#include <strings.h>

#include "base/macros.h"

#define MASK "***"
#define SHORTEST_KNOWN_TOKEN 20

struct line {
    char *at, *end;
};

static void add(struct line *line, const char *from, const char *to)
{
    line->at = mempcpy(line->at, from, (size_t)MIN(to - from, line->end - line->at));
}

static void add_string(struct line *line, const char *string)
{
    add(line, string, string + strlen(string));
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static bool ends_with_any(struct text part, const char *const *endings, bool whole)
{
    for (; *endings; endings++) {
        size_t size = strlen(*endings);
        if ((whole ? part.size == size : part.size >= size) &&
            strncasecmp(part.data + part.size - size, *endings, size) == 0)
            return true;
    }
    return false;
}

/* By its parts, so that --hf-token and apiKey are secret, and --tokenizer and --max-tokens not. */
static bool names_a_secret(struct text name)
{
    static const char *const endings[] = {
        "token",      "secret",      "secrets",       "password",  "passwd", "passphrase", "key",
        "credential", "credentials", "authorization", "signature", "cookie", NULL};
    static const char *const words[] = {"pass", "pw", "pwd", "auth",   "sig",
                                        "pat",  "ak", "sk",  "bearer", NULL};
    /* Such a command often has a webhook's address, which is its only password. */
    if (text_equal(name, text_of("--on-finding")) ||
        text_equal(name, text_of("STEPTRACE_ON_FINDING")))
        return true;
    for (size_t from = 0, to = 0; from < name.size; from = ++to) {
        while (to < name.size && isalpha((unsigned char)name.data[to]))
            to++;
        struct text part = {name.data + from, to - from};
        if (ends_with_any(part, endings, false) || ends_with_any(part, words, true))
            return true;
    }
    return false;
}

static bool looks_like_a_token(struct text name)
{
    static const char *const starts[] = {"hf_",    "sk-",   "ghp_", "gho_", "github_pat_",
                                         "glpat-", "xoxb-", "AKIA", "ASIA", "eyJ"};
    size_t longest = 0;
    for (size_t i = 0, run = 0; i < name.size; i++) {
        run = isalnum((unsigned char)name.data[i]) ? run + 1 : 0;
        longest = MAX(longest, run);
    }
    for (size_t i = 0; longest >= SHORTEST_KNOWN_TOKEN && i < COUNT_OF(starts); i++)
        if (text_starts_with(name, starts[i]))
            return true;
    return false;
}

/* The @ that ends a URL's user and password, which may hold any character. */
static const char *end_of_credentials(const char *at, const char *end)
{
    const char *sign = NULL;
    for (; at < end && !isspace((unsigned char)*at); at++)
        sign = *at == '@' ? at : sign;
    return sign;
}

static const char *skip_any(const char *at, const char *end, const char *characters)
{
    while (at < end && strchr(characters, *at))
        at++;
    return at;
}

/*
 * A word may be a whole script, as after sh -c, where no one can tell how far a value goes. So all
 * that follows a secret's name is masked. Gives whether the next word is the value.
 */
static bool add_word(struct line *line, const char *at, const char *end)
{
    while (at < end) {
        const char *sign =
            end - at > 3 && memcmp(at, "://", 3) == 0 ? end_of_credentials(at, end) : NULL;
        if (sign) {
            add_string(line, "://" MASK);
            at = sign;
        }
        struct text name = {at, 0};
        while (at < end && is_in_name(*at))
            at++;
        name.size = (size_t)(at - name.data);
        if (looks_like_a_token(name)) {
            add_string(line, MASK);
            continue;
        }
        at += !name.size;
        add(line, name.data, at);
        if (!names_a_secret(name))
            continue;
        bool is_option =
            *name.data == '-' || (name.size == 6 && !strncasecmp(name.data, "bearer", 6));
        const char *value = skip_any(at, end, " \t\n\\\"']");
        if (value == end) {
            add(line, at, end);
            return is_option;
        }
        bool assigns = *value == '=' || *value == ':';
        if (assigns || is_option) {
            add(line, at, value + assigns);
            add_string(line, MASK);
            return value + assigns == end;
        }
    }
    return false;
}

void secrets_mask_command(struct text words, char *joined, size_t capacity)
{
    struct line line = {joined, joined + capacity - 1};
    bool is_value = false;
    for (const char *word = words.data, *last = words.data + words.size; word < last;) {
        const char *end = word + strnlen(word, (size_t)(last - word));
        struct line unseen = {joined, joined};
        add_string(&line, word == words.data ? "" : " ");
        add_string(&line, is_value ? MASK : "");
        is_value = add_word(is_value ? &unseen : &line, word, end);
        word = end + (end < last);
    }
    *line.at = '\0';
}
