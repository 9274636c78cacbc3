#include "postgres/find/gone.h"

#include "base/clock.h"
#include "kernel/mounts.h"

#define PATIENCE_USEC MSEC(500) /* a start may be waiting for this look */

static void look_as_owner(void *result, const void *argument)
{
    const Identity *identity = argument;
    struct stat status;

    child_claim(identity->data_directory, identity->owner.uid);
    *(bool *)result = lstat(TREE(identity->data_directory), &status) < 0 && errno == ENOENT;
}

static bool may_be_gone(const Survey *survey, const Identity *identity)
{
    const Cluster *found = survey_find_directory(survey, identity->data_directory, identity->owner.uid);

    if (found && (found->location.exists || found->location.problem < 0 || found->location.postponed))
        return false;
    return identity->mount && identity->mount == mounts_identity_of(identity->data_directory);
}

Words gone_find(const Survey *survey)
{
    size_t total = survey->state->records.count, count = 0;
    AUTO_FREE Child *children = must(calloc(total + 1, sizeof *children));
    AUTO_FREE bool *are_absent = must(calloc(total + 1, sizeof *are_absent));
    Words gone = { 0 };

    FOR_EACH_IN(record, survey->state->records) {
        if (!may_be_gone(survey, &record->identity))
            continue;
        children[count] = (Child){ .owner = record->identity.owner,
                                   .run = look_as_owner,
                                   .argument = &record->identity,
                                   .result = &are_absent[count],
                                   .result_bytes = sizeof(bool),
                                   .patience_usec = PATIENCE_USEC };
        count++;
    }
    children_run(children, count, survey->inheritance);
    for (size_t i = 0; i < count; i++) {
        sanitize_bool(&are_absent[i]);
        if (children[i].error == 0 && are_absent[i])
            words_add(&gone, ((const Identity *)children[i].argument)->data_directory);
    }
    return gone;
}
