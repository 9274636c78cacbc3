#include "postgres/extensions.h"

#include "base/size.h"

#define UNKNOWN_BYTES MiB(64)

static uint64_t pg_stat_statements(Values *values, const Counts *counts)
{
    unsigned version = values->version;
    uint64_t entry = version >= 18   ? 432
                     : version >= 17 ? 408
                     : version >= 15 ? 360
                     : version >= 13 ? 280
                                     : 200;

    (void)counts;
    return hash_table_bytes(value_count(values, "pg_stat_statements.max", 5000, 100, INT32_MAX), entry);
}

void extensions_estimate(Values *values, const Counts *counts, Estimate *estimate)
{
    CLEANUP(words_free) Words libraries = { 0 };

    value_list(values, "shared_preload_libraries", &libraries);
    FOR_EACH(library, libraries.items, libraries.count) {
        if (text_equal(*library, "pg_stat_statements")) {
            estimate->extension_bytes += pg_stat_statements(values, counts);
            continue;
        }
        estimate->extension_bytes += UNKNOWN_BYTES;
        PRINT(estimate->warning, "allowed %s for each unknown extension, such as %s", SIZE(UNKNOWN_BYTES),
              *library);
    }
}
