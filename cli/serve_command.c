#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "mcp/transport/http.h"
#include "mcp/transport/stdio.h"

/* The strings of a list option, ending with NULL. NULL when out of memory. */
static const char **list_read(const json_t *options, const char *name, struct arena *arena)
{
    const json_t *list = json_object_get(options, name);
    const char **strings = arena_alloc(arena, (json_array_size(list) + 1) * sizeof(*strings));

    for (size_t i = 0; strings && i < json_array_size(list); i++)
        strings[i] = json_string_value(json_array_get(list, i));
    return strings;
}

static int folders_resolve(const char **folder, struct arena *arena, struct error *error)
{
    for (; *folder; folder++) {
        struct stat status;
        char *real;

        if (stat(*folder, &status) == 0 && !S_ISDIR(status.st_mode))
            return error_set(error, ERROR_INVALID, "--import-dir %s is not a folder", *folder);
        if (!(real = realpath(*folder, NULL)))
            return error_errno(error, "--import-dir %s", *folder);
        *folder = arena_copy(arena, real, strlen(real));
        free(real);
        if (!*folder)
            return error_no_memory(error);
    }
    return 0;
}

/* A token never comes from an argument, which every user of the host can read. */
static int token_read(const char *path, const char **token, struct arena *arena,
                      struct error *error)
{
    size_t capacity = 0;
    char *line = NULL;
    FILE *file;

    if (!path) {
        *token = getenv("STALLSCOPE_TOKEN");
        if (*token && !**token)
            *token = NULL;
        return 0;
    }
    if (!(file = fopen(path, "re")))
        return error_errno(error, "cannot read %s", path);
    *token =
        getline(&line, &capacity, file) < 0 ? "" : arena_copy(arena, line, strcspn(line, "\r\n"));
    free(line);
    fclose(file);
    return *token ? 0 : error_no_memory(error);
}

static int http_serve(struct server *server, const json_t *given, struct arena *arena,
                      struct error *error)
{
    struct http_options options = {.address = argument_string(given, "http"),
                                   .hosts = list_read(given, "allow_host", arena),
                                   .origins = list_read(given, "allow_origin", arena)};
    struct http *http;
    sigset_t stops;
    int received;

    if (token_read(argument_string(given, "token_file"), &options.token, arena, error) < 0)
        return -1;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    if (!(http = http_start(server, &options, error)))
        return -1;
    fprintf(stderr, "stallscope: serving MCP at %s\n", http_url(http));
    sigwait(&stops, &received);
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL); /* a second signal ends it at once */
    http_stop(http);
    return 0;
}

static int run(const struct command_call *call, struct error *error)
{
    bool over_http = argument_given(call->options, "http");
    struct arena arena = {0};
    const char **folders = list_read(call->options, "import_dir", &arena);
    struct server *server = NULL;
    int status = folders ? folders_resolve(folders, &arena, error) : error_no_memory(error);

    signal(SIGPIPE, SIG_IGN);
    if (!over_http && isatty(STDIN_FILENO))
        fputs("stallscope: waiting for MCP messages on stdin; see `stallscope serve --help`\n",
              stderr);
    /* A stdio client is the user's own process, and may read what the user can. */
    if (status == 0 && !(server = server_create(&(struct server_options){
                             call->store_folder, over_http || *folders ? folders : NULL})))
        status = error_no_memory(error);
    if (status == 0)
        status = over_http ? http_serve(server, call->options, &arena, error)
                           : stdio_serve(server, error);
    server_free(server);
    arena_free(&arena);
    return status;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Serve the tools to an agent over MCP",
    .description = "Serve the tools to an agent over MCP: on stdin and stdout, or with --http at "
                   "/mcp. To add it to Claude Code:\n\n"
                   "    claude mcp add stallscope -- /path/to/stallscope serve",
    .options =
        (const struct parameter[]){
            {.name = "http",
             .description = "Listen here. A port alone means 127.0.0.1, and port 0 picks a free "
                            "one. Any address but loopback needs a token.",
             .placeholder = "HOST:PORT"},
            {.name = "import_dir",
             .description = "Let clients import files under this folder; may be repeated. Without "
                            "it, HTTP clients may import nothing, and a stdio client anything.",
             .list = true,
             .placeholder = "DIR"},
            {.name = "token_file",
             .description = "Require the bearer token on this file's first line. The default is "
                            "$STALLSCOPE_TOKEN, if it is set.",
             .placeholder = "FILE"},
            {.name = "allow_host",
             .description = "Also answer to this name in the Host header; may be repeated.",
             .list = true,
             .placeholder = "NAME"},
            {.name = "allow_origin",
             .description = "Also accept this Origin header; may be repeated.",
             .list = true,
             .placeholder = "URL"},
            {0}},
    .run = run,
};
