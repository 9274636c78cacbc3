/* systemd's search path: which units there are, whether they are enabled, and which files make up each. */
#include <dirent.h>

#include "child/child.h"
#include "init/init.h"

#define LINKS_MAX 8
#define EVERY_SERVICE "service" /* the name whose drop-ins apply to all */

/* An earlier one hides a later one. */
static const char *const SEARCH_PATH[] = {
    "/etc/systemd/system.control",   "/run/systemd/system.control",  "/run/systemd/transient",
    "/run/systemd/generator.early",  ADMINISTRATORS_UNITS,           "/etc/systemd/system.attached",
    "/run/systemd/system",           "/run/systemd/system.attached", "/run/systemd/generator",
    "/usr/local/lib/systemd/system", "/usr/lib/systemd/system",      "/lib/systemd/system",
    "/run/systemd/generator.late",
};

/* A unit's file, or the directory of its drop-ins. */
typedef struct {
    char *name; /* the unit's */
    const char *directory;
    bool may_be_link;
    Words drop_ins;
} Entry;

typedef LIST_OF(Entry) Entries;

/* All in the order of the search path. */
typedef struct {
    Entries units, drop_in_directories;
    Words enabled;
} Index;

static void entries_free(Entries *entries)
{
    FOR_EACH_IN(entry, *entries) {
        free(entry->name);
        words_free(&entry->drop_ins);
    }
    free(entries->items);
}

static void index_free(Index *index)
{
    entries_free(&index->units);
    entries_free(&index->drop_in_directories);
    words_free(&index->enabled);
}

/* "" if it is no link. */
static Path link_target(const char *path)
{
    Path target = { "" };

    if (readlink(TREE_LINK(path), target.text, sizeof target.text - 1) < 0 || target.text[0] == '/')
        return target;
    return path_format("%s/%s", path_parent(path).text, target.text);
}

/* systemd writes below /run all day, so only /etc is watched. */
static DIR *open_directory(const char *directory)
{
    if (path_is_below(directory, ADMINISTRATORS_UNITS))
        child_watch(directory, false);
    return opendir(TREE(directory));
}

static void add_names(Words *names, const char *directory, const char *suffix)
{
    DIR *listing = open_directory(directory);

    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && entry->d_type != DT_DIR && text_ends_with(entry->d_name, suffix))
            words_add(names, entry->d_name);
    closedir(listing);
}

static void add_entry(Index *index, const char *directory, const struct dirent *entry)
{
    const char *name = entry->d_name;

    if (text_ends_with(name, SERVICE_SUFFIX) && entry->d_type != DT_DIR) {
        *ADD_TO(index->units) = (Entry){ text_copy(name), directory, .may_be_link = entry->d_type != DT_REG };
    } else if (text_ends_with(name, SERVICE_SUFFIX ".d") || text_equal(name, EVERY_SERVICE ".d")) {
        Entry *added = ADD_TO(index->drop_in_directories);
        *added = (Entry){ must(strndup(name, strlen(name) - strlen(".d"))), .directory = directory };
        add_names(&added->drop_ins, PATH("%s/%s", directory, name), ".conf");
    } else if (text_ends_with(name, ".wants") || text_ends_with(name, ".requires") ||
               text_ends_with(name, ".upholds")) {
        add_names(&index->enabled, PATH("%s/%s", directory, name), SERVICE_SUFFIX);
    }
}

static Index read_index(void)
{
    Index index = { 0 };
    struct stat status = { 0 }, last = { 0 };

    FOR_EACH(directory, SEARCH_PATH, ARRAY_SIZE(SEARCH_PATH)) {
        DIR *listing = open_directory(*directory);
        if (!listing)
            continue;
        /* /lib is mostly /usr/lib. */
        bool is_repeated = fstat(dirfd(listing), &status) == 0 && status.st_ino == last.st_ino &&
                           status.st_dev == last.st_dev;
        last = status;
        if (!is_repeated)
            for (struct dirent *entry; (entry = readdir(listing));)
                add_entry(&index, *directory, entry);
        closedir(listing);
    }
    return index;
}

