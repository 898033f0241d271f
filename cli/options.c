#include "cli/options.h"

#include <strings.h>

enum {
    OPTION_STORE,
    OPTION_JSON,
    OPTION_HELP
};

const struct parameter common_options[] = {
    [OPTION_STORE] = {.name = "store",
                      .description = "The store's folder. The default is $STALLSCOPE_STORE, else "
                                     "stallscope/ in the XDG data folder.",
                      .placeholder = "DIR"},
    [OPTION_JSON] = {.name = "json",
                     .description = "Print the structured result as JSON.",
                     .type = PARAMETER_BOOLEAN},
    [OPTION_HELP] = {.name = "help",
                     .description = "Show this help.",
                     .type = PARAMETER_BOOLEAN,
                     .letter = 'h'},
    {0},
};

static const struct parameter *flag_find(const struct parameter *parameters, const char *flag)
{
    if (flag[1] == '-')
        return parameter_find(parameters, flag + 2);
    for (; parameters && parameters->name; parameters++)
        if (parameters->letter == flag[1] && !flag[2])
            return parameters;
    return NULL;
}

static bool word_is_boolean(const char *word)
{
    return word && (strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0);
}

static int given_add(json_t *given, const struct parameter *parameter, json_t *value)
{
    if (!parameter->list)
        return json_object_set_new(given, parameter->name, value);
    if (!argument_given(given, parameter->name))
        json_object_set_new(given, parameter->name, json_array());
    return json_array_append_new(json_object_get(given, parameter->name), value);
}

static int value_store(struct options *options, const struct parameter *parameter,
                       const char *value, struct error *error)
{
    if (parameter == &common_options[OPTION_STORE])
        options->store_folder = value;
    else if (parameter == &common_options[OPTION_JSON])
        options->json = strcasecmp(value, "false") != 0;
    else if (parameter == &common_options[OPTION_HELP])
        options->help = true;
    else if (given_add(options->given, parameter, json_string_nocheck(value)) < 0)
        return error_no_memory(error);
    return 0;
}

/* Returns the number of words that the flag took, or -1. */
static int flag_parse(struct options *options, char **words, const struct parameter *parameters,
                      bool operands_end_options, struct error *error)
{
    const char *equals = strchr(words[0], '='), *value = equals ? equals + 1 : words[1];
    char *flag = strndup(words[0], strcspn(words[0], "="));
    const struct parameter *parameter;
    int taken = equals ? 1 : 2;

    if (!flag)
        return error_no_memory(error);
    parameter = flag_find(parameters, flag);
    if (!parameter)
        parameter = flag_find(common_options, flag);
    /* In `record --full true`, true is the program. */
    if (parameter && parameter->type == PARAMETER_BOOLEAN && !equals &&
        (operands_end_options || !word_is_boolean(value))) {
        value = "true";
        taken = 1;
    }
    if (!parameter)
        taken = error_set(error, ERROR_INVALID, "unknown option %s", flag);
    else if (!value)
        taken = error_set(error, ERROR_INVALID, "%s needs a value", flag);
    else if (value_store(options, parameter, value, error) < 0)
        taken = -1;
    free(flag);
    return taken;
}

int options_parse(struct options *options, char **words, const struct parameter *parameters,
                  bool operands_end_options, struct error *error)
{
    bool flags_ended = false;

    if (!options->given && !(options->given = json_object()))
        return error_no_memory(error);
    for (int taken; *words; words += taken) {
        taken = 1;
        if (flags_ended || (*words)[0] != '-' || !(*words)[1]) {
            if (!array_push(&options->operands, *words))
                return error_no_memory(error);
            flags_ended |= operands_end_options;
        } else if (strcmp(*words, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(*words, "--version") == 0) {
            options->version = true;
        } else {
            taken = flag_parse(options, words, parameters, operands_end_options, error);
            if (taken < 0)
                return -1;
        }
    }
    if (!array_push(&options->operands, NULL))
        return error_no_memory(error);
    options->operands.count--;
    return 0;
}

int options_place_operands(struct options *options, const struct parameter *parameters,
                           struct error *error)
{
    char **operand = options->operands.items;

    for (; *operand && parameters->name; parameters++)
        if (parameters->positional && !argument_given(options->given, parameters->name) &&
            value_store(options, parameters, *operand++, error) < 0)
            return -1;
    return *operand ? error_set(error, ERROR_INVALID, "unexpected argument \"%s\"", *operand) : 0;
}

void options_free(struct options *options)
{
    json_decref(options->given);
    array_free(&options->operands);
    *options = (struct options){0};
}
