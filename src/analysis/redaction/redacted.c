#include "analysis/redaction/redacted.h"

#include <ctype.h>
#include <stdlib.h>

#include "analysis/redaction/learning.h"
#include "model/host_counter.h"

#define MAX_REMEMBERED_BYTES (8 << 20)
/* What `environment` holds besides variables. */
#define VERSIONS "malloc,NVIDIA driver,Ascend driver,CANN"

/* Most events repeat a text, so each is scrubbed once. */
struct memo {
    struct table texts, results;
    uint32_t *result_of; /* TABLE_MISSING for a text that stays as it is */
    size_t capacity;
};

struct redacted {
    struct source source, *inner;
    struct scrubber *scrubber;
    char *path;
    size_t notes_taken;
    struct table titles;     /* of its own processes, as they were */
    struct table node_lists; /* each is expanded once, however many ranks have it */
    struct buffer *clean_node_lists;
    size_t node_list_capacity;
    struct memo memos[TEXT_KIND_COUNT];
};

struct redacted_cursor {
    struct cursor cursor, *inner;
    struct redacted *redacted;
    struct buffer texts[MAX_EVENT_TEXTS], thread_name;
};

/* Whether the run's path, as it was given, stands at `at`, and not a word such as "out". */
static bool is_own_path(const char *path, struct text note, size_t at)
{
    struct text rest = {note.data + at, note.size - at};
    size_t size = strlen(path);
    if (!size || (at && note.data[at - 1] != ' ') || !text_starts_with(rest, path))
        return false;
    char next = size < rest.size ? rest.data[size] : ' ';
    if (next == '/' || path[size - 1] == '/')
        return true;
    bool is_ordinary = size < 4 || !path[strspn(path, "abcdefghijklmnopqrstuvwxyz")];
    return !isalnum((uint8_t)next) && (!is_ordinary || (!at && !isdigit((uint8_t)*path)));
}

/* A cursor adds notes as it reads. */
static void take_notes(struct redacted *redacted)
{
    const struct notes *notes = &redacted->inner->notes;
    for (; redacted->notes_taken < notes_count(notes); redacted->notes_taken++) {
        struct text note = notes_line(notes, redacted->notes_taken);
        struct buffer rooted = {0}, clean = {0};
        for (size_t at = 0; at < note.size;) {
            bool is_path = is_own_path(redacted->path, note, at);
            buffer_add(&rooted, is_path ? "/run" : note.data + at, is_path ? strlen("/run") : 1);
            at += is_path ? strlen(redacted->path) : 1;
        }
        scrubber_put(redacted->scrubber, TEXT_NOTE, buffer_text(&rooted), &clean);
        notes_add(&redacted->source.notes, "%s", buffer_string(&clean));
        buffer_free(&rooted);
        buffer_free(&clean);
    }
}

static void scrub(struct redacted *redacted, enum text_kind kind, struct text *text,
                  struct buffer *room)
{
    if (!text->size)
        return;
    struct memo *memo = &redacted->memos[kind];
    if (memo->texts.bytes.size > MAX_REMEMBERED_BYTES) {
        table_clear(&memo->texts);
        table_clear(&memo->results);
    }
    size_t known = memo->texts.count, index = table_add(&memo->texts, *text);
    room->size = 0;
    if (index == known) {
        scrubber_put(redacted->scrubber, kind, *text, room);
        ARRAY_RESERVE(memo->result_of, memo->capacity, index + 1);
        memo->result_of[index] = text_equal(*text, buffer_text(room))
                                     ? TABLE_MISSING
                                     : table_add(&memo->results, buffer_text(room));
    } else if (memo->result_of[index] != TABLE_MISSING) {
        struct text result = table_text(&memo->results, memo->result_of[index]);
        buffer_add(room, result.data, result.size);
    }
    if (memo->result_of[index] != TABLE_MISSING)
        *text = buffer_text(room);
}

