/* The names of a server's program, in PostgreSQL and in its forks. */
#pragma once

#include "base/text.h"

static const char *const SERVER_NAMES[] = { "postgres", "postmaster", "edb-postgres", "edb-postmaster" };

/* Whether the text is one of them, followed by `rest` and then by anything. With "" nothing may follow. */
static inline bool server_name_is(const char *text, const char *rest)
{
    /* Nix moves the server to .postgres-wrapped, and puts a launcher in its place. The name of its process
     * has only the first 15 bytes of that, and a second launcher adds an underscore. */
    if (text_after(text, ".postgres-wrapp"))
        return true;
    FOR_EACH(name, SERVER_NAMES, ARRAY_SIZE(SERVER_NAMES)) {
        const char *after = text_after(text, *name);
        if (after && (rest[0] ? text_after(after, rest) != NULL : !after[0]))
            return true;
    }
    return false;
}
