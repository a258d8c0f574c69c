#include "export/sqlite/total_rows.h"

#include "analysis/operators.h"
#include "analysis/overview.h"

void total_rows_write_operators(struct filling *filling)
{
    struct operator_table table;
    operator_table_make(&table, filling->source, filling->selection);
    for (size_t i = 0; i < table.row_count && row_begin(filling, SQL_OPERATORS); i++) {
        const struct operator_row *row = &table.rows[i];
        cell_integer(filling, row->rank);
        cell_string(filling, row->side == SIDE_HOST  ? "host"
                             : row->side == SIDE_API ? "api"
                                                     : "device");
        cell_string(filling, row->kind);
        cell_text(filling, table_text(&table.names, row->name));
        cell_integer(filling, row->totals.count);
        cell_integer(filling, row->totals.total_ns);
        cell_integer(filling, row->totals.self_ns);
        row_end(filling);
    }
    operator_table_free(&table);
}

static void write_rank(struct filling *filling, const struct rank_overview *rank)
{
    const struct process *process = filling->process = rank->process;
    if (!row_begin_owned(filling, SQL_RANKS))
        return;
    cell_string(filling, process->host);
    cell_optional(filling, process->id.pid ?: -1);
    cell_string(filling, process->device);
    cell_string(filling, step_source_name(process->step_source));
    cell_integer(filling, rank->steps);
    cell_optional(filling, rank->first_step);
    cell_optional(filling, rank->last_step);
    cell_optional(filling, rank->median_step_ns);
    cell_optional(filling, rank->typical_steps ? rank->typical_ns / rank->typical_steps : -1);
    row_end(filling);
}

static void write_finding(struct filling *filling, const struct finding *finding)
{
    if (!row_begin(filling, SQL_FINDINGS))
        return;
    struct buffer *text = &filling->scratch;
    cell_string(filling, finding->id);
    cell_string(filling, finding_kind_name(finding->kind));
    cell_string(filling, finding->resolved ? "resolved" : "active");
    cell_string(filling, cause_name(finding->cause));
    text->size = 0;
    finding_message(finding, text);
    cell_text(filling, buffer_text(text));
    text->size = 0;
    for (size_t i = 0; i < notes_count(&finding->evidence); i++) {
        struct text line = notes_line(&finding->evidence, i);
        buffer_add(text, "\n", i > 0);
        buffer_add(text, line.data, line.size);
    }
    cell_text(filling, buffer_text(text));
    cell_string(filling, finding->advice);
    cell_string(filling, finding->where);
    cell_optional(filling, finding->step);
    cell_optional(filling, finding->last_step);
    cell_real(filling, finding->slowdown);
    cell_optional(filling, finding->lost_ns);
    cell_real(filling, finding->bytes_per_step);
    cell_optional(filling, finding->requested_bytes);
    row_end(filling);
}

static void write_culprits(struct filling *filling, const struct finding *finding)
{
    for (size_t i = 0; i < finding->ranks.count && row_begin(filling, SQL_FINDING_RANKS); i++) {
        struct number_range range = finding->ranks.ranges[i];
        for (int64_t rank = range.first; rank <= range.last; rank++) {
            cell_string(filling, finding->id);
            cell_integer(filling, rank);
            row_end(filling);
        }
    }
}

void total_rows_write_overview(struct filling *filling)
{
    struct overview overview;
    overview_make(&overview, filling->source, filling->selection);
    for (size_t i = 0; i < overview.rank_count; i++)
        write_rank(filling, &overview.ranks[i]);
    for (size_t i = 0; i < overview.findings.count; i++) {
        write_finding(filling, &overview.findings.items[i]);
        write_culprits(filling, &overview.findings.items[i]);
    }
    overview_free(&overview);
}
