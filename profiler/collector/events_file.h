/*
 * A recording's resolved messages, saved so that `import` can build the profile again elsewhere.
 * The file is EVENTS_MAGIC, then for each message its source as 8 bytes, and the message itself.
 * WIRE_RUN comes first.
 */
#pragma once

#define EVENTS_MAGIC "stallscope events\n\0\0\0\0\0\0"
#define EVENTS_MAGIC_SIZE 24
