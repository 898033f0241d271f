/* Prompts: ready investigations that a user starts by name. Also completes their arguments. */
#include "mcp/json.h"
#include "mcp/method.h"
#include "mcp/parameter.h"
#include "store/store.h"

#include "mcp/methods/kernel_tuning.md.h"
#include "mcp/methods/regression_hunt.md.h"
#include "mcp/methods/triage.md.h"

#define MOST_COMPLETIONS 100

static const struct prompt {
    const char *name, *title, *description;
    const char *body;
    struct parameter parameters[3];
} prompts[] = {
    {"triage",
     "Why is it slow?",
     "Find why a GPU job is slow and what to change first.",
     triage_md,
     {{.name = "profile",
       .description = "The profile's name, or a trace's path. The default is the newest profile.",
       .names_profile = true}}},
    {"regression_hunt",
     "What got slower?",
     "Explain the change between two profiles of one job.",
     regression_hunt_md,
     {{.name = "baseline",
       .description = "The profile from before the change.",
       .required = true,
       .names_profile = true},
      {.name = "profile",
       .description = "The profile from after the change.",
       .required = true,
       .names_profile = true}}},
    {"kernel_tuning",
     "Tune a kernel",
     "Find what holds a kernel back, down to its source line.",
     kernel_tuning_md,
     {{.name = "profile",
       .description = "The profile's name.",
       .required = true,
       .names_profile = true},
      {.name = "kernel",
       .description = "Part of the kernel's name. The default is the one with the most time."}}},
};

/* The prompt that an object's `name` names, or NULL. */
static const struct prompt *prompt_find(const json_t *reference)
{
    const char *name = json_member_string(reference, "name");

    for (size_t i = 0; name && i < COUNT_OF(prompts); i++)
        if (strcmp(prompts[i].name, name) == 0)
            return &prompts[i];
    return NULL;
}

json_t *method_list_prompts(struct request *request)
{
    json_t *list = json_array();

    for (const struct prompt *prompt = prompts; prompt < prompts + COUNT_OF(prompts); prompt++) {
        json_t *arguments = json_array();

        for (const struct parameter *each = prompt->parameters; each->name; each++)
            json_array_append_new(arguments,
                                  json_pack("{s:s, s:s, s:b}", "name", each->name, "description",
                                            each->description, "required", each->required));
        json_array_append_new(list,
                              json_pack("{s:s, s:s*, s:s, s:o}", "name", prompt->name, "title",
                                        request_title(request, prompt->title), "description",
                                        prompt->description, "arguments", arguments));
    }
    return json_pack("{s:o}", "prompts", list);
}

json_t *method_get_prompt(struct request *request)
{
    const struct prompt *prompt = prompt_find(request->params);
    struct error error = {0};
    struct text text = {0};
    json_t *arguments, *result;

    if (!prompt)
        return request_fail(request, RPC_INVALID_PARAMS,
                            json_string("There is no such prompt. See prompts/list."), NULL);
    arguments = parameters_check(prompt->parameters, json_object_get(request->params, "arguments"),
                                 SPELLING_ARGUMENT, &error);
    if (!arguments) {
        request_fail(request, RPC_INVALID_PARAMS, json_repaired("%s", error_message(&error)), NULL);
        error_clear(&error);
        return NULL;
    }
    text_printf(&text, "%s\nArguments: ", prompt->body);
    json_append(&text, arguments);
    result = json_pack("{s:s, s:[{s:s, s:{s:s, s:s}}]}", "description", prompt->description,
                       "messages", "role", "user", "content", "type", "text", "text",
                       text.failed ? NULL : text_string(&text));
    text_free(&text);
    json_decref(arguments);
    return result;
}

/* Adds the first names that start with `prefix`, and returns how many there are in all. */
static size_t profiles_complete(const char *store_folder, const char *prefix, json_t *values)
{
    struct store *store = store_open(store_folder, NULL);
    struct profile_list list = {0};
    size_t total = 0;

    if (store && store_list(store, &list, NULL) == 0)
        for (size_t i = 0; i < list.entries.count; i++)
            if (text_starts_with(list.entries.items[i].name, prefix) && total++ < MOST_COMPLETIONS)
                json_array_append_new(values, json_repaired("%s", list.entries.items[i].name));
    profile_list_free(&list);
    store_close(store);
    return total;
}

json_t *method_complete(struct request *request)
{
    const json_t *reference = json_object_get(request->params, "ref");
    const json_t *argument = json_object_get(request->params, "argument");
    const char *name = json_member_string(argument, "name");
    const char *prefix = json_member_string(argument, "value");
    const struct prompt *prompt = prompt_find(reference);
    const struct parameter *parameter = NULL;
    json_t *values;
    size_t total = 0;

    if (!json_is_object(reference) || !name || !prefix)
        return request_fail(request, RPC_INVALID_PARAMS,
                            json_string("params needs ref, argument.name and argument.value."),
                            NULL);
    /* Completion is a hint: what it does not know has no completions. */
    if (prompt)
        parameter = parameter_find(prompt->parameters, name);
    values = json_array();
    if (parameter && parameter->names_profile)
        total = profiles_complete(server_options(request->server)->store_folder, prefix, values);
    return json_pack("{s:{s:o, s:I, s:b}}", "completion", "values", values, "total",
                     (json_int_t)total, "hasMore", total > MOST_COMPLETIONS);
}
