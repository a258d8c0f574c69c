#include "export/msleaks/compare.h"

#include <inttypes.h>

#include "analysis/align.h"
#include "analysis/allocation_sequence.h"
#include "export/csv_writer.h"

#define SIDES 2
#define MISSING (-1)

struct compared_side {
    struct allocation_sequences *devices; /* by number, then rank */
    size_t count, entries[SEQUENCE_KIND_COUNT];
};

struct compare_table {
    struct msleaks_comparison *comparison;
    struct output *out;
    struct csv_writer csv;
    struct table names;
    enum sequence_kind kind;
    int64_t device;
};

static void read_side(struct compared_side *side, const struct run_part *part, struct table *names)
{
    struct source *source = part->source;
    side->devices = xcalloc(source->process_count, sizeof *side->devices);
    for (size_t i = 0; i < source->process_count; i++) {
        if (source->processes[i].role != ROLE_RANK)
            continue;
        struct allocation_sequences read;
        allocation_sequences_read(&read, source, &source->processes[i], part->selection, names);
        for (int kind = 0; kind < SEQUENCE_KIND_COUNT; kind++)
            side->entries[kind] += read.of[kind].count;
        size_t at = side->count++;
        for (; at && side->devices[at - 1].home.number > read.home.number; at--)
            side->devices[at] = side->devices[at - 1];
        side->devices[at] = read;
    }
}

static void put_row(struct compare_table *table, struct text name, int64_t base, int64_t other)
{
    struct msleaks_comparison *comparison = table->comparison;
    csv_put_string(&table->csv, table->kind == OUTER_OPERATORS ? "OP_LAUNCH" : "KERNEL_LAUNCH");
    csv_put_text(&table->csv, name);
    csv_put_integer(&table->csv, table->device);
    const int64_t sides[] = {base, other};
    for (int side = 0; side < SIDES; side++) {
        if (sides[side] == MISSING)
            csv_put_string(&table->csv, "N/A");
        else
            csv_put_integer(&table->csv, sides[side]);
    }
    int64_t diff = MAX(other, 0) - MAX(base, 0);
    csv_put_integer(&table->csv, diff);
    csv_end_row(&table->csv);
    output_drain(table->out);
    comparison->rows++;
    comparison->differing_rows += base != other;
    comparison->diff_bytes = saturating_add(comparison->diff_bytes, diff);
}

static uint32_t *names_of(const struct allocation_sequence *sequence)
{
    uint32_t *names = xcalloc(sequence->count, sizeof *names);
    for (size_t i = 0; i < sequence->count; i++)
        names[i] = sequence->entries[i].name;
    return names;
}

static int64_t bytes_outside(const struct allocation_sequences *sequences, enum sequence_kind kind)
{
    int64_t bytes = sequences->bytes;
    for (size_t i = 0; i < sequences->of[kind].count; i++)
        bytes = MAX(bytes - sequences->of[kind].entries[i].bytes, 0);
    return bytes;
}

static void put_device(struct compare_table *table, const struct allocation_sequences *base,
                       const struct allocation_sequences *other)
{
    const struct allocation_sequence *a = &base->of[table->kind], *b = &other->of[table->kind];
    uint32_t *a_names = names_of(a), *b_names = names_of(b);
    uint32_t *partners = xcalloc(a->count, sizeof *partners);
    if (!align_forward(&(struct alignment){a_names, b_names, a->count, b->count, partners}))
        notes_add(&table->comparison->notes,
                  "The sequences differ too much to find their closest alignment; sums are exact.");
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        bool has_a = i < a->count && (partners[i] == NO_PARTNER || partners[i] == j);
        bool has_b = !has_a || partners[i] == j;
        put_row(table, table_text(&table->names, has_a ? a_names[i] : b_names[j]),
                has_a ? a->entries[i].bytes : MISSING, has_b ? b->entries[j].bytes : MISSING);
        i += has_a;
        j += has_b;
    }
    int64_t outside[] = {bytes_outside(base, table->kind), bytes_outside(other, table->kind)};
    if (outside[0] || outside[1])
        put_row(table,
                text_of(table->kind == DEVICE_KERNELS ? "outside kernels" : "outside operators"),
                outside[0], outside[1]);
    free(a_names);
    free(b_names);
    free(partners);
}

static void put_devices(struct compare_table *table, const struct compared_side sides[SIDES],
                        const struct run_part parts[SIDES])
{
    static const struct allocation_sequences nothing;
    csv_put_header(&table->csv, ",,,Base,Compare");
    csv_put_header(&table->csv, "Event,Name,Device Id,Allocated Memory(byte),"
                                "Allocated Memory(byte),Diff Memory(byte)");
    for (size_t at[SIDES] = {0}; at[0] < sides[0].count || at[1] < sides[1].count;) {
        const struct allocation_sequences *pair[] = {&nothing, &nothing};
        table->device = INT64_MAX;
        for (int side = 0; side < SIDES; side++)
            if (at[side] < sides[side].count)
                table->device = MIN(table->device, sides[side].devices[at[side]].home.number);
        for (int side = 0; side < SIDES; side++) {
            if (at[side] < sides[side].count &&
                sides[side].devices[at[side]].home.number == table->device)
                pair[side] = &sides[side].devices[at[side]++];
            else
                notes_add(&table->comparison->notes,
                          "%s has nothing to pair with a process on device %" PRId64 ".",
                          parts[side].name, table->device);
        }
        put_device(table, pair[0], pair[1]);
    }
}

static int choose_kind(struct compare_table *table, const struct compared_side sides[SIDES],
                       const struct run_part parts[SIDES], bool by_kernel, struct error *err)
{
    bool have_kernels = sides[0].entries[DEVICE_KERNELS] && sides[1].entries[DEVICE_KERNELS];
    table->kind = !by_kernel     ? OUTER_OPERATORS
                  : have_kernels ? DEVICE_KERNELS
                                 : INNERMOST_OPERATORS;
    for (int side = 0; side < SIDES; side++) {
        if (sides[side].entries[table->kind])
            continue;
        if (!sides[side].entries[DEVICE_KERNELS])
            return error_set(err, "%s has no operators and no kernels to compare",
                             parts[side].name);
        if (by_kernel)
            return error_set(err, "%s has only kernels, and %s has none", parts[side].name,
                             parts[!side].name);
        return error_set(err, "%s has kernels but no operators: use --level=kernel",
                         parts[side].name);
    }
    if (table->kind == INNERMOST_OPERATORS)
        notes_add(&table->comparison->notes,
                  "Without device kernels on both sides, rows are the innermost operators.");
    return 0;
}

int msleaks_compare_write(struct msleaks_comparison *comparison, const struct run_part sides[2],
                          bool by_kernel, struct output *out, struct error *err)
{
    struct compare_table table = {comparison, out, {&out->pending}};
    struct compared_side read[SIDES] = {0};
    for (int side = 0; side < SIDES; side++)
        read_side(&read[side], &sides[side], &table.names);
    int result = choose_kind(&table, read, sides, by_kernel, err);
    if (result == 0)
        put_devices(&table, read, sides);
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < read[side].count; i++)
            allocation_sequences_free(&read[side].devices[i]);
        free(read[side].devices);
    }
    table_free(&table.names);
    return result;
}