/* A program may have made its whole command line its title. */
static void put_title(struct scrubber *scrubber, struct text title, struct buffer *out)
{
    const char *space = memchr(title.data, ' ', title.size);
    const char *last = memrchr(title.data, ' ', title.size);
    bool has_script = space == last && (text_starts_with(title, "python") ||
                                        memmem(title.data, title.size, ".py", strlen(".py")));
    if (space && !has_script)
        title.size = (size_t)(space - title.data);
    scrubber_put(scrubber, TEXT_CODE, title, out);
}

/* What others run on the machine is theirs, even its name. */
static void redact_rival(struct redacted *redacted, struct text *name, struct buffer *room)
{
    if (!name->size)
        return;
    room->size = 0;
    if (table_find(&redacted->titles, *name) != TABLE_MISSING)
        put_title(redacted->scrubber, *name, room);
    else
        pseudonyms_put(&redacted->scrubber->pseudonyms, SECRET_PROGRAM, *name, room);
    *name = buffer_text(room);
}

static bool is_our_counter(struct text name)
{
    for (int counter = 0; counter < MEMORY_COUNTER_COUNT; counter++)
        if (text_equal(name, text_of(memory_counter_name(counter))))
            return true;
    return text_is_listed(name, HOST_READING "," DEVICE_READING "," DEVICE_SYS_READING);
}

/* Analyses know our counters by name, so only the device in it may change. */
static void redact_counter(struct redacted *redacted, struct text *name, struct buffer rooms[2])
{
    enum host_counter counter;
    struct text device;
    if (!host_counter_parse(*name, &counter, &device)) {
        if (!is_our_counter(*name))
            scrub(redacted, TEXT_LABEL, name, rooms);
        return;
    }
    size_t head = name->size - device.size;
    scrub(redacted, TEXT_CODE, &device, &rooms[1]);
    rooms->size = 0;
    buffer_add(rooms, name->data, head);
    buffer_add(rooms, device.data, device.size);
    *name = buffer_text(rooms);
}

/* A kind that is not named here has all its texts taken for the job's own. */
static void redact_event(struct redacted *redacted, struct event *event, struct buffer *rooms)
{
    struct text *texts[MAX_EVENT_TEXTS];
    switch (event->kind) {
    case EVENT_SPAN_BEGIN:
    case EVENT_SPAN_END:
        return scrub(redacted, event->span.kind == SPAN_RANGE ? TEXT_LABEL : TEXT_CODE,
                     &event->span.name, rooms);
    case EVENT_COLLECTIVE:
        return scrub(redacted, TEXT_LABEL, &event->collective.group, rooms);
    case EVENT_LAST_CALL:
        return scrub(redacted, TEXT_LABEL, &event->last_call.call.group, rooms);
    case EVENT_DEVICE_TASK:
        scrub(redacted, TEXT_CODE, &event->device_task.name, rooms);
        return scrub(redacted, TEXT_CODE, &event->device_task.type, rooms + 1);
    case EVENT_COUNTER:
        return redact_counter(redacted, &event->counter.name, rooms);
    case EVENT_FRAME:
        scrub(redacted, TEXT_CODE, &event->frame.function, rooms);
        return scrub(redacted, TEXT_SOURCE_FILE, &event->frame.file, rooms + 1);
    case EVENT_RIVAL:
        return redact_rival(redacted, &event->rival.name, rooms);
    case EVENT_SYSTEM_CALL:
        scrub(redacted, TEXT_CODE, &event->system_call.name, rooms);
        return scrub(redacted, TEXT_DATA_FILE, &event->system_call.file, rooms + 1);
    default:
        for (size_t i = event_texts(event, texts); i--;)
            scrub(redacted, TEXT_LABEL, texts[i], rooms + i);
    }
}

static bool next_redacted(struct cursor *cursor, struct event *event)
{
    struct redacted_cursor *own = (struct redacted_cursor *)cursor;
    bool has_event = own->inner->next(own->inner, event);
    take_notes(own->redacted);
    if (has_event) {
        scrub(own->redacted, TEXT_LABEL, &event->thread_name, &own->thread_name);
        redact_event(own->redacted, event, own->texts);
    }
    return has_event;
}

