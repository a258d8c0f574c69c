#include "analysis/redaction/scrubber.h"

#include <ctype.h>
#include <stdlib.h>

#include "analysis/redaction/addresses.h"

/* Beyond so many, files of one name are no longer kept apart. */
#define MAX_PATHS 200000
#define LONGEST_EXTENSION 12
#define PACKAGES "-packages/"
/* What a path in running text ends at. */
#define AROUND_PATHS " \t\r\n'\"`()[]{}<>,;:|"

static bool is_one_of(char c, const char *characters)
{
    return c && strchr(characters, c);
}

static const char *find(struct text text, const char *part)
{
    return text.size ? memmem(text.data, text.size, part, strlen(part)) : NULL;
}

static struct text from(struct text text, const char *start)
{
    return (struct text){start, text.size - (size_t)(start - text.data)};
}

static struct text base_name(struct text path)
{
    const char *slash = memrchr(path.data, '/', path.size);
    return slash ? from(path, slash + 1) : path;
}

static bool starts_word(struct text text, size_t at)
{
    return !at || !isalnum((uint8_t)text.data[at - 1]) || !isalnum((uint8_t)text.data[at]);
}

/* Puts the stand-in for an address or a known word at `at`, and gives its size, or 0. */
static size_t replace_word(struct scrubber *scrubber, struct text text, size_t at, bool with_values,
                           struct buffer *out)
{
    struct text rest = from(text, text.data + at);
    if (!starts_word(text, at))
        return 0;
    size_t before = out->size, address = address_size(rest);
    size_t word = pseudonyms_replace_word(&scrubber->pseudonyms, rest, with_values, out);
    if (word >= address)
        return word;
    out->size = before;
    pseudonyms_put(&scrubber->pseudonyms, SECRET_ADDRESS, (struct text){rest.data, address}, out);
    return address;
}

static void put_words(struct scrubber *scrubber, struct text text, bool with_values,
                      struct buffer *out)
{
    for (size_t at = 0, size; at < text.size; at += MAX(size, 1))
        if (!(size = replace_word(scrubber, text, at, with_values, out)))
            buffer_add(out, text.data + at, 1);
}

