/* Reads the array of events in rounds: threads parse one round while the last is interpreted. */
#include "profiler/import/chrome/batch.h"
#include "util/parallel.h"

#define SERIAL_EVENTS 1024

struct round {
    struct batch batches[SCANNER_PART_LIMIT];
    size_t count;
};

struct rounds {
    struct chrome *chrome;
    struct round both[2], *parsing, *parsed;
};

static void accept_parsed(struct rounds *rounds)
{
    for (size_t i = 0; i < rounds->parsed->count; i++)
        batch_accept(&rounds->parsed->batches[i], rounds->chrome);
    rounds->parsed->count = 0;
}

/* Whether more events may follow. */
static bool parse(struct batch *batch, size_t limit)
{
    batch_clear(batch);
    for (; limit && scanner_next_item(batch->scanner); limit--)
        batch_read_event(batch);
    return !limit;
}

static void run_task(void *context, size_t index)
{
    struct rounds *rounds = context;

    if (index == 0)
        accept_parsed(rounds);
    else
        parse(&rounds->parsing->batches[index - 1], SIZE_MAX);
}

static bool run_round(struct rounds *rounds)
{
    struct scanner *scanner = rounds->chrome->scanner, *parts[SCANNER_PART_LIMIT];
    struct round *round = rounds->parsing;
    size_t count = scanner_split(scanner, parts);
    bool more = true;

    for (size_t i = 0; i < count; i++)
        round->batches[i].scanner = parts[i];
    parallel_run(1 + count, run_task, rounds);
    round->count = scanner_rejoin(scanner, parts, count);
    if (!round->count) {
        round->batches[round->count++].scanner = scanner;
        more = parse(&round->batches[0], SERIAL_EVENTS);
    }
    rounds->parsing = rounds->parsed;
    rounds->parsed = round;
    return more;
}

void chrome_read_events(struct chrome *chrome)
{
    struct rounds *rounds = calloc(1, sizeof(*rounds));

    if (!chrome_check(chrome, rounds) || !rounds)
        return;
    rounds->chrome = chrome;
    rounds->parsing = &rounds->both[0];
    rounds->parsed = &rounds->both[1];
    while (run_round(rounds))
        continue;
    accept_parsed(rounds);
    for (size_t i = 0; i < SCANNER_PART_LIMIT; i++) {
        batch_free(&rounds->both[0].batches[i]);
        batch_free(&rounds->both[1].batches[i]);
    }
    free(rounds);
}
