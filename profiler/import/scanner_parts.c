/*
 * A part borrows a stretch of its parent's buffer, with a NUL in place of the comma that ends it.
 * A cut is a guess: it may lie in a string or a nested array. But if a part starts between items
 * and is read to its end without fault, its end lies between items too.
 */
#include "profiler/import/scanner_state.h"

#define PART_BYTES ((size_t)256 << 10)
#define SPLIT_BYTES (SCANNER_PART_LIMIT * PART_BYTES)
#define SPLIT_AFTER_BYTES PART_BYTES /* spares small files the large buffer */

/* The comma of the first "}, {" from `at` on, or NULL. */
static const char *find_cut(const char *at, const char *end)
{
    while ((at = memmem(at, (size_t)(end - at), "},", 2))) {
        at += 2;
        if (at[strspn(at, " \t\r\n")] == '{')
            return at - 1;
    }
    return NULL;
}

static struct scanner *part_open(const struct scanner *scanner, const char *at, const char *end)
{
    struct scanner *part = malloc(sizeof(*part));

    if (!part)
        return NULL;
    *part = (struct scanner){
        .at = at,
        .end = end,
        .input = scanner->input,
        .drained = true,
        .part_depth = scanner->depth,
        .needs_comma = at == scanner->at && scanner->needs_comma,
        .depth = scanner->depth,
    };
    memcpy(part->closers, scanner->closers, sizeof(part->closers));
    scanner->buffer[end - scanner->buffer] = '\0';
    return part;
}

size_t scanner_split(struct scanner *scanner, struct scanner *parts[SCANNER_PART_LIMIT])
{
    uint64_t offset = scanner_offset(scanner);
    size_t count = 0;

    if (offset < SPLIT_AFTER_BYTES || offset < scanner->next_split ||
        !scanner_reserve(scanner, SPLIT_BYTES + PART_BYTES))
        return 0;
    if ((size_t)(scanner->end - scanner->at) < scanner->capacity / 2)
        scanner_refill(scanner);
    for (const char *at = scanner->at;
         count < SCANNER_PART_LIMIT && (size_t)(scanner->end - at) > PART_BYTES; count++) {
        const char *cut = find_cut(at + PART_BYTES, scanner->end);

        if (!cut || !(parts[count] = part_open(scanner, at, cut)))
            break;
        at = cut + 1;
    }
    scanner->next_split = input_offset(scanner->input); /* unless all goes well */
    return count;
}

static bool is_whole(const struct scanner *part, int depth)
{
    for (size_t i = 0; i < REPAIR_COUNT; i++)
        if (part->repairs[i].count) /* a repair looks ahead, perhaps beyond the part */
            return false;
    return !part->stopped && part->at == part->end && part->depth == depth;
}

size_t scanner_rejoin(struct scanner *scanner, struct scanner *const *parts, size_t count)
{
    size_t whole = 0;

    for (size_t i = 0; i < count; i++) {
        scanner->buffer[parts[i]->end - scanner->buffer] = ',';
        if (whole == i && !scanner->stopped && is_whole(parts[i], scanner->depth)) {
            scanner->at = parts[i]->end;
            scanner->line += parts[i]->line;
            scanner->needs_comma = true;
            whole++;
        }
        scanner_close(parts[i]);
    }
    if (count && whole == count)
        scanner->next_split = 0;
    return whole;
}
