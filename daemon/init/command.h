/* The server that a command starts: postgres itself or through pg_ctl, also behind env, numactl or sh -c. */
#pragma once

#include "base/text.h"

/* Starts zeroed. */
typedef struct {
    char binary[PATH_BYTES]; /* as it is written; with `is_beside_binary`, that of pg_ctl */
    bool is_beside_binary;
    Words arguments; /* the server's own, without argv[0] */
    bool is_under_library;
} ServerCommand;

/* False if it starts none. Variables that the command sets on the way go to `environment`. */
bool command_find_server(const Words *words, Words *environment, ServerCommand *ret);
void server_command_free(ServerCommand *command);

/* Whether it may start one, whatever its variables turn out to hold. */
bool command_may_start_server(const Words *words);

/* Whether a server's program is named anywhere in the text. */
bool text_mentions_server(const char *text);

/* `hugekeep ask --reserve`, or ask-for-unit. */
bool command_asks(const Words *words);
