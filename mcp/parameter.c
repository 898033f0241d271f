#include "mcp/parameter.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "util/text.h"

/* Beyond this, a JavaScript client has already rounded an integer. */
#define LARGEST_EXACT_INTEGER 9007199254740992.0
#define LONGEST_ECHO 80

bool names_match(const char *name, const char *typed)
{
    for (; *name && *typed; name++, typed++)
        if (*name != *typed && !(*name == '_' && *typed == '-'))
            return false;
    return *name == *typed;
}

void name_append(struct text *text, const char *name, enum spelling spelling)
{
    if (spelling == SPELLING_ARGUMENT) {
        text_printf(text, "`%s`", name);
        return;
    }
    text_append(text, "--", 2);
    for (; *name; name++)
        text_append(text, *name == '_' ? "-" : name, 1);
}

const struct parameter *parameter_find(const struct parameter *parameters, const char *name)
{
    for (; parameters && parameters->name; parameters++)
        if (names_match(parameters->name, name))
            return parameters;
    return NULL;
}

static int choice_find(const char *const *choices, const char *value)
{
    for (int i = 0; value && choices[i]; i++)
        if (strcasecmp(choices[i], value) == 0 || names_match(choices[i], value))
            return i;
    return -1;
}

int argument_choice(const json_t *arguments, const char *name, const char *const *choices)
{
    return choice_find(choices, argument_string(arguments, name));
}

static bool has_bounds(const struct parameter *parameter)
{
    return parameter->minimum != 0 || parameter->maximum != 0;
}

/* A maximum under the minimum, such as one left at 0, sets no upper bound. */
static bool has_maximum(const struct parameter *parameter)
{
    return parameter->maximum > parameter->minimum && isfinite(parameter->maximum);
}

static bool number_read(const json_t *value, double *number)
{
    const char *digits = json_string_value(value);
    char *end;

    if (!digits) {
        *number = json_number_value(value);
        return json_is_number(value);
    }
    errno = 0;
    *number = strtod(digits, &end);
    if (end == digits || errno || !isfinite(*number) || strpbrk(digits, "xX"))
        return false;
    while (isspace((unsigned char)*end))
        end++;
    return *end == '\0';
}

static json_t *number_coerce(const struct parameter *parameter, const json_t *value)
{
    double number;

    if (!number_read(value, &number) || (has_bounds(parameter) && number < parameter->minimum) ||
        (has_maximum(parameter) && number > parameter->maximum))
        return NULL;
    if (parameter->type == PARAMETER_NUMBER)
        return json_real(number);
    if (number != floor(number) || fabs(number) >= LARGEST_EXACT_INTEGER)
        return NULL;
    return json_integer((json_int_t)number);
}

static json_t *boolean_coerce(const json_t *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "0", "1", NULL};
    int word = choice_find(words, json_string_value(value));

    if (json_is_boolean(value))
        return json_boolean(json_is_true(value));
    if (json_is_integer(value) && (json_integer_value(value) & ~1) == 0)
        return json_boolean(json_integer_value(value));
    return word < 0 ? NULL : json_boolean(word % 2);
}

static json_t *string_coerce(const struct parameter *parameter, const json_t *value)
{
    if (parameter->choices) {
        int choice = choice_find(parameter->choices, json_string_value(value));

        return choice < 0 ? NULL : json_string(parameter->choices[choice]);
    }
    if (json_is_integer(value))
        return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value))
        return NULL;
    /* Unchecked, since a path from the command line need not be UTF-8. */
    return json_string_nocheck(json_string_value(value));
}

