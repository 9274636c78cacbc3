#include "config/config.h"

typedef struct {
    Source source;
    const Config *config;
} ReserveSource;

static int collect(Source *source, const Host *host, const State *state, const Intent *intent,
                   Consumers *consumers, Error *error)
{
    const Config *config = ((ReserveSource *)source)->config;

    (void)host, (void)state, (void)error;
    /* A plan for one cluster alone is made as if the host had nothing else. */
    if (intent->alone)
        return 0;
    FOR_EACH(reserve, config->reserves, config->reserve_count) {
        /* A size of 0 switches off a reserve from an earlier file. */
        if (!reserve->size_bytes)
            continue;
        Consumer *consumer = ADD_TO(*consumers);
        *consumer = (Consumer){
            .identity.kind = CONSUMER_RESERVE,
            .is_managed = true,
            .is_configured = true,
            .size = { SIZING_EXACT, reserve->size_bytes,
                      .memory = { .huge_pages = HUGE_PAGES_TRY, .page_bytes = reserve->page_bytes } },
        };
        SET(consumer->identity.name, reserve->name);
    }
    return 0;
}

Source *reserve_source(const Config *config)
{
    ReserveSource *source = must(malloc(sizeof *source));

    *source = (ReserveSource){ { .collect = collect }, config };
    return &source->source;
}
