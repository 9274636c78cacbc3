#include "plan/consumer.h"

bool consumers_have_live_server(const Consumers *consumers, pid_t pid)
{
    FOR_EACH_IN(live, consumers->live_servers)
        if (*live == pid)
            return true;
    return false;
}

void consumers_free(Consumers *consumers)
{
    free(consumers->items);
    free(consumers->matches);
    free(consumers->containers.items);
    free(consumers->units.items);
    free(consumers->live_servers.items);
    free(consumers->problems.items);
    words_free(&consumers->gone);
    words_free(&consumers->warnings);
    *consumers = (Consumers){ 0 };
}

Reason explain_doubt(const Size *size)
{
    if (size->problem.id == REASON_NONE)
        return (Reason){ 0 };
    return reason_make(size->problem.id, size->problem.remedy, "%s: %s",
                       size->sizing == SIZING_LAST ? "its size is the last one known"
                                                   : "its size is an estimate",
                       size->problem.cause);
}

Message restart_phrase(const char *name, const char *command)
{
    return command[0] ? message_format("restart it with `%s`", command) : message_format("restart %s", name);
}
