/*
 * The commands that are not tools. One entry gives a command its option parsing and its help. To
 * add one, define `const struct command NAME_command` in cli/NAME_command.c and list it in
 * cli/commands.c.
 */
#pragma once

#include "mcp/parameter.h"
#include "store/store.h"

#define EXIT_USAGE 2
#define EXIT_CHECK_FAILED 3 /* a tool ran, and its result fails the check that was asked for */

struct command_call {
    const json_t *options; /* checked: read them with argument_string() and its kin */
    char **operands;       /* the words that are not options, ending with NULL */
    int operand_count;
    const char *store_folder; /* --store, or NULL; pass it to store_open() */
    bool json;                /* --json */
};

struct command {
    const char *name;
    const char *summary;     /* one line, for the list of commands */
    const char *description; /* for its help; may be NULL */
    const char *operands;    /* for its usage line: "FILE|DIR..."; NULL if it takes none */
    int minimum_operands;
    /* The first operand ends the options, as in `record python -u train.py`. "--" always does. */
    bool operands_end_options;
    bool takes_json;                 /* accepts --json */
    const struct parameter *options; /* may be NULL; every command also has --store and --help */
    /* Returns the exit status, or -1 after filling the error, which main() then prints. */
    int (*run)(const struct command_call *call, struct error *error);
};

/* Every command, ending with NULL. */
extern const struct command *const commands[];

/* Prints a result on stdout: exact JSON, or text for people with control characters escaped. */
int command_print(const json_t *result, bool as_json, struct error *error);
/* Prints the page on stdout, and frees it. */
int command_write(struct text *page, struct error *error);