static json_t *list_coerce(const struct parameter *parameter, const json_t *value)
{
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;

        if (json_array_append_new(list, string_coerce(parameter, item)) < 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* NULL if the value does not fit. */
static json_t *value_coerce(const struct parameter *parameter, const json_t *value)
{
    if (parameter->list)
        return list_coerce(parameter, value);
    if (parameter->type == PARAMETER_STRING)
        return string_coerce(parameter, value);
    if (parameter->type == PARAMETER_BOOLEAN)
        return boolean_coerce(value);
    return number_coerce(parameter, value);
}

static json_t *fallback_value(const struct parameter *parameter)
{
    json_t *typed = json_string(parameter->fallback);
    json_t *value = value_coerce(parameter, typed);

    json_decref(typed);
    return value;
}

void parameter_append_values(struct text *text, const struct parameter *parameter)
{
    static const char *const kinds[] = {"a string", "a whole number", "a number", "true or false"};

    if (parameter->choices) {
        for (size_t i = 0; parameter->choices[i]; i++)
            text_printf(text, "%s%s", i ? ", " : "one of ", parameter->choices[i]);
        return;
    }
    text_printf(text, "%s", parameter->list ? "a list of strings" : kinds[parameter->type]);
    if (has_bounds(parameter))
        text_printf(text, " from %.15g", parameter->minimum);
    if (has_maximum(parameter))
        text_printf(text, " to %.15g", parameter->maximum);
}

static int message_raise(struct text *message, struct error *error)
{
    error_record(error, ERROR_INVALID, "%s", text_string(message));
    text_free(message);
    return -1;
}

static int unknown_raise(const struct parameter *parameters, const char *name,
                         enum spelling spelling, struct error *error)
{
    struct text message = {0};

    text_printf(&message, "unknown argument \"%.*s\". %s", LONGEST_ECHO, name,
                parameters && parameters->name ? "The arguments are " : "It takes none");
    for (size_t i = 0; parameters && parameters[i].name; i++) {
        text_printf(&message, "%s", i ? ", " : "");
        name_append(&message, parameters[i].name, spelling);
    }
    text_append(&message, ".", 1);
    return message_raise(&message, error);
}

/* `value` is NULL for a missing argument. */
static int value_raise(const struct parameter *parameter, const json_t *value,
                       enum spelling spelling, struct error *error)
{
    char *echo = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) : NULL;
    struct text message = {0};

    name_append(&message, parameter->name, spelling);
    if (value) {
        text_printf(&message, " must be ");
        parameter_append_values(&message, parameter);
        text_printf(&message, ", not %.*s.", LONGEST_ECHO, echo ? echo : "this value");
    } else {
        text_printf(&message, " is required.");
    }
    if (parameter->description)
        text_printf(&message, " (%s)", parameter->description);
    free(echo);
    return message_raise(&message, error);
}

/* Models often fill an optional argument with null or "" to leave it out. */
static bool value_absent(const struct parameter *parameter, const json_t *value)
{
    return json_is_null(value) || (parameter->type == PARAMETER_STRING && json_is_string(value) &&
                                   json_string_length(value) == 0);
}

static int given_copy(const struct parameter *parameters, const json_t *given, json_t *checked,
                      enum spelling spelling, struct error *error)
{
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)given, name, value) {
        const struct parameter *parameter = parameter_find(parameters, name);
        json_t *coerced;

        if (!parameter)
            return unknown_raise(parameters, name, spelling, error);
        if (value_absent(parameter, value))
            continue;
        coerced = value_coerce(parameter, value);
        if (!coerced)
            return value_raise(parameter, value, spelling, error);
        if (json_object_set_new(checked, parameter->name, coerced) < 0)
            return error_no_memory(error);
    }
    return 0;
}

static int defaults_fill(const struct parameter *parameter, json_t *checked, enum spelling spelling,
                         struct error *error)
{
    for (; parameter && parameter->name; parameter++) {
        if (argument_given(checked, parameter->name))
            continue;
        if (parameter->required)
            return value_raise(parameter, NULL, spelling, error);
        if (parameter->fallback &&
            json_object_set_new(checked, parameter->name, fallback_value(parameter)) < 0)
            return error_set(error, ERROR_SYSTEM, "no usable default for %s", parameter->name);
    }
    return 0;
}

json_t *parameters_check(const struct parameter *parameters, const json_t *given,
                         enum spelling spelling, struct error *error)
{
    json_t *checked = json_object();

    if (!checked) {
        error_no_memory(error);
        return NULL;
    }
    if (given_copy(parameters, given, checked, spelling, error) < 0 ||
        defaults_fill(parameters, checked, spelling, error) < 0) {
        json_decref(checked);
        return NULL;
    }
    return checked;
}

static json_t *bound_value(double bound)
{
    return bound == floor(bound) && fabs(bound) < LARGEST_EXACT_INTEGER
               ? json_integer((json_int_t)bound)
               : json_real(bound);
}

const char *parameter_type_name(const struct parameter *parameter)
{
    static const char *const names[] = {"string", "integer", "number", "boolean"};

    return parameter->list ? "array" : names[parameter->type];
}

static json_t *property_schema(const struct parameter *parameter)
{
    json_t *choices = parameter->choices ? json_array() : NULL;

    for (size_t i = 0; choices && parameter->choices[i]; i++)
        json_array_append_new(choices, json_string(parameter->choices[i]));
    return json_pack("{s:s, s:o*, s:s*, s:o*, s:o*, s:o*, s:o*}", "type",
                     parameter_type_name(parameter), "items",
                     parameter->list ? json_pack("{s:s}", "type", "string") : NULL, "description",
                     parameter->description, "enum", choices, "default",
                     parameter->fallback ? fallback_value(parameter) : NULL, "minimum",
                     has_bounds(parameter) ? bound_value(parameter->minimum) : NULL, "maximum",
                     has_maximum(parameter) ? bound_value(parameter->maximum) : NULL);
}

json_t *parameters_schema(const struct parameter *parameter)
{
    json_t *properties = json_object(), *required = NULL;

    for (; parameter && parameter->name; parameter++) {
        json_object_set_new(properties, parameter->name, property_schema(parameter));
        if (!parameter->required)
            continue;
        if (!required)
            required = json_array();
        json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{s:s, s:o, s:o*, s:b}", "type", "object", "properties", properties,
                     "required", required, "additionalProperties", false);
}
