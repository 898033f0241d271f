/* Asks the real MCP server about the recordings in samples/, as an agent would. */
#include <signal.h>

#include "cli/readable.h"
#include "demo/client.h"
#include "mcp/json.h"
#include "util/array.h"

static const struct question {
    const char *words;
    const char *sample;
    const char *tool, *arguments;
} questions[] = {
    {"Is the GPU busy in this ResNet training job?", "resnet_dataloader.json.gz",
     "gpu_busy_verdict", "{}"},
    {"Which code launches its GPU work?", "resnet_dataloader.json.gz", "kernel_attribution",
     "{\"group_by\": \"operator\", \"limit\": 3}"},
    {"Why do the kernels of this CUDA program stall?", "planted_stalls.stallrec.zst", "top_stalls",
     "{\"limit\": 4}"},
};

static int question_ask(struct client *client, const char *folder, const struct question *question,
                        struct error *error)
{
    char *path = text_format("%s/%s", folder, question->sample);
    json_t *imported = client_call(client, "import_trace", json_pack("{s:s}", "path", path), error);
    json_t *arguments, *answer;
    struct text page = {0};

    free(path);
    if (!imported)
        return -1;
    arguments = json_pack("{s:O}", "profile", json_object_get(imported, "profile"));
    json_decref(imported);
    json_object_update_new(arguments, json_loads(question->arguments, 0, NULL));
    text_printf(&page, "\n== %s\n   %s ", question->words, question->tool);
    json_append(&page, arguments);
    text_printf(&page, "\n\n");
    if ((answer = client_call(client, question->tool, arguments, error))) {
        readable_append(&page, answer);
        fputs(text_string(&page), stdout);
    }
    text_free(&page);
    json_decref(answer);
    return answer ? 0 : -1;
}

int main(int argc, char **argv)
{
    struct client client = {0};
    struct error error = {0};
    const char *quote;
    int status;

    if (argc != 4) {
        fprintf(stderr, "Usage: stallscope-demo STALLSCOPE STORE SAMPLES\n");
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    status = client_start(&client, argv[1], argv[2], &error);
    for (size_t i = 0; status == 0 && i < COUNT_OF(questions); i++)
        status = question_ask(&client, argv[3], &questions[i], &error);
    client_stop(&client);
    quote = strchr(argv[1], ' ') ? "\"" : "";
    if (status == 0)
        printf("\n== To let Claude Code ask such questions about your own jobs:\n\n"
               "claude mcp add stallscope -- %s%s%s serve\n",
               quote, argv[1], quote);
    else
        fprintf(stderr, "demo: %s\n", error_message(&error));
    error_clear(&error);
    return status != 0;
}
