#include "postgres/settings.h"

#include <ctype.h>

#include "base/size.h"
#include "postgres/value.h"

void settings_add(Settings *settings, const char *name, const char *value, const char *place)
{
    Setting added = { text_copy(name), text_copy(value), text_copy(place) };

    /* "-D" is ours, not a parameter of PostgreSQL's. */
    if (!text_equal(name, "-D"))
        for (char *letter = added.name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
    *APPEND(settings->items, settings->count) = added;
}

void settings_add_directory(Settings *settings, const char *directory)
{
    if (!words_have(&settings->directories, directory))
        words_add(&settings->directories, directory);
}

void settings_add_all(Settings *settings, const Settings *later)
{
    for (size_t i = 0; i < later->count; i++)
        settings_add(settings, later->items[i].name, later->items[i].value, later->items[i].place);
    for (size_t i = 0; i < later->paths.count; i++)
        words_add(&settings->paths, later->paths.items[i]);
    for (size_t i = 0; i < later->directories.count; i++)
        settings_add_directory(settings, later->directories.items[i]);
}

const Setting *settings_find(const Settings *settings, const char *name)
{
    for (size_t i = settings->count; i-- > 0;)
        if (strcasecmp(settings->items[i].name, name) == 0)
            return &settings->items[i];
    return NULL;
}

void settings_free(Settings *settings)
{
    FOR_EACH(setting, settings->items, settings->count) {
        free(setting->name);
        free(setting->value);
        free(setting->place);
    }
    free(settings->items);
    words_free(&settings->paths);
    words_free(&settings->directories);
    *settings = (Settings){ 0 };
}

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
