#include "tool/check/presets.h"

#include <fnmatch.h>

#include "kernel/kernel.h"

#define TUNED_PROFILES_MAX 64

typedef struct {
    Presets *presets;
    PresetSource source;
    const char *file;
    unsigned line;
    size_t first; /* earlier presets are not this reader's to override */
} Reader;

static void forget(Presets *presets, Preset *preset)
{
    presets->count--;
    memmove(preset, preset + 1, (size_t)(presets->items + presets->count - preset) * sizeof *preset);
}

/* Tells the preset which knob or pool the kernel's file `target` sets; false if it is none of them. `target`
 * may be a pattern. */
static bool classify(const char *target, Preset *preset)
{
    const char *size = strstr(target, "/hugepages/hugepages-");

    for (preset->knob = 0; preset->knob < KNOB_COUNT; preset->knob++)
        if (fnmatch(target, kernel_knob_path(preset->knob), FNM_PATHNAME) == 0)
            return SET(preset->target, kernel_knob_path(preset->knob));
    if (fnmatch(target, NR_HUGEPAGES_PATH, FNM_PATHNAME) == 0 ||
        text_equal(target, NR_HUGEPAGES_PATH "_mempolicy"))
        return SET(preset->target, NR_HUGEPAGES_PATH);
    if (!size || !(text_ends_with(size, "/nr_hugepages") || text_ends_with(size, "/nr_hugepages_mempolicy")))
        return false;
    preset->page_bytes = KiB(strtoull(strchr(size, '-') + 1, NULL, 10));
    return SET(preset->target, target);
}

/* Records that this source writes `value` to `target`, in place of its earlier value for that. NULL if
 * hugekeep does not write that file, or if the earlier value wins. */
static Preset *add(Reader *reader, const char *key, const char *target, const char *value)
{
    Presets *presets = reader->presets;
    Preset preset = { .source = reader->source, .line = reader->line };

    if (!classify(target, &preset))
        return NULL;
    SET(preset.key, key);
    SET(preset.value, value);
    SET(preset.file, reader->file);
    for (size_t i = presets->count; i-- > reader->first;) {
        if (!text_equal(presets->items[i].target, preset.target))
            continue;
        /* systemd-tmpfiles alone lets the first one win. */
        if (reader->source == PRESET_TMPFILES)
            return NULL;
        forget(presets, &presets->items[i]);
    }
    Preset *added = ADD_TO(*presets);
    *added = preset;
    return added;
}

static Preset *add_sysctl(Reader *reader, const char *key, const char *value)
{
    Path target = path_format("/proc/sys/%s", key + strspn(key, "-/"));

    for (char *dot; (dot = strchr(target.text, '.'));)
        *dot = '/';
    return add(reader, key, target.text, value);
}

/* The next line that is neither blank nor a comment, trimmed. */
static char *next_line(char **cursor, unsigned *number)
{
    for (char *line; (line = strsep(cursor, "\n"));) {
        ++*number;
        line = text_trim(line);
        if (!strchr("#;", line[0]))
            return line;
    }
    return NULL;
}

/* Leaves the key in `line`, and returns the value without a comment or quotes; NULL if there is none. */
static char *cut_value(char *line)
{
    char *value = strchr(line, '=');
    if (!value)
        return NULL;

    *value++ = '\0';
    text_trim(line);
    value = text_trim(strsep(&value, "#"));
    value += strspn(value, "\"'");
    return strsep(&value, "\"'");
}

static void take_line(Reader *reader, char *line)
{
    if (reader->source == PRESET_TMPFILES) {
        /* Type, path, mode, user, group, age, argument. */
        CLEANUP(words_free) Words fields = { 0 };
        if (line[0] == 'w' && words_split(&fields, line) == 0 && fields.count > 6)
            add(reader, fields.items[1], fields.items[1], fields.items[6]);
        return;
    }
    const char *value = cut_value(line);
    if (value && reader->source == PRESET_SYSCTL)
        add_sysctl(reader, line, value);
    else if (value && !strpbrk(line, " \t"))
        add(reader, line, PATH("/sys/%s", line + strspn(line, "/")), value);
}

static void read_lines(Reader *reader, const char *file)
{
    AUTO_FREE char *text = NULL;

    if (file_read(TREE(file), &text, NULL) < 0)
        return;
    reader->file = file;
    reader->line = 0;
    for (char *cursor = text, *line; (line = next_line(&cursor, &reader->line));)
        take_line(reader, line);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(strrchr(*(char *const *)a, '/'), strrchr(*(char *const *)b, '/'));
}