static void close_cursor(struct cursor *cursor)
{
    struct redacted_cursor *own = (struct redacted_cursor *)cursor;
    own->inner->close(own->inner);
    take_notes(own->redacted);
    for (size_t i = 0; i < MAX_EVENT_TEXTS; i++)
        buffer_free(&own->texts[i]);
    buffer_free(&own->thread_name);
    free(own);
}

static struct cursor *read_redacted(struct source *source, const struct process *process,
                                    const struct selection *wanted)
{
    struct redacted *redacted = (struct redacted *)source;
    struct source *inner = redacted->inner;
    const struct process *originals =
        process->role == ROLE_MACHINE ? inner->machines : inner->processes;
    struct redacted_cursor *own = xcalloc(1, sizeof *own);
    *own = (struct redacted_cursor){{next_redacted, close_cursor},
                                    inner->read(inner, &originals[process->stream], wanted),
                                    redacted};
    return &own->cursor;
}

/* Moves `clean` into a field, and leaves none of the old bytes behind its end. */
static void set_field(char *field, size_t capacity, struct buffer *clean)
{
    memset(field, 0, capacity);
    text_copy(field, capacity, text_of(buffer_string(clean)));
    buffer_free(clean);
}

static void replace_field(struct scrubber *scrubber, enum secret kind, char *field, size_t capacity)
{
    struct buffer clean = {0};
    if (*field)
        pseudonyms_put(&scrubber->pseudonyms, kind, text_of(field), &clean);
    set_field(field, capacity, &clean);
}

static void scrub_lines(struct scrubber *scrubber, enum text_kind kind, char *field,
                        size_t capacity)
{
    struct buffer clean = {0};
    for (const char *line = field; *line;) {
        size_t size = strcspn(line, "\n"), breaks = line[size] != '\0';
        scrubber_put(scrubber, kind, (struct text){line, size}, &clean);
        buffer_add(&clean, "\n", breaks);
        line += size + breaks;
    }
    set_field(field, capacity, &clean);
}

/* Names stay, so that `compare` can still say which setting differs. */
static void redact_environment(struct scrubber *scrubber, struct process_facts *facts)
{
    struct buffer clean = {0};
    for (const char *line = facts->environment; *line;) {
        size_t size = strcspn(line, "\n"), name = strcspn(line, "=\n"), head = MIN(name + 1, size);
        buffer_add(&clean, line, text_is_listed((struct text){line, name}, VERSIONS) ? size : head);
        if (!text_is_listed((struct text){line, name}, VERSIONS))
            pseudonyms_put(&scrubber->pseudonyms, SECRET_VALUE,
                           (struct text){line + head, size - head}, &clean);
        buffer_add_string(&clean, "\n");
        line += size + (line[size] != '\0');
    }
    set_field(facts->environment, sizeof facts->environment, &clean);
}

/* "file:line", or for native code "function (library)". */
static void redact_place(struct scrubber *scrubber, struct ending *ending)
{
    struct buffer clean = {0};
    const char *place = ending->place, *end = place + strlen(place);
    const char *colon = strrchr(place, ':'), *library = strstr(place, " (");
    if (library && end[-1] == ')') {
        library += strlen(" (");
        scrubber_put(scrubber, TEXT_CODE, (struct text){place, (size_t)(library - place)}, &clean);
        place = library;
        end--;
    } else if (colon && !colon[1 + strspn(colon + 1, "0123456789")]) {
        end = colon;
    }
    scrubber_put(scrubber, TEXT_SOURCE_FILE, (struct text){place, (size_t)(end - place)}, &clean);
    buffer_add_string(&clean, end);
    set_field(ending->place, sizeof ending->place, &clean);
}

