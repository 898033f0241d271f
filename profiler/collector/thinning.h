/* Keeps a bounded number of weighted rows, so that every sum over them is right on average. */
#pragma once

#include "store/model.h"
#include "util/random.h"

/*
 * Moves at most `limit` rows to the front, sets their weights and returns their count. A row is
 * kept with a chance in proportion to its samples, so the largest keep a weight of 1.
 */
size_t stall_rows_thin(struct stall_sample *rows, size_t count, size_t limit,
                       struct random *random);