/* In the order of their names; a file hides those of the same name further down the list. */
static void find_drop_ins(const char *folder, Words *ret)
{
    static const char *const prefixes[] = { "/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib" };
    CLEANUP(words_free) Words all = { 0 };
    CLEANUP(words_free) Words names = { 0 };

    FOR_EACH(prefix, prefixes, ARRAY_SIZE(prefixes))
        tree_glob(&all, PATH("%s/%s/*.conf", *prefix, folder));
    FOR_EACH_IN(file, all) {
        if (!words_have(&names, strrchr(*file, '/')))
            words_add(ret, *file);
        words_add(&names, strrchr(*file, '/'));
    }
    if (ret->count)
        qsort(ret->items, ret->count, sizeof *ret->items, compare_names);
}

static void read_sysctl(Presets *presets)
{
    Reader reader = { presets, PRESET_SYSCTL, .first = presets->count };
    CLEANUP(words_free) Words files = { 0 };
    const char *main_file = "/etc/sysctl.conf";

    find_drop_ins("sysctl.d", &files);
    FOR_EACH_IN(file, files)
        read_lines(&reader, text_equal(tree_canonical(*file).text, main_file) ? main_file : *file);

    /* systemd reads sysctl.conf only through a link in sysctl.d, and `sysctl --system` reads it last. Each
     * order has its own winner. */
    for (size_t i = presets->count; i-- > reader.first;)
        if (text_equal(presets->items[i].file, main_file))
            forget(presets, &presets->items[i]);
    reader.first = presets->count;
    read_lines(&reader, main_file);
}

static void read_tmpfiles(Presets *presets)
{
    Reader reader = { presets, PRESET_TMPFILES, .first = presets->count };
    CLEANUP(words_free) Words files = { 0 };

    find_drop_ins("tmpfiles.d", &files);
    FOR_EACH_IN(file, files)
        read_lines(&reader, *file);
}

static void read_sysfs(Presets *presets)
{
    Reader reader = { presets, PRESET_SYSFS, .first = presets->count };
    CLEANUP(words_free) Words files = { 0 };

    words_add(&files, "/etc/sysfs.conf");
    tree_glob(&files, "/etc/sysfs.d/*.conf");
    FOR_EACH_IN(file, files)
        read_lines(&reader, *file);
}

/* "512", or one count for each node: "0:256,1:256". */
static uint64_t sum_of_nodes(char *counts)
{
    uint64_t sum = 0;

    for (char *item; (item = strsep(&counts, ","));)
        sum = size_add(sum, strtoull(strchr(item, ':') ? strchr(item, ':') + 1 : item, NULL, 10));
    return sum;
}

/* Takes a kernel command line, which it overwrites. */
static void take_arguments(Reader *reader, char *text)
{
    uint64_t page_bytes = 0;

    for (char *cursor = text, *key; (key = strsep(&cursor, " \t\n")) && !text_equal(key, "--");) {
        char *value = cut_value(key);
        if (!value)
            continue;
        for (char *dash; (dash = strchr(key, '-'));)
            *dash = '_';

        if (text_equal(key, "hugepagesz") || text_equal(key, "default_hugepagesz")) {
            if (size_parse(value, &page_bytes) < 0)
                page_bytes = strtoull(value, NULL, 0);
        } else if (text_equal(key, "hugepages")) {
            add(reader, key, page_bytes ? kernel_pool_path(page_bytes, ALL_NODES).text : NR_HUGEPAGES_PATH,
                MESSAGE("%" PRIu64, sum_of_nodes(value)));
        } else if (text_equal(key, "transparent_hugepage")) {
            add(reader, key, THP_PATH, value);
        } else if (text_equal(key, "transparent_hugepage_shmem")) {
            add(reader, key, THP_SHMEM_PATH, value);
        } else if (text_after(key, "sysctl.") || text_after(key, "sysctl/")) {
            Preset *preset = add_sysctl(reader, key + strlen("sysctl."), value);
            if (preset)
                SET(preset->key, key);
        }
    }
}

static void read_command_line(Presets *presets)
{
    Reader reader = { presets, PRESET_COMMAND_LINE, "/proc/cmdline", 1, presets->count };
    AUTO_FREE char *text = NULL;

    if (file_read(TREE(reader.file), &text, NULL) == 0)
        take_arguments(&reader, text);
}

typedef struct {
    const char *section, *key, *value;
    unsigned line;
} TunedOption;

typedef LIST_OF(TunedOption) TunedProfile;

static const char *tuned_value(const TunedProfile *profile, const char *section, const char *key,
                               const char *otherwise)
{
    FOR_EACH_IN(option, *profile)
        if (text_equal(option->section, section) && text_equal(option->key, key))
            otherwise = option->value;
    return otherwise;
}

static bool is_yes(const char *value)
{
    return text_equal(value, "true") || text_equal(value, "True") || text_equal(value, "1");
}

/* An argument that the kernel was booted with, and that this line of a [bootloader] section adds, is to be
 * taken out here. The line's variables are not expanded, so with one in it any value counts. */
