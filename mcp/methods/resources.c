/* Resources: the reference texts that an agent reads on demand. */
#include "mcp/json.h"
#include "mcp/method.h"
#include "queries/stall_reasons.h"
#include "util/array.h"

#include "docs/sql.md.h"
#include "mcp/methods/definitions.md.h"

#define MARKDOWN "text/markdown"

static void stall_reasons_write(struct text *text)
{
    text_printf(text, "# Stall reasons\n");
    for (const struct stall_reason *each = stall_reasons; each->name; each++) {
        if (each == stall_reasons || strcmp(each->vendor, each[-1].vendor) != 0)
            text_printf(text, "\n## %s\n\nThe vendor's reference: %s\n\n", each->vendor,
                        each->docs);
        text_printf(text, "- `%s`: %s %s\n", each->name, each->meaning,
                    each->remedy ? each->remedy : "");
    }
}

static const struct resource {
    const char *uri, *name, *title, *description;
    const char *text; /* or: */
    void (*write)(struct text *text);
} resources[] = {
    {"stallscope://definitions", "definitions", "Definitions",
     "What busy, idle, each verdict and each idle cause mean, and how they are computed.",
     definitions_md, NULL},
    {"stallscope://sql", "sql", "SQL schema", "The views that query_sql reads, with examples.",
     sql_md, NULL},
    {"stallscope://stall-reasons", "stall-reasons", "Stall reasons",
     "What each stall reason means, and its usual remedy.", NULL, stall_reasons_write},
};

json_t *method_list_resources(struct request *request)
{
    json_t *list = json_array();

    for (const struct resource *each = resources; each < resources + COUNT_OF(resources); each++)
        json_array_append_new(list,
                              json_pack("{s:s, s:s, s:s*, s:s, s:s}", "uri", each->uri, "name",
                                        each->name, "title", request_title(request, each->title),
                                        "description", each->description, "mimeType", MARKDOWN));
    return json_pack("{s:o}", "resources", list);
}

json_t *method_list_resource_templates(struct request *request)
{
    (void)request;
    return json_pack("{s:[]}", "resourceTemplates");
}

static json_t *resource_read(const struct resource *resource)
{
    struct text text = {0};
    json_t *result;

    if (resource->write)
        resource->write(&text);
    else
        text_printf(&text, "%s", resource->text);
    result = json_pack("{s:[{s:s, s:s, s:s}]}", "contents", "uri", resource->uri, "mimeType",
                       MARKDOWN, "text", text.failed ? NULL : text_string(&text));
    text_free(&text);
    return result;
}

json_t *method_read_resource(struct request *request)
{
    const char *uri = json_member_string(request->params, "uri");

    if (!uri)
        return request_fail(request, RPC_INVALID_PARAMS, json_string("params needs a uri."), NULL);
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (strcmp(resources[i].uri, uri) == 0)
            return resource_read(&resources[i]);
    return request_fail(request,
                        revision_has_handshake(request->revision) ? RPC_RESOURCE_NOT_FOUND
                                                                  : RPC_INVALID_PARAMS,
                        json_string("There is no such resource. See resources/list."),
                        json_pack("{s:s}", "uri", uri));
}
