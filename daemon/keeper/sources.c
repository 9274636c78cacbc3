#include "keeper/sources.h"

#include "config/reserve.h"
#include "postgres/postgres.h"

Source **sources_make(const Config *config, const SourceOptions *options)
{
    Source *const all[] = { postgres_source(config, options), reserve_source(config), NULL };
    return memcpy(must(malloc(sizeof all)), all, sizeof all);
}

void sources_free(Source ***sources)
{
    for (Source **source = *sources; *source; source++) {
        if ((*source)->finish)
            (*source)->finish(*source);
        free(*source);
    }
    free(*sources);
}
