/* In our CSV files, text that a spreadsheet would take for a formula has an apostrophe before it.
 */
#pragma once

#include "base/text.h"

bool starts_like_a_formula(struct text text);

static inline struct text without_formula_guard(struct text cell)
{
    if (!cell.size || *cell.data != '\'')
        return cell;
    struct text rest = {cell.data + 1, cell.size - 1};
    return starts_like_a_formula(rest) ? rest : cell;
}
