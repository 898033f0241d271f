#include "cli/command.h"
#include "cli/progress_bar.h"
#include "mcp/import.h"

static int run(const struct command_call *call, struct error *error)
{
    struct store *store = store_open(call->store_folder, error);
    struct import_result imported = {0};
    struct progress_bar bar;
    struct import_request request = {
        .paths = (const char *const *)call->operands,
        .path_count = (size_t)call->operand_count,
        .name = argument_string(call->options, "name"),
        .progress = &bar.progress,
    };
    json_t *result;
    int status;

    if (!store)
        return -1;
    progress_bar_begin(&bar);
    status = import_trace(store, &request, &imported, error);
    progress_bar_end(&bar);
    result = status == 0 ? import_describe(store, &imported, error) : NULL;
    status = result ? command_print(result, call->json, error) : -1;
    json_decref(result);
    import_result_free(&imported);
    store_close(store);
    return status;
}

const struct command import_command = {
    .name = "import",
    .summary = "Import trace files as one profile",
    .description =
        "The format is told from the content, and gzip and zstd are undone. Several files, a "
        "folder or a quoted pattern make one profile of a job's ranks. Unchanged files are not "
        "read again; if they have changed, the earlier import is kept as NAME.previous.",
    .operands = "FILE|DIR...",
    .minimum_operands = 1,
    .takes_json = true,
    .options =
        (const struct parameter[]){
            {.name = "name",
             .description = "The profile's name. The default comes from the path.",
             .placeholder = "NAME"},
            {0}},
    .run = run,
};
