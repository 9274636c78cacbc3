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
