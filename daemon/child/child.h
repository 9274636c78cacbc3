/* Children. */
#pragma once

#include "base/user.h"
#include "plan/reason.h"

/* Work that may hang or must not be root's, in children that run side by side, each under its own deadline.
 * Each becomes its `owner`; with an owner of 0 it stays root, and reads nothing that a user can write. */

typedef struct {
    Owner owner;
    void (*run)(void *result, const void *argument);
    const void *argument;
    void *result; /* in and out. What comes out is the owner's word: sanitize it. */
    size_t result_bytes;
    uint64_t patience_usec;
    bool is_killed_if_late; /* whatever it has claimed */

    int error; /* -ETIME if it was late, -ECHILD if it died; `result` then has what it had written so far */
} Child;

/* What children inherit; -1 for none. */
typedef struct {
    int claims_fd;
    int watch_fd;
} Inheritance;

/* The file for child_claim() in the runtime directory; -1 if that is not there, or not ours. */
int claims_open(const char *runtime_directory);

void children_run(Child *children, size_t count, Inheritance inheritance);

/* For a child, before it touches a place that may hang. Only one child of any hugekeep process is at a place
 * at a time: this waits for the one that is there, and ends the caller as late if that one has been there for
 * longer than the caller's patience. A late child that has a claim is left to itself, so a dead mount
 * collects one stuck process, and costs the next look nothing. A new claim ends the last. */
void child_claim(const char *place, uid_t uid);

/* For a child: has the daemon told of changes in that directory. Returns 0 or a negative errno. */
int child_watch(const char *directory, bool only_once);

#define SANITIZE_TEXT(buffer) ((buffer)[sizeof(buffer) - 1] = '\0')

static inline void sanitize_bool(bool *flag)
{
    *(unsigned char *)flag = *(unsigned char *)flag != 0;
}

/* Whose a path is, found out without root looking into anyone's directory. */

/* For a child that is still root. The owner of the path or, where that is root or it cannot be reached, the
 * nearest other user above it; root if there is none. */
Owner ownership_walk(const char *path);

/* Whether a file is this user's own code: no one but root and the user could have put it there (rule 10). */

/* For the effective user. Looks at the file, every directory above it, and every link on the way. A path that
 * is not there passes if no one else could create it. Gives REASON_NONE or REASON_UNTRUSTED. */
Reason trust_check(const char *path);
