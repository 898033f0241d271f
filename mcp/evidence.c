/* Two files of "ID JSON" lines. When the newer is full it replaces the older. */
#include "mcp/evidence.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mcp/json.h"
#include "util/hash.h"

#define NEWER "evidence.log"
#define OLDER "evidence.old.log"
#define FULL_SIZE (4 * 1024 * 1024)

static void log_rotate(int folder, int log)
{
    struct stat own, named;

    /* Under the lock, the name shows whether another process has rotated this file already. */
    if (fstat(log, &own) == 0 && own.st_size >= FULL_SIZE && flock(log, LOCK_EX | LOCK_NB) == 0 &&
        fstatat(folder, NEWER, &named, 0) == 0 && named.st_ino == own.st_ino)
        renameat(folder, NEWER, folder, OLDER);
}

static bool log_append(const char *store_folder, const struct text *line)
{
    int folder = open(store_folder, O_DIRECTORY | O_CLOEXEC);
    int log =
        folder < 0 ? -1 : openat(folder, NEWER, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    bool written = log >= 0 && write(log, line->bytes, line->size) == (ssize_t)line->size;

    if (log >= 0) {
        log_rotate(folder, log);
        close(log);
    }
    if (folder >= 0)
        close(folder);
    return written;
}

void evidence_record(const char *store_folder, const char *tool, json_t *result)
{
    struct text entry = {0}, line = {0};
    char id[sizeof("e0123456789")];

    text_printf(&entry, "{\"tool\":\"%s\",\"result\":", tool);
    json_append(&entry, result);
    snprintf(id, sizeof(id), "e%010" PRIx64, hash_bytes(text_string(&entry), entry.size) >> 24);
    /* The newline comes first, so that a line cut short by a full disk spoils no other. */
    text_printf(&line, "\n%s %s}", id, text_string(&entry));
    if (!entry.failed && !line.failed && line.size < FULL_SIZE && log_append(store_folder, &line))
        json_object_set_new(result, "evidence_id", json_string(id));
    text_free(&entry);
    text_free(&line);
}

static json_t *file_search(const char *store_folder, const char *name, const char *id)
{
    char *path = text_format("%s/%s", store_folder, name), *line = NULL;
    FILE *log = path ? fopen(path, "re") : NULL;
    size_t capacity = 0, size = strlen(id);
    json_t *entry = NULL;

    while (log && !entry && getline(&line, &capacity, log) > 0)
        if (strncmp(line, id, size) == 0 && line[size] == ' ')
            entry = json_loads(line + size, JSON_ALLOW_NUL, NULL);
    if (log)
        fclose(log);
    free(line);
    free(path);
    return entry;
}

json_t *evidence_find(const char *store_folder, const char *id)
{
    json_t *entry = file_search(store_folder, NEWER, id);

    return entry ? entry : file_search(store_folder, OLDER, id);
}