static Path entry_path(const Entry *entry)
{
    return path_format("%s/%s", entry->directory, entry->name);
}

static bool is_mask(const Entry *entry)
{
    struct stat status;

    if (entry->may_be_link)
        return text_equal(link_target(entry_path(entry).text).text, "/dev/null");
    /* An empty file masks too. One that hides no other has nothing to tell either way. */
    return !text_after(entry->directory, "/usr/") && stat(TREE(entry_path(entry).text), &status) == 0 &&
           status.st_size == 0;
}

static const Entry *find_entry(const Index *index, const char *name, bool *is_masked)
{
    FOR_EACH_IN(entry, index->units) {
        if (!text_equal(entry->name, name))
            continue;
        if (!is_mask(entry))
            return entry;
        *is_masked = true;
    }
    return NULL;
}

/* A link that leaves the search path only says where the unit's file is. */
static bool is_alias(const Entry *entry, UnitName *ret_target)
{
    if (!entry->may_be_link)
        return false;

    Path target = link_target(entry_path(entry).text);
    const char *name = basename(target.text);
    if (text_equal(name, entry->name) || !unit_name_parse(name, ret_target))
        return false;
    Path directory = tree_canonical(path_parent(target.text).text);
    FOR_EACH(searched, SEARCH_PATH, ARRAY_SIZE(SEARCH_PATH))
        if (text_equal(directory.text, *searched))
            return true;
    return false;
}

static Path spell(const UnitName *name, bool with_instance)
{
    return path_format("%s%s%s" SERVICE_SUFFIX, name->prefix, name->has_at ? "@" : "",
                       with_instance ? name->instance : "");
}

/* Follows aliases, and leaves the unit's real name in `name`. NULL if it has no file. */
static const Entry *resolve(const Index *index, UnitName *name, bool *is_masked)
{
    for (int links = 0; links < LINKS_MAX; links++) {
        const Entry *entry = find_entry(index, spell(name, true).text, is_masked);
        UnitName target;

        if (!entry && name->has_at)
            entry = find_entry(index, spell(name, false).text, is_masked);
        if (!entry || !is_alias(entry, &target))
            return entry;
        if (target.has_at && !target.instance[0])
            SET(target.instance, name->instance);
        /* An instance may be a link to its own template. */
        if (text_equal(spell(&target, true).text, spell(name, true).text))
            return find_entry(index, spell(name, false).text, is_masked);
        *name = target;
    }
    return NULL;
}

static void add_unit(UnitList *list, const Index *index, const char *known_as)
{
    UnitFiles *unit = NULL;
    UnitName name;
    bool is_masked = false;

    if (!unit_name_parse(known_as, &name) || (name.has_at && !name.instance[0]))
        return;
    const Entry *entry = resolve(index, &name, &is_masked);
    if (!entry)
        return;

    Path real = spell(&name, true);
    FOR_EACH_IN(listed, *list)
        if (text_equal(listed->name, real.text))
            unit = listed;
    if (!unit) {
        unit = ADD_TO(*list);
        unit->name = text_copy(real.text);
        words_add(&unit->files, entry_path(entry).text);
    }
    if (text_equal(known_as, real.text))
        unit->is_masked = is_masked;
    else if (!words_have(&unit->aliases, known_as))
        words_add(&unit->aliases, known_as);
    unit->is_enabled |= !is_masked && words_have(&index->enabled, known_as);
}

/* Makes "a-b-" of "a-b-c", and "a-" of that. */
static bool shorten_prefix(UnitName *name)
{
    char *dash = memrchr(name->prefix, '-', strlen(name->prefix) - 1);

    if (!dash || dash == name->prefix)
        return false;
    dash[1] = '\0';
    return true;
}

