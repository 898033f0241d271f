/*
 * Named arguments, described once. Tools and commands share this: a description gives the JSON
 * schema, the flag and its help, and one check turns what a caller sent into typed values.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"
#include "util/text.h"

enum parameter_type {
    PARAMETER_STRING,
    PARAMETER_INTEGER,
    PARAMETER_NUMBER,
    PARAMETER_BOOLEAN,
};

/* A list of these ends with a zeroed entry. */
struct parameter {
    const char *name; /* snake_case; the flag takes dashes or underscores */
    const char *description;
    enum parameter_type type;
    const char *fallback;       /* the default, as a user would type it; NULL if none */
    const char *const *choices; /* the strings allowed, ending with NULL; NULL allows any */
    double minimum, maximum;    /* inclusive; both 0 allows any number */
    bool required;
    bool list;               /* an array of strings, from one string, an array or a repeated flag */
    bool positional;         /* the command line also takes it without its flag, in list order */
    bool names_profile;      /* the command line also takes a trace's path for it */
    char letter;             /* a short flag, such as -o; 0 if none */
    const char *placeholder; /* for help: "DIR"; NULL picks one by type */
};

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* How a message spells an argument's name: `group_by`, or --group-by. */
enum spelling {
    SPELLING_ARGUMENT,
    SPELLING_FLAG,
};

/*
 * Returns a new object with each of `given` in its parameter's type, and defaults filled in.
 * Numbers and booleans may come as strings; null counts as absent. `given` may be NULL. An unknown,
 * missing or bad argument is ERROR_INVALID, with a message that says how to fix the call.
 */
json_t *parameters_check(const struct parameter *parameters, const json_t *given,
                         enum spelling spelling, struct error *error);
/* The flat JSON schema of an object of these. */
json_t *parameters_schema(const struct parameter *parameters);
/* NULL if there is none. Dashes in `name` match underscores. */
const struct parameter *parameter_find(const struct parameter *parameters, const char *name);
const char *parameter_type_name(const struct parameter *parameter);
/* Appends what the parameter accepts, in words: "a whole number from 1 to 500". */
void parameter_append_values(struct text *text, const struct parameter *parameter);

/* Whether `typed` is the snake_case `name`, with dashes for any of its underscores. */
bool names_match(const char *name, const char *typed);
void name_append(struct text *text, const char *name, enum spelling spelling);

/* Readers of checked arguments. One that is absent reads as NULL, 0 or false. */
static inline bool argument_given(const json_t *arguments, const char *name)
{
    return json_object_get(arguments, name) != NULL;
}

static inline const char *argument_string(const json_t *arguments, const char *name)
{
    return json_string_value(json_object_get(arguments, name));
}

static inline int64_t argument_integer(const json_t *arguments, const char *name)
{
    return json_integer_value(json_object_get(arguments, name));
}

static inline double argument_number(const json_t *arguments, const char *name)
{
    return json_number_value(json_object_get(arguments, name));
}

static inline bool argument_boolean(const json_t *arguments, const char *name)
{
    return json_is_true(json_object_get(arguments, name));
}

/* The position of a string argument among its choices; -1 if it is absent. */
int argument_choice(const json_t *arguments, const char *name, const char *const *choices);
