#include "analysis/ranks/sheet.h"

#include <stdlib.h>

#include "base/alloc.h"

#define MAX_BYTES (48 << 20)
#define MOST_ROWS 4096
#define FEWEST_ROWS 256

static size_t row_limit(const struct sheet *sheet)
{
    return MAX(MIN(MAX_BYTES / sizeof(struct cell) / sheet->width, MOST_ROWS), FEWEST_ROWS);
}

/* Neighbours become one of the two if together they stand for under `share` of the later steps. */
static void thin(struct sheet *sheet, double share)
{
    double later = 0;
    for (size_t i = 0; i < sheet->count; i++)
        later += sheet->rows[i].weight;
    size_t kept = 0;
    for (size_t i = 0; i < sheet->count; i++) {
        struct row row = sheet->rows[i], *next = &sheet->rows[i + 1];
        later -= row.weight;
        if (i + 1 < sheet->count && !row.pinned && !next->pinned &&
            row.weight + next->weight <= later * share) {
            double weight = row.weight + next->weight;
            bool takes_next = (double)rand_r(&sheet->seed) / RAND_MAX * weight < next->weight;
            later -= next->weight;
            free(takes_next ? row.cells : next->cells);
            row = takes_next ? *next : row;
            row.weight = weight;
            i++;
        }
        sheet->rows[kept++] = row;
    }
    sheet->count = kept;
}

void sheet_add(struct sheet *sheet, int64_t step, struct cell *cells, double weight, bool pinned)
{
    size_t limit = row_limit(sheet);
    if (sheet->count == limit)
        for (size_t parts = limit / 2; parts && sheet->count > limit * 7 / 8; parts = parts * 3 / 4)
            thin(sheet, 1 / (double)parts);
    pinned = pinned && sheet->pinned < limit / 16;
    sheet->pinned += pinned;
    ARRAY_RESERVE(sheet->rows, sheet->capacity, sheet->count + 1);
    sheet->rows[sheet->count++] = (struct row){step, weight, pinned, cells};
}

size_t sheet_find(const struct sheet *sheet, int64_t step)
{
    size_t low = 0, high = sheet->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sheet->rows[middle].step < step)
            low = middle + 1;
        else
            high = middle;
    }
    return low < sheet->count && sheet->rows[low].step == step ? low : SIZE_MAX;
}

void sheet_clear(struct sheet *sheet)
{
    for (size_t i = 0; i < sheet->count; i++)
        free(sheet->rows[i].cells);
    free(sheet->rows);
    *sheet = (struct sheet){sheet->width};
}

void cell_add(struct cell *sum, const struct cell *cell, double weight)
{
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        sum->of[i] += (float)(cell->of[i] * weight);
}

struct cell row_mean(const struct sheet *sheet, size_t row)
{
    struct cell mean = {0};
    for (size_t member = 0; member < sheet->width; member++)
        cell_add(&mean, &sheet->rows[row].cells[member], 1 / (double)sheet->width);
    return mean;
}
