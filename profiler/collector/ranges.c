/* A process's named ranges: spans of their own, and the outermost frames of its launches. */
#include "profiler/collector/assembly.h"
#include "util/number.h"

#define DEPTH_LIMIT 256

void range_begin(struct assembler *assembler, struct source *source, uint32_t thread,
                 const struct wire_message *message)
{
    struct pending_range range = {0};
    struct wire_range wire;

    wire_read(message, &wire);
    if (!wire.id || !time_is_sane(wire.start_ns))
        return;
    range.id = wire.id;
    range.parent = wire.parent;
    range.span = (struct span){
        .start_ns = max_i64(wire.start_ns, assembler->run.origin_ns),
        .thread = thread,
        .name = writer_string(assembler->writer, message->tail, message->tail_size),
        .kind = SPAN_ANNOTATION,
    };
    assembler_check(assembler, array_push(&source->ranges, range) &&
                                   map_put(&source->range_indexes, wire.id, source->ranges.count));
}

static struct pending_range *range_find(const struct source *source, uint64_t id)
{
    uint64_t index = map_get(&source->range_indexes, id);

    return index ? &source->ranges.items[index - 1] : NULL;
}

void range_end(struct source *source, const struct wire_message *message)
{
    struct pending_range *range;
    struct wire_range_end wire;

    wire_read(message, &wire);
    range = range_find(source, wire.id);
    if (range && !range->span.end_ns && time_is_sane(wire.end_ns))
        range->span.end_ns = max_i64(wire.end_ns, range->span.start_ns);
}

uint32_t range_frame(struct assembler *assembler, struct source *source, uint64_t id)
{
    struct pending_range *unmade[DEPTH_LIMIT], *range = range_find(source, id);
    size_t count = 0;
    uint32_t frame;

    for (; range && !range->frame && count < DEPTH_LIMIT; range = range_find(source, range->parent))
        unmade[count++] = range;
    frame = range ? range->frame : 0;
    while (count--)
        frame = unmade[count]->frame = writer_frame(
            assembler->writer, &(struct frame){frame, FRAME_RANGE, unmade[count]->span.name, 0, 0});
    return frame;
}

void ranges_commit(struct assembler *assembler, struct source *source, int64_t until_ns,
                   int64_t open_end_ns, int64_t forget_ns)
{
    size_t kept = 0;

    map_free(&source->range_indexes);
    for (size_t i = 0; i < source->ranges.count; i++) {
        struct pending_range range = source->ranges.items[i];
        int64_t end_ns = range.span.end_ns ? range.span.end_ns : INT64_MAX;
        struct span span = range.span;

        if (span.start_ns < until_ns) {
            /* It is counted once: when it has ended, or at the last chance. */
            span.carried |= end_ns > until_ns && forget_ns != INT64_MAX;
            range.span.carried |= !span.carried;
            if (!span.end_ns)
                span.end_ns = max_i64(open_end_ns, span.start_ns);
            writer_add_span(assembler->writer, &span);
        }
        if (end_ns <= forget_ns)
            continue;
        source->ranges.items[kept++] = range;
        assembler_check(assembler, map_put(&source->range_indexes, range.id, kept));
    }
    source->ranges.count = kept;
}
