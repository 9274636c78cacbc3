/* Work that may hang, or that must not be root's. A cluster's files may be on a dead mount, and its owner can
 * make them say anything. So they are read in children that run side by side, each as that owner and under a
 * deadline of its own. A child hands back one struct in shared memory, which is the owner's word.
 *
 * This folder also answers the two questions that come before such work: whose a path is, and whether a file
 * is safe for its user to run. */
#pragma once

#include "base/user.h"
#include "plan/reason.h"

typedef struct {
    Owner owner; /* with 0 it begins as root, and reads nothing that a user can write until child_become() */
    void (*run)(void *result, const void *argument);
    const void *argument;
    void *result; /* in and out. What comes out is the owner's word: sanitize it. */
    size_t result_bytes;
    uint64_t patience_usec;
    bool is_killed_if_late; /* even where it holds a lock */

    int error; /* -ETIME if it was late, -ECHILD if it died; `result` then has what it had written so far */
    Owner reported_owner; /* in and out. Only child_report_owner() changes it, so it is root's word. */
} Child;

typedef LIST_OF(Child) Children;

static inline void children_free(Children *children)
{
    free(children->items);
}

/* What all the children of one look inherit. */
typedef struct {
    int locks_fd;       /* for child_lock_place(), or -1 */
    int watch_fd;       /* for child_watch(), or -1 */
    bool is_early_boot; /* for child_must_postpone() */
} Inheritance;

#define NO_INHERITANCE ((Inheritance){ -1, -1, false })

/* The file for child_lock_place() in the runtime directory; -1 if that is not there, or not ours. */
int children_open_locks(const char *runtime_directory);

void children_run(Child *children, size_t count, Inheritance inheritance);

#define SANITIZE_TEXT(buffer) ((buffer)[sizeof(buffer) - 1] = '\0')

static inline void sanitize_bool(bool *flag)
{
    *(unsigned char *)flag = *(unsigned char *)flag != 0;
}

/* The rest is for a child. */

/* Whose a path is, found out without root looking into anyone's directory. That is the path's own owner or,
 * where that is root or it cannot be reached, the nearest other user above it; root if there is none. The
 * child must still be root. */
Owner ownership_walk(const char *path);

/* Sets the Child's `reported_owner`. It must come before child_become(). */
void child_report_owner(Owner owner);

/* Gives up root for good, and with it the means to report an owner. Ends the child if that fails. */
void child_become(Owner owner);

/* Call this before touching a place that may hang. Only one child of any hugekeep process is at a place at a
 * time. This waits for the one that is there, and ends the caller as late if that one is older than the
 * caller's patience. A late child that holds a lock is left to itself, so a dead mount collects one stuck
 * process, and costs the next look nothing. A new lock ends the last. */
void child_lock_place(const char *place, uid_t uid);

/* Whether to leave a path alone, since the boot is under way and it is not mounted yet or is remote. */
bool child_must_postpone(const char *path);

/* Has the daemon told of changes in that directory. Returns 0 or a negative errno. */
int child_watch(const char *directory, bool only_once);

/* Rule 10: whether no one but root and the effective user could have put that file there. Looks at the file,
 * every directory above it, and every link on the way. A path that is not there passes if no one else could
 * create it. Gives REASON_NONE or REASON_UNTRUSTED. */
Reason trust_check(const char *path);