static void redact_node_list(struct redacted *redacted, struct process_facts *facts)
{
    size_t known = redacted->node_lists.count;
    size_t index = table_add(&redacted->node_lists, text_of(facts->node_list));
    ARRAY_RESERVE(redacted->clean_node_lists, redacted->node_list_capacity, index + 1);
    struct buffer *clean = &redacted->clean_node_lists[index];
    if (index == known)
        pseudonyms_put_hosts(&redacted->scrubber->pseudonyms, facts->node_list, clean);
    memset(facts->node_list, 0, sizeof facts->node_list);
    if (clean->size < sizeof facts->node_list)
        STRING_COPY(facts->node_list, buffer_string(clean));
}

#define FIELD(array) (array), sizeof(array)

static void redact_process(struct redacted *redacted, struct process *process)
{
    struct scrubber *scrubber = redacted->scrubber;
    struct process_facts *facts = &process->facts;
    replace_field(scrubber, SECRET_HOST, FIELD(process->host));
    replace_field(scrubber, SECRET_JOB, FIELD(facts->job));
    replace_field(scrubber, SECRET_LAUNCH, FIELD(facts->launch));
    replace_field(scrubber, SECRET_ADDRESS, FIELD(facts->rendezvous));
    memset(process->boot, 0, sizeof process->boot);
    memset(facts->job_step, 0, sizeof facts->job_step);
    redact_node_list(redacted, facts);
    memset(process->command, 0, sizeof process->command);
    if (redacted->inner->imported_from) {
        replace_field(scrubber, SECRET_PATH, FIELD(process->title));
    } else {
        struct buffer clean = {0};
        table_add(&redacted->titles, text_of(process->title));
        put_title(scrubber, text_of(process->title), &clean);
        set_field(FIELD(process->title), &clean);
    }
    redact_environment(scrubber, facts);
    redact_place(scrubber, &process->ending);
    scrub_lines(scrubber, TEXT_MESSAGE, FIELD(process->ending.exception));
    scrub_lines(scrubber, TEXT_NOTE, FIELD(process->notes));
    scrub_lines(scrubber, TEXT_NOTE, FIELD(facts->notes));
    scrub_lines(scrubber, TEXT_CODE, FIELD(facts->functions));
}

static struct process *redact_all(struct redacted *redacted, const struct process *originals,
                                  size_t count)
{
    struct process *copies = xcalloc(count + 1, sizeof *copies);
    for (size_t i = 0; i < count; i++) {
        copies[i] = originals[i];
        copies[i].stream = i;
        redact_process(redacted, &copies[i]);
    }
    return copies;
}

static void close_source(struct source *source)
{
    struct redacted *redacted = (struct redacted *)source;
    source_close(redacted->inner);
    for (size_t kind = 0; kind < TEXT_KIND_COUNT; kind++) {
        table_free(&redacted->memos[kind].texts);
        table_free(&redacted->memos[kind].results);
        free(redacted->memos[kind].result_of);
    }
    for (size_t i = 0; i < redacted->node_lists.count; i++)
        buffer_free(&redacted->clean_node_lists[i]);
    free(redacted->clean_node_lists);
    table_free(&redacted->node_lists);
    table_free(&redacted->titles);
    free(redacted->path);
    free(source->processes);
    free(source->machines);
    notes_free(&source->notes);
    free(redacted);
}

struct source *source_redact(struct source *inner, const char *path, struct scrubber *scrubber)
{
    learn_from_source(&scrubber->pseudonyms, inner);
    learn_from_directory(&scrubber->pseudonyms, inner, path);
    struct redacted *redacted = xcalloc(1, sizeof *redacted);
    *redacted = (struct redacted){.inner = inner, scrubber, xstrdup(path)};
    redacted->source = (struct source){
        .processes = redact_all(redacted, inner->processes, inner->process_count),
        .process_count = inner->process_count,
        .machines = redact_all(redacted, inner->machines, inner->machine_count),
        .machine_count = inner->machine_count,
        .attempts = inner->attempts,
        .attempt_count = inner->attempt_count,
        .attempt = inner->attempt,
        .imported_from = inner->imported_from,
        .read = read_redacted,
        .close = close_source,
    };
    take_notes(redacted);
    return &redacted->source;
}