static void attribute_arguments(const Reader *reader, const TunedOption *option)
{
    AUTO_FREE char *text = text_copy(option->value + (option->value[0] == '+'));
    CLEANUP(presets_free) Presets added = { 0 };

    take_arguments(&(Reader){ &added, PRESET_COMMAND_LINE, .file = reader->file }, text);
    FOR_EACH_IN(booted, *reader->presets)
        FOR_EACH_IN(argument, added) {
            bool is_same =
                text_equal(booted->target, argument->target) && text_equal(booted->value, argument->value);
            bool may_be_same = text_equal(booted->key, argument->key) && strstr(option->value, "${");
            if (booted->source != PRESET_COMMAND_LINE || !(is_same || may_be_same))
                continue;
            SET(booted->section, option->section);
            SET(booted->file, reader->file);
            booted->line = option->line;
        }
}

static void take_tuned_profile(Reader *reader, const TunedProfile *profile)
{
    for (size_t i = reader->presets->count; i-- > reader->first;) {
        Preset *included = &reader->presets->items[i];
        if (is_yes(tuned_value(profile, included->section, "replace", "")) ||
            !is_yes(tuned_value(profile, included->section, "enabled", "true")) ||
            strstr(tuned_value(profile, included->section, "drop", ""), included->key))
            forget(reader->presets, included);
    }
    FOR_EACH_IN(option, *profile) {
        const char *section = option->section, *type = tuned_value(profile, section, "type", section);
        Preset *preset = NULL;

        /* The stock profiles have sections for one make of processor. */
        if (!is_yes(tuned_value(profile, section, "enabled", "true")) ||
            tuned_value(profile, section, "cpuinfo_regex",
                        tuned_value(profile, section, "uname_regex", NULL)))
            continue;
        reader->line = option->line;
        if (text_equal(type, "sysctl"))
            preset = add_sysctl(reader, option->key, option->value);
        else if (text_equal(type, "sysfs"))
            preset = add(reader, option->key, option->key, option->value);
        else if (text_equal(type, "vm") && (text_equal(option->key, "transparent_hugepages") ||
                                            text_equal(option->key, "transparent_hugepage")))
            preset = add(reader, option->key, THP_PATH, option->value);
        else if (text_equal(type, "bootloader") && text_after(option->key, "cmdline") &&
                 option->value[0] != '-')
            attribute_arguments(reader, option);
        if (preset)
            SET(preset->section, section);
    }
}

/* A file counts once, which lets a profile in /etc include the stock one of its own name. */
static const char *find_tuned_profile(const char *name, Words *seen)
{
    static const char *const folders[] = { "/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles",
                                           "/usr/lib/tuned" };

    FOR_EACH(folder, folders, ARRAY_SIZE(folders)) {
        Path file = path_format("%s/%s/tuned.conf", *folder, name + (name[0] == '-'));
        if (seen->count < TUNED_PROFILES_MAX && !words_have(seen, file.text) &&
            file_exists(TREE(file.text))) {
            words_add(seen, file.text);
            return seen->items[seen->count - 1];
        }
    }
    return NULL;
}

static void read_tuned_profiles(Reader *reader, const char *names, Words *seen)
{
    AUTO_FREE char *list = text_copy(names);

    for (char *rest = list, *name; (name = strsep(&rest, ",; \t"));) {
        const char *file = name[0] ? find_tuned_profile(name, seen) : NULL, *section = "";
        AUTO_FREE char *text = NULL;
        TunedProfile profile = { 0 };
        unsigned number = 0;

        if (!file || file_read(TREE(file), &text, NULL) < 0)
            continue;
        for (char *cursor = text, *line, *value; (line = next_line(&cursor, &number));) {
            if (line[0] == '[')
                section = strsep(&line, "]") + 1;
            else if ((value = cut_value(line)))
                *ADD_TO(profile) = (TunedOption){ section, line, value, number };
        }
        read_tuned_profiles(reader, tuned_value(&profile, "main", "include", ""), seen);
        reader->file = file;
        take_tuned_profile(reader, &profile);
        free(profile.items);
    }
}

static void read_tuned(Presets *presets)
{
    static const char *const lists[] = { "/etc/tuned/active_profile", "/etc/tuned/post_loaded_profile" };
    Reader reader = { presets, PRESET_TUNED, .first = presets->count };
    CLEANUP(words_free) Words seen = { 0 };
    char names[PATH_BYTES];

    FOR_EACH(list, lists, ARRAY_SIZE(lists))
        if (file_read_line(TREE(*list), names, sizeof names) == 0)
            read_tuned_profiles(&reader, names, &seen);
}

void presets_find(Presets *ret)
{
    *ret = (Presets){ 0 };
    read_command_line(ret);
    read_sysctl(ret);
    read_tuned(ret);
    read_tmpfiles(ret);
    read_sysfs(ret);
}

void presets_free(Presets *presets)
{
    free(presets->items);
}