/* From the package's name on, if the file is a framework's own. */
static const char *framework_part(struct text path)
{
    static const char *const starts[] = {PACKAGES "torch/", PACKAGES "torch_npu/",
                                         PACKAGES "mindspore/"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (find(path, starts[i]))
            return find(path, starts[i]) + strlen(PACKAGES);
    return NULL;
}

/* Analyses judge a file by these parts of its path, so they stay: see model/stacks.c. */
static void put_telling_directories(struct text path, struct buffer *out)
{
    static const struct {
        const char *part, *shown;
        enum { ANYWHERE, IN_PACKAGES, OUTSIDE_PACKAGES } place;
    } parts[] = {
        {PACKAGES, "/site-packages"},
        {"/lib/python3", "/lib/python3", OUTSIDE_PACKAGES},
        {"/lib64/python3", "/lib64/python3", OUTSIDE_PACKAGES},
        {"/torchinductor_", "/torchinductor_user"},
        {"/torch/", "/.../torch", IN_PACKAGES},
        {"/torch_npu/", "/.../torch_npu", IN_PACKAGES},
        {"/mindspore/", "/.../mindspore", IN_PACKAGES},
        {"/torch/autograd/", "/torch/autograd"},
        {"/torch/optim/", "/torch/optim"},
        {"/torch/nn/parallel/", "/torch/nn/parallel"},
        {"/bin/", "/bin", OUTSIDE_PACKAGES},
        {"/transformers/generation/", "/transformers/generation", IN_PACKAGES},
        {"gloo/transport", "/gloo/transport"},
    };
    bool is_in_packages = find(path, PACKAGES);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (find(path, parts[i].part) &&
            parts[i].place != (is_in_packages ? OUTSIDE_PACKAGES : IN_PACKAGES))
            buffer_add_string(out, parts[i].shown);
}

/* From 1, among the paths that come out as `shortened`. */
static uint32_t number_among_namesakes(struct scrubber *scrubber, struct text path,
                                       struct text shortened)
{
    uint32_t index = table_find(&scrubber->paths, path);
    if (index != TABLE_MISSING)
        return scrubber->path_numbers[index];
    if (scrubber->paths.count >= MAX_PATHS)
        return 1;
    index = table_add(&scrubber->paths, path);
    uint32_t name = table_add(&scrubber->short_paths, shortened);
    ARRAY_RESERVE(scrubber->path_numbers, scrubber->path_capacity, (size_t)index + 1);
    ARRAY_RESERVE(scrubber->namesakes, scrubber->namesake_capacity, (size_t)name + 1);
    return scrubber->path_numbers[index] = ++scrubber->namesakes[name];
}

static void put_file(struct scrubber *scrubber, struct text path, bool is_code, struct buffer *out)
{
    struct buffer kept = {0};
    const char *public = framework_part(path);
    if (public) {
        buffer_add_string(&kept, "/site-packages/");
        buffer_add(&kept, public, from(path, public).size);
    } else {
        put_telling_directories(path, &kept);
        buffer_add_string(&kept, "/");
        put_words(scrubber, base_name(path), !is_code, &kept);
    }
    struct text shown = buffer_text(&kept);
    uint32_t number = number_among_namesakes(scrubber, path, shown);
    if (number > 1)
        buffer_printf(out, "dir-%u", number);
    else if (base_name(shown).size + 1 < shown.size)
        buffer_add_string(out, "...");
    else
        shown = base_name(shown);
    buffer_add(out, shown.data, shown.size);
    buffer_free(&kept);
}

/* A path without an extension may be a directory's, and a home directory's may have one. */
static bool names_a_file(struct text path)
{
    struct text name = base_name(path), directory = {path.data, path.size - name.size};
    if (find(name, ".so."))
        return true;
    const char *dot = memrchr(name.data, '.', name.size);
    struct text extension = dot && dot != name.data ? from(name, dot + 1) : text_of("");
    if (!extension.size || extension.size > LONGEST_EXTENSION || !isalpha((uint8_t)*extension.data))
        return false;
    directory.size -= directory.size > 0;
    return !text_is_listed(base_name(directory), "home,homes,users,Users");
}

static bool is_the_kernels(struct text path)
{
    size_t directory = path.size - base_name(path).size;
    return text_is_listed((struct text){path.data, directory}, "/proc/,/dev/");
}

static void put_path(struct scrubber *scrubber, enum text_kind kind, struct text path,
                     struct buffer *out)
{
    if (is_the_kernels(path))
        put_words(scrubber, path, false, out);
    else if (kind == TEXT_SOURCE_FILE || (kind != TEXT_NOTE && names_a_file(path)))
        put_file(scrubber, path, kind == TEXT_SOURCE_FILE || kind == TEXT_CODE, out);
    else
        pseudonyms_put(&scrubber->pseudonyms, SECRET_PATH, path, out);
}

static bool is_rooted(struct text path)
{
    return *path.data == '/' || *path.data == '~' || text_starts_with(path, "./") ||
           text_starts_with(path, "../");
}

/* In a name, "train/forward" is no path. In a sentence, "I/O" and "MB/s" are none. */
static bool is_a_path(enum text_kind kind, struct text word)
{
    if (word.size < 2 || !find(word, "/"))
        return false;
    if (is_rooted(word) || names_a_file(word))
        return true;
    if (kind != TEXT_MESSAGE && kind != TEXT_NOTE)
        return false;
    size_t letters = 0;
    for (size_t i = 0; i < word.size; i++)
        letters += isalpha((uint8_t)word.data[i]) || (uint8_t)word.data[i] > '~';
    return letters > 3 && !text_is_listed(word, "and/or,bytes/s,Input/output,gloo/transport");
}

/* What is in quotes from `at` on, or else up to one of `ends`, without a full stop. */
static struct text phrase_at(struct text text, size_t at, const char *ends)
{
    struct text rest = from(text, text.data + at);
    const char *quote = at && is_one_of(text.data[at - 1], "'\"`")
                            ? memchr(rest.data, text.data[at - 1], rest.size)
                            : NULL;
    if (quote)
        return (struct text){rest.data, (size_t)(quote - rest.data)};
    size_t size = 0;
    while (size < rest.size && !is_one_of(rest.data[size], ends))
        size++;
    while (size && rest.data[size - 1] == '.')
        size--;
    return (struct text){rest.data, size};
}

/* A path may hold spaces. A later word that has a slash, and starts no path, is taken for more. */
static struct text with_later_words(struct text text, struct text path)
{
    enum { MOST_WORDS_BETWEEN = 2 };
    size_t at = (size_t)(path.data - text.data) + path.size;
    for (int between = 0; between <= MOST_WORDS_BETWEEN && !names_a_file(path) &&
                          at + 1 < text.size && text.data[at] == ' ';) {
        struct text word = phrase_at(text, at + 1, AROUND_PATHS);
        if (!word.size || is_rooted(word))
            break;
        at += word.size + 1;
        between = find(word, "/") ? 0 : between + 1;
        if (!between)
            path.size = (size_t)(text.data + at - path.data);
    }
    return path;
}

/* As after an arrow, or in Chinese, which has no spaces. One slash alone may only part two words.
 */
static bool is_glued_on(struct text text, size_t at)
{
    bool follows_a_sign =
        (uint8_t)text.data[at - 1] > '~' || is_one_of(text.data[at - 1], "*+&!\\");
    return follows_a_sign && text.data[at] == '/' &&
           find(phrase_at(text, at + 1, AROUND_PATHS), "/");
}

static size_t replace_path(struct scrubber *scrubber, enum text_kind kind, struct text text,
                           size_t at, struct buffer *out)
{
    if (at && !is_one_of(text.data[at - 1], AROUND_PATHS "=@#") && !is_glued_on(text, at))
        return 0;
    struct text path = phrase_at(text, at, AROUND_PATHS);
    if (!is_a_path(kind, path) || (address_size(path) && find(path, "://")))
        return 0;
    /* In "file=/a/b" and "load#/a/b" the path starts later. */
    for (const char *c = path.data; *c != '/'; c++)
        if (is_one_of(*c, "=#"))
            return 0;
    if (is_rooted(path))
        path = with_later_words(text, path);
    /* Its last directory may be a known one, with a space in its name. */
    struct text last = base_name(path);
    size_t before = out->size;
    size_t known =
        last.size ? replace_word(scrubber, text, (size_t)(last.data - text.data), true, out) : 0;
    out->size = before;
    path.size += known > last.size ? known - last.size : 0;
    put_path(scrubber, kind, path, out);
    return path.size;
}

/* NAME=value, with a name in capitals. */
static size_t replace_variable(struct scrubber *scrubber, struct text text, size_t at,
                               struct buffer *out)
{
    if (at && (isalnum((uint8_t)text.data[at - 1]) || text.data[at - 1] == '_'))
        return 0;
    size_t end = at;
    while (end < text.size && (isupper((uint8_t)text.data[end]) ||
                               (end > at && is_one_of(text.data[end], "_0123456789"))))
        end++;
    if (end < at + 3 || end + 1 >= text.size || text.data[end++] != '=')
        return 0;
    end += is_one_of(text.data[end], "'\"");
    struct text value = phrase_at(text, end, " \t\n'\"");
    /* One digit is a switch, and our notes need it to make sense. */
    if (!value.size || (isdigit((uint8_t)*value.data) &&
                        (value.size == 1 || (value.size == 2 && value.data[1] == ','))))
        return 0;
    buffer_add(out, text.data + at, end - at);
    pseudonyms_put(&scrubber->pseudonyms, SECRET_VALUE, value, out);
    return end - at + value.size;
}

/* Nothing shows where a command line ends, so all goes from its first option on. */
static size_t replace_options(struct scrubber *scrubber, struct text text, size_t at,
                              struct buffer *out)
{
    struct text rest = from(text, text.data + at);
    if (!at || !is_one_of(text.data[at - 1], " '\"") || rest.size < 3 ||
        !text_starts_with(rest, "--") || !isalpha((uint8_t)rest.data[2]))
        return 0;
    pseudonyms_put(&scrubber->pseudonyms, SECRET_VALUE, rest, out);
    return rest.size;
}

/* Our notes quote a variable's value so. */
static size_t replace_quoted_value(struct scrubber *scrubber, struct text text, size_t at,
                                   struct buffer *out)
{
    static const char *const leads[] = {"set, to '", "that is '"};
    for (size_t i = 0; i < COUNT_OF(leads); i++) {
        size_t size = strlen(leads[i]);
        if (at < size || memcmp(text.data + at - size, leads[i], size) != 0)
            continue;
        struct text value = phrase_at(text, at, "\n");
        if (value.size)
            pseudonyms_put(&scrubber->pseudonyms, SECRET_VALUE, value, out);
        return value.size;
    }
    return 0;
}

static size_t replace_at(struct scrubber *scrubber, enum text_kind kind, struct text text,
                         size_t at, struct buffer *out)
{
    bool is_the_jobs = kind == TEXT_LABEL || kind == TEXT_MESSAGE;
    size_t size = 0;
    if (is_the_jobs)
        size = replace_options(scrubber, text, at, out);
    else if (kind == TEXT_NOTE)
        size = replace_quoted_value(scrubber, text, at, out);
    if (!size && kind != TEXT_CODE)
        size = replace_variable(scrubber, text, at, out);
    if (!size)
        size = replace_path(scrubber, kind, text, at, out);
    return size ?: replace_word(scrubber, text, at, is_the_jobs, out);
}

void scrubber_put(struct scrubber *scrubber, enum text_kind kind, struct text text,
                  struct buffer *out)
{
    if (kind == TEXT_SOURCE_FILE || kind == TEXT_DATA_FILE) {
        /* Not so "<frozen os>" or "socket". */
        if (find(text, "/") && *text.data != '<')
            return put_path(scrubber, kind, text, out);
        kind = kind == TEXT_SOURCE_FILE ? TEXT_CODE : TEXT_LABEL;
    }
    for (size_t at = 0, size; at < text.size; at += MAX(size, 1))
        if (!(size = replace_at(scrubber, kind, text, at, out)))
            buffer_add(out, text.data + at, 1);
}

void scrubber_free(struct scrubber *scrubber)
{
    pseudonyms_free(&scrubber->pseudonyms);
    table_free(&scrubber->paths);
    table_free(&scrubber->short_paths);
    free(scrubber->path_numbers);
    free(scrubber->namesakes);
}
