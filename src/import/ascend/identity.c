#include "import/ascend/identity.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "import/input.h"

#define LARGEST_FILE ((size_t)16 << 20)
#define READ_SIZE 65536
#define TIME_DIGITS 14

/* The first by name, for the caller to free, or NULL. */
static char *find_entry(const char *path, const char *pattern)
{
    char *first = NULL;
    DIR *directory = path ? opendir(path) : NULL;
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        if (fnmatch(pattern, entry->d_name, 0) != 0 || strstr(entry->d_name, ".done"))
            continue;
        char *found = xasprintf("%s/%s", path, entry->d_name);
        bool is_first = !first || strverscmp(found, first) < 0;
        free(is_first ? first : found);
        first = is_first ? found : first;
    }
    if (directory)
        closedir(directory);
    return first;
}

/* The value lies in `bytes`. */
static struct json_value read_json(const char *directory, const char *pattern, struct buffer *bytes,
                                   struct notes *notes)
{
    char *path = find_entry(directory, pattern);
    if (!path)
        return (struct json_value){JSON_ABSENT};
    struct error err;
    struct input *input = input_open(path, &err);
    bytes->size = 0;
    buffer_room(bytes, 1);
    for (ssize_t got;
         input && bytes->size < LARGEST_FILE &&
         (got = input_read(input, buffer_room(bytes, READ_SIZE), READ_SIZE, &err)) > 0;)
        bytes->size += (size_t)got;
    input_close(input);
    struct text text = {buffer_string(bytes), bytes->size};
    if (text_starts_with(text, "\ufeff"))
        text = (struct text){text.data + 3, text.size - 3};
    struct json_value value = json_within(text);
    if (value.kind != JSON_OBJECT)
        notes_add(notes, "%s cannot be read as a JSON object, so a rank or group may be unknown.",
                  path);
    free(path);
    return value;
}

void identity_take_metadata(struct capture *capture, const struct json_member *member)
{
    struct process_facts *facts = &feed_process(capture->feed)->facts;
    if (text_equal(member->key, text_of("parallel_group_info")) && !capture->groups.count)
        groups_learn(&capture->groups, member->value);
    if (!text_equal(member->key, text_of("distributed_args")))
        return;
    facts->world_size = json_integer_or(json_find(member->value, "world_size"), facts->world_size);
    if (facts->rank < 0)
        facts->rank = json_integer_or(json_find(member->value, "rank"), -1);
}

/* torch_npu names a directory HOST_PID_TIME_ascend_pt. Gives the size up to the pid's end, or 0. */
static size_t size_of_process_name(const char *root, const char **host, const char **pid)
{
    const char *slash = strrchr(root, '/'), *name = slash ? slash + 1 : root;
    const char *end = strstr(name, "_ascend_"), *starts[2];
    for (size_t i = 0; i < 2; i++) {
        const char *bar = end ? memrchr(name, '_', (size_t)(end - name)) : NULL;
        if (!bar || bar + 1 + strspn(bar + 1, "0123456789") != end ||
            end - bar <= (i ? 1 : TIME_DIGITS))
            return 0;
        end = starts[i] = bar;
    }
    *host = name;
    *pid = starts[1] + 1;
    return (size_t)(starts[0] - root);
}

static void take_device_info(struct capture *capture, const char *root, struct buffer *bytes)
{
    struct process *process = feed_process(capture->feed);
    char *inner = find_entry(root, "PROF_*");
    char *device = find_entry(inner ?: root, "device_[0-9]*");
    if (device)
        capture->device = (uint32_t)strtoul(strrchr(device, '_') + 1, NULL, 10);
    struct json_value info = read_json(device, "info.json*", bytes, capture->notes);
    struct json_value host = json_find(info, "hostname");
    if (host.kind == JSON_STRING)
        text_copy(process->host, sizeof process->host, host.text);
    process->id.pid = json_integer_or(json_find(info, "pid"), process->id.pid);
    if (process->facts.rank < 0)
        process->facts.rank = json_integer_or(json_find(info, "rank_id"), -1);
    free(device);
    free(inner);
}

static void take_profiler_info(struct capture *capture, const char *root, struct buffer *bytes)
{
    struct process_facts *facts = &feed_process(capture->feed)->facts;
    struct json_value info = read_json(root, "profiler_info*.json", bytes, capture->notes);
    struct json_value version = json_find(info, "torch_npu_version");
    facts->rank = json_integer_or(json_find(info, "rank_id"), facts->rank);
    if (version.kind == JSON_STRING)
        snprintf(facts->framework, sizeof facts->framework, "torch_npu %.*s",
                 (int)MIN(version.text.size, 32), version.text.data);
    struct json_walk walk =
        json_walk(read_json(root, "profiler_metadata.json", bytes, capture->notes));
    for (struct json_member member; json_next(&walk, &member);)
        identity_take_metadata(capture, &member);
}

bool identity_read(struct capture *capture, struct intake *intake, const char *root,
                   const char *path)
{
    const char *host = NULL, *pid = NULL;
    size_t size = root ? size_of_process_name(root, &host, &pid) : 0;
    capture->notes = intake_notes(intake);
    capture->feed = intake_feed(intake, size ? (struct text){root, size} : text_of(path));
    struct process *process = feed_process(capture->feed);
    bool is_first = !*process->title;
    if (is_first)
        STRING_COPY(process->title, basename(root ?: path));
    else
        capture->link_salt = text_stable_hash(text_of(path)) % (1 << 20) << 32;
    if (size) {
        text_copy(process->host, sizeof process->host,
                  (struct text){host, (size_t)(pid - 1 - host)});
        process->id.pid = strtoll(pid, NULL, 10);
    }
    struct buffer bytes = {0};
    take_profiler_info(capture, root, &bytes);
    take_device_info(capture, root, &bytes);
    buffer_free(&bytes);
    capture->main_thread = (uint32_t)MAX(process->id.pid, 0);
    return is_first;
}
