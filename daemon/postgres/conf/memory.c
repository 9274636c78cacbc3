#include "postgres/conf/memory.h"

#include "postgres/conf/value.h"

int settings_memory(const Settings *settings, unsigned version, MemorySettings *ret, Error *error)
{
    static const Choice modes[] = {
        { "on", HUGE_PAGES_ON },     { "off", HUGE_PAGES_OFF },
        { "try", HUGE_PAGES_TRY },   { "true", HUGE_PAGES_ON },
        { "false", HUGE_PAGES_OFF }, { "yes", HUGE_PAGES_ON },
        { "no", HUGE_PAGES_OFF },    { "1", HUGE_PAGES_ON },
        { "0", HUGE_PAGES_OFF },     { 0 },
    };
    static const Choice types[] = { { "mmap", false }, { "sysv", true }, { 0 } };
    Values values = values_of(settings, version, error);
    MemorySettings memory;

    value_needs_version(&values, "shared_memory_type", 12);
    value_needs_version(&values, "huge_page_size", 14);
    memory.shared_buffers_bytes = value_shared_buffers(&values) * BLOCK_BYTES;
    memory.huge_pages = value_choice(&values, "huge_pages", HUGE_PAGES_TRY, modes, "on, off or try");
    memory.page_bytes = KiB(value_size(&values, "huge_page_size", KiB(1), 0, 0, INT32_MAX));
    memory.sysv = value_choice(&values, "shared_memory_type", false, types, "mmap or sysv");
    if (values.result == 0)
        *ret = memory;
    return values.result;
}
