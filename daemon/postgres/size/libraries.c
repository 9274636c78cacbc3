#include "postgres/size/libraries.h"

#include "base/file.h"
#include "postgres/conf/value.h"

#define PRELOADS "shared_preload_libraries"

static Words preloaded_names(const Location *location, const Settings *settings)
{
    Values values = values_of(settings, location->version, NULL);
    Words names = { 0 };

    value_list(&values, PRELOADS, &names);
    return names;
}

/* As an item of PostgreSQL's lists: in double quotes, with its own doubled. */
static void write_item(FILE *list, const char *name)
{
    fputc('"', list);
    for (; *name; name++)
        fprintf(list, "%s%c", *name == '"' ? "\"" : "", *name);
    fputc('"', list);
}

void libraries_make_absolute(const Location *location, const Settings *settings, Settings *options)
{
    CLEANUP(words_free) Words names = preloaded_names(location, settings);
    AUTO_FREE char *text = NULL;
    size_t bytes;
    FILE *list = must(open_memstream(&text, &bytes));
    bool has_relative = false;

    FOR_EACH_IN(name, names) {
        bool is_relative = strchr(*name, '/') && **name != '/' && **name != '$';
        if (name != names.items)
            fputc(',', list);
        write_item(list, is_relative ? PATH("%s/%s", location->data_directory, *name) : *name);
        has_relative |= is_relative;
    }
    fclose(list);
    if (has_relative && location->data_directory[0])
        settings_add(options, PRELOADS, text, settings_find(settings, PRELOADS)->place);
}

static bool is_directory(const char *path)
{
    struct stat status;

    return stat(TREE(path), &status) == 0 && S_ISDIR(status.st_mode);
}

/* Only the server knows its $libdir. These are the places that it has in the usual builds. */
static Words likely_libdirs(const char *binary)
{
    Path bin = path_parent(tree_canonical(binary).text), prefix = path_parent(bin.text);
    Path alpine = path_format("../lib/%s", basename(bin.text));
    const char *folders[] = { "lib", "lib/postgresql", "lib/pgsql", "lib64", "lib64/pgsql", alpine.text };
    Words libdirs = { 0 };

    FOR_EACH(folder, folders, ARRAY_SIZE(folders))
        if (is_directory(PATH("%s/%s", prefix.text, *folder)))
            words_add_format(&libdirs, "%s/%s", prefix.text, *folder);
    return libdirs;
}

/* The server adds the suffix only where the name itself is no file. */
static void add_spellings(Words *paths, const char *path)
{
    words_add(paths, path);
    if (!file_exists(TREE(path)) || is_directory(path))
        words_add_format(paths, "%s.so", path);
}

static void add_expansions(Words *paths, const Words *libdirs, const char *path)
{
    const char *rest = text_after(path, "$libdir");

    if (!rest) {
        add_spellings(paths, path);
        return;
    }
    FOR_EACH_IN(libdir, *libdirs)
        add_spellings(paths, PATH("%s%s", *libdir, rest));
}

Words libraries_paths(const Location *location, const Settings *settings)
{
    CLEANUP(words_free) Words names = preloaded_names(location, settings);
    CLEANUP(words_free) Words libdirs = likely_libdirs(location->binary);
    const Setting *search_path = settings_find(settings, "dynamic_library_path");
    Words paths = { 0 };

    FOR_EACH_IN(name, names) {
        if (strchr(*name, '/')) {
            add_expansions(&paths, &libdirs, *name);
            continue;
        }
        AUTO_FREE char *directories = text_copy(search_path ? search_path->value : "$libdir");
        /* The server takes no relative directory here. */
        for (char *cursor = directories, *directory; (directory = strsep(&cursor, ":"));)
            if (directory[0] == '/' || directory[0] == '$')
                add_expansions(&paths, &libdirs, PATH("%s/%s", directory, *name));
    }
    return paths;
}