/* The names whose drop-ins apply to a unit, from the most specific on. */
static void add_drop_in_names(Words *names, UnitName name)
{
    do {
        words_add(names, spell(&name, true).text);
        if (!name.has_at)
            continue;
        words_add(names, spell(&name, false).text);
        UnitName plain = name;
        plain.has_at = false;
        while (shorten_prefix(&plain))
            words_add(names, spell(&plain, false).text);
    } while (shorten_prefix(&name));
}

static bool has_file_named(const Words *paths, const char *name)
{
    FOR_EACH_IN(path, *paths)
        if (text_equal(basename(*path), name))
            return true;
    return false;
}

static void add_drop_ins_of(Words *files, const Index *index, const char *directory, const char *name)
{
    FOR_EACH_IN(entry, index->drop_in_directories) {
        if (!text_equal(entry->directory, directory) || !text_equal(entry->name, name))
            continue;
        FOR_EACH_IN(drop_in, entry->drop_ins)
            if (!has_file_named(files, *drop_in))
                words_add_format(files, "%s/%s.d/%s", directory, name, *drop_in);
    }
}

/* Of drop-ins with one name, the first that is found hides the others. */
static void find_drop_ins(Words *files, const Index *index, const char *unit)
{
    CLEANUP(words_free) Words names = { 0 };
    UnitName name;

    if (unit_name_parse(unit, &name))
        add_drop_in_names(&names, name);
    else
        words_add(&names, unit);
    FOR_EACH(directory, SEARCH_PATH, ARRAY_SIZE(SEARCH_PATH))
        FOR_EACH_IN(each, names)
            add_drop_ins_of(files, index, *directory, *each);
}

static int compare_file_names(const void *a, const void *b)
{
    return strcmp(basename(*(char *const *)a), basename(*(char *const *)b));
}

static int compare_units(const void *a, const void *b)
{
    return strcmp(((const UnitFiles *)a)->name, ((const UnitFiles *)b)->name);
}

UnitList unit_path_list(const Words *wanted)
{
    CLEANUP(index_free) Index index = read_index();
    UnitList list = { 0 };

    FOR_EACH_IN(entry, index.units)
        add_unit(&list, &index, entry->name);
    /* Only an instance can be without a file of its name. */
    FOR_EACH_IN(entry, index.drop_in_directories)
        if (strchr(entry->name, '@'))
            add_unit(&list, &index, entry->name);
    FOR_EACH_IN(name, index.enabled)
        if (strchr(*name, '@'))
            add_unit(&list, &index, *name);
    FOR_EACH_IN(name, *wanted)
        add_unit(&list, &index, *name);

    FOR_EACH_IN(unit, list) {
        find_drop_ins(&unit->files, &index, unit->name);
        FOR_EACH_IN(alias, unit->aliases)
            find_drop_ins(&unit->files, &index, *alias);
        find_drop_ins(&unit->files, &index, EVERY_SERVICE);
        qsort(unit->files.items + 1, unit->files.count - 1, sizeof(char *), compare_file_names);
    }
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, compare_units);
    return list;
}

bool unit_path_is_enabled(const char *name)
{
    CLEANUP(index_free) Index index = read_index();
    bool is_masked = false;

    return find_entry(&index, name, &is_masked) && !is_masked && words_have(&index.enabled, name);
}

void unit_list_free(UnitList *list)
{
    FOR_EACH_IN(unit, *list) {
        free(unit->name);
        words_free(&unit->aliases);
        words_free(&unit->files);
    }
    free(list->items);
    *list = (UnitList){ 0 };
}

bool systemd_is_running(void)
{
    return file_exists(TREE("/run/systemd/system"));
}

bool unit_path_has_our_drop_in(const char *name)
{
    FOR_EACH(directory, SEARCH_PATH, ARRAY_SIZE(SEARCH_PATH))
        if (file_exists(TREE(PATH("%s/%s.d/hugekeep.conf", *directory, name))))
            return true;
    return false;
}
