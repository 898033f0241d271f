/*
 * A bounded log of recent results, so that an answer can be checked against what was really
 * returned. It is best effort: a tool never fails or waits because of it.
 */
#pragma once

#include <jansson.h>

/* Logs the result and, if that worked, sets its `evidence_id`. Equal results get equal ids. */
void evidence_record(const char *store_folder, const char *tool, json_t *result);
/* {tool, result} for the id, or NULL if the log does not hold it. */
json_t *evidence_find(const char *store_folder, const char *id);
