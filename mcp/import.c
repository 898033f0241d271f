#include "mcp/import.h"

#include <sys/stat.h>
#include <unistd.h>

static bool folders_allow(void *folders, const char *real_path)
{
    for (const char *const *folder = folders; *folder; folder++) {
        size_t size = strlen(*folder);

        if (text_starts_with(real_path, *folder) &&
            (real_path[size] == '/' || !real_path[size] || text_ends_with(*folder, "/")))
            return true;
    }
    return false;
}

static bool path_climbs(const char *path)
{
    return strcmp(path, "..") == 0 || text_starts_with(path, "../") || strstr(path, "/../") ||
           text_ends_with(path, "/..");
}

/* A wildcard folder could pass through a link, and an error would then name what lies beyond. */
static bool folder_is_pattern(const char *path)
{
    const char *wildcard = strpbrk(path, "*?[{");

    return wildcard && strchr(wildcard, '/') && access(path, F_OK) != 0;
}

/*
 * Judges a path by as much of it as exists, so that a refusal is the same whether or not there is
 * such a file. The importer asks again about each file that a folder or a pattern yields.
 */
static bool path_allowed(const char *const *folders, const char *path)
{
    char *start = text_format("%s%s", *path == '/' ? "" : "./", path), *real = NULL, *slash;
    struct stat link;
    bool allowed;

    /* A name that exists and does not resolve is a broken link, which may point anywhere. */
    while (start && !(real = realpath(start, NULL)) && lstat(start, &link) != 0 &&
           (slash = strrchr(start, '/')) && strcmp(start, "/") != 0)
        slash[slash == start] = '\0';
    allowed = real && !path_climbs(path) && !folder_is_pattern(path) &&
              folders_allow((void *)folders, real);
    free(real);
    free(start);
    return allowed;
}

static int path_refuse(const char *const *folders, struct error *error)
{
    struct text list = {0};

    for (size_t i = 0; folders[i]; i++)
        text_printf(&list, "%s%s", i ? ", " : "", folders[i]);
    if (folders[0])
        error_record(error, ERROR_INVALID,
                     "this server imports only under %s. Give an absolute path there, without "
                     "\"..\", wildcards in folder names, or links that lead out.",
                     text_string(&list));
    else
        error_record(error, ERROR_INVALID,
                     "this server may read no files. Restart it with --import-dir DIR, or run "
                     "`stallscope import FILE` on its host.");
    text_free(&list);
    return -1;
}

int tool_import(const struct tool_call *call, const char *path, const char *name,
                struct import_result *result, struct error *error)
{
    const char *const *folders = call->context->import_folders;
    /* No shell has seen a path that an agent wrote. */
    const char *home = text_starts_with(path, "~/") ? getenv("HOME") : NULL;
    char *expanded = text_format("%s%s", home ? home : "", home ? path + 1 : path);
    struct import_request request = {.paths = (const char *const[]){expanded},
                                     .path_count = 1,
                                     .name = name,
                                     .progress = call->context->progress,
                                     .allows = folders ? folders_allow : NULL,
                                     .allows_context = (void *)folders};
    int status;

    if (!expanded)
        status = error_no_memory(error);
    else if (folders && !path_allowed(folders, expanded))
        status = path_refuse(folders, error);
    else
        status = import_trace(call->store, &request, result, error);
    free(expanded);
    return status;
}
