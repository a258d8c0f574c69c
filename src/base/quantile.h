#pragma once

#include <stddef.h>

/* The value with that share of the others below it, rounded down. Sorts them. 0 if there is none.
 */
double quantile(double *values, size_t count, double share);
