#include <ctype.h>

#include "postgres/conf/settings.h"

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
