/* The one command-line parser, for tools and commands alike. */
#pragma once

#include "mcp/parameter.h"
#include "util/array.h"

/* Starts zeroed. */
struct options {
    json_t *given;             /* by parameter name, as typed; parameters_check() types them */
    ARRAY_OF(char *) operands; /* with a NULL after the last */
    const char *store_folder;
    bool json, help, version;
};

/* The flags that every command takes: --store, --json, --help. */
extern const struct parameter common_options[];

/*
 * Adds `words`, which end with NULL, to the options. "--" ends the flags, and so does the first
 * operand if `operands_end_options`.
 */
int options_parse(struct options *options, char **words, const struct parameter *parameters,
                  bool operands_end_options, struct error *error);
/* Gives the operands to the positional parameters that no flag has set. */
int options_place_operands(struct options *options, const struct parameter *parameters,
                           struct error *error);
void options_free(struct options *options);
