#include "mcp/import.h"
#include "queries/profiles.h"
#include "store/profile.h"

json_t *import_describe(struct store *store, const struct import_result *imported,
                        struct error *error)
{
    struct profile *profile = profile_open(store, imported->name, error);
    json_t *contents = profile ? profile_describe(profile, error) : NULL, *result = NULL;

    if (contents)
        result = json_pack("{s:s, s:I, s:b, s:s*}", "profile", imported->name, "files",
                           (json_int_t)imported->files, "already_imported",
                           imported->already_imported, "previous", imported->previous);
    json_object_update(result, contents);
    json_decref(contents);
    profile_close(profile);
    return result;
}

static json_t *run(const struct tool_call *call, struct error *error)
{
    struct import_result imported = {0};
    json_t *result = NULL;

    if (tool_import(call, argument_string(call->arguments, "path"),
                    argument_string(call->arguments, "name"), &imported, error) == 0)
        result = import_describe(call->store, &imported, error);
    import_result_free(&imported);
    return result;
}

const struct tool import_trace_tool = {
    .name = "import_trace",
    .title = "Import a trace",
    .description =
        "Import a GPU trace as a profile. It detects the format: PyTorch or Chrome JSON, "
        "Nsight, Perfetto, ROCm and more. A folder or a pattern makes one profile of a "
        "job's ranks. Unchanged files are not read again. Call triage next.",
    .details = "If the files have changed since they were imported under this name, the earlier "
               "import is kept, and `previous` gives its new name.",
    .parameters =
        (const struct parameter[]){
            {.name = "path",
             .description = "A file, folder or glob pattern on the server's host; best absolute.",
             .required = true,
             .positional = true},
            {.name = "name", .description = "The profile's name. The default comes from the path."},
            {0}},
    .writes = true,
    .run = run,
};
