/*
 * The tool table. One entry gives a tool its MCP schema, its CLI command, its help and its section
 * of the reference page. To add one, define `const struct tool NAME_tool` in mcp/tools/NAME.c and
 * list it in mcp/tools/table.c:
 *
 *     static json_t *run(const struct tool_call *call, struct error *error)
 *     {
 *         return top_things(call->profile, call->scope,
 *                           argument_choice(call->arguments, "group_by", groupings), error);
 *     }
 *
 *     const struct tool top_things_tool = {
 *         .name = "top_things", .title = "Top things", .description = "...",
 *         .takes = TAKES_PROFILE | TAKES_DEVICE | TAKES_RANGE | TAKES_PAGE, .default_limit = 10,
 *         .parameters = (const struct parameter[]){{.name = "group_by", ...}, {0}},
 *         .run = run,
 *     };
 */
#pragma once

#include "mcp/parameter.h"
#include "store/store.h"
#include "util/progress.h"

struct profile;
struct scope;

/* The parameters that tools share. tool_invoke() turns them into the call's profile and scope. */
enum {
    TAKES_PROFILE = 1 << 0,
    TAKES_DEVICE = 1 << 1, /* device, rank */
    TAKES_RANGE = 1 << 2,  /* start_ms, end_ms */
    TAKES_STEP = 1 << 3,
    TAKES_KERNEL = 1 << 4,
    TAKES_LIMIT = 1 << 5,
    TAKES_CURSOR = 1 << 6,
    TAKES_PAGE = TAKES_LIMIT | TAKES_CURSOR,
    TAKES_SCOPE = TAKES_PROFILE | TAKES_DEVICE | TAKES_RANGE | TAKES_STEP,
};

/* What the caller of a tool provides and allows. */
struct tool_context {
    const char *store_folder;        /* or NULL for the default */
    const struct progress *progress; /* may be NULL */
    /* Resolved folders that files may be read from, ending with NULL. NULL allows any path. */
    const char *const *import_folders;
    bool command_line; /* errors name flags, and a profile may be given as a trace's path */
};

struct tool_call {
    const struct tool_context *context;
    struct store *store;
    struct profile *profile;   /* open, with TAKES_PROFILE */
    const struct scope *scope; /* from the shared parameters */
    const json_t *arguments;   /* checked, with defaults filled in */
};

struct tool {
    const char *name, *title;
    /* What an agent reads to choose the tool. Its first sentence is the CLI's one-line summary.
     * Keep it under about 500 bytes: all definitions share a budget. */
    const char *description;
    const char *details; /* Markdown for the help and the reference page alone; may be NULL */
    unsigned takes;
    int default_limit;                  /* with TAKES_LIMIT */
    const struct parameter *parameters; /* its own; may be NULL */
    bool writes;                        /* adds to the store */
    bool no_evidence;                   /* its results hold no measurements to cite */
    /* Returns the result, an object. tool_invoke() adds `caveats` if it lacks them. */
    json_t *(*run)(const struct tool_call *call, struct error *error);
    /* Why a result should fail a script that asked for it, or NULL. May be NULL. */
    const char *(*failure)(const json_t *result);
};

/* Every tool, in the order that clients list them, ending with NULL. */
extern const struct tool *const tools[];

/* NULL if there is none. Dashes in `name` match underscores. */
const struct tool *tool_find(const char *name);
/* The shared parameters that the tool takes and its own, as one list for the caller to free. */
struct parameter *tool_parameters(const struct tool *tool);
/* Checks the arguments, which may be NULL, opens what they name and runs the tool. */
json_t *tool_invoke(const struct tool *tool, const json_t *arguments,
                    const struct tool_context *context, struct error *error);
/* Opens another profile that an argument names, as tool_invoke() does. The caller closes it. */
struct profile *tool_open_profile(const struct tool_call *call, const char *name,
                                  struct error *error);
/* Sets the scope's range from two arguments in milliseconds, where they are given. */
int tool_read_range(const struct tool_call *call, const char *start, const char *end,
                    struct scope *scope, struct error *error);
