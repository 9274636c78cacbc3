#include "postgres/find/scan.h"

#include <dirent.h>
#include <fnmatch.h>

#include "child/ownership.h"
#include "kernel/mounts.h"
#include "postgres/find/layouts.h"

#define ENTRIES_MAX 1024

/* Every layout's pattern is below one of these. Each has a child of its own, since each can hang by itself.
 */
static const char *const TOPS[] = { DEBIAN_CONF_ROOT,      "/var/lib/pgsql", "/var/lib/postgres",
                                    "/var/lib/postgresql", "/var/lib/pgpro", "/var/lib/edb" };

typedef struct {
    uid_t reader;
    size_t count; /* may be more than there is room for */
    struct {
        char path[252];
        int error; /* why it could not be read; 0 for a directory that may hold a cluster */
    } entries[ENTRIES_MAX];
} Listing;

typedef struct {
    const ScanQuery *query;
    const char *top;
} Part;

static void add_entry(Listing *listing, const char *path, int error)
{
    if (listing->count < ENTRIES_MAX)
        listing->entries[listing->count].error =
            SET(listing->entries[listing->count].path, path) ? error : -ENAMETOOLONG;
    listing->count++;
}

/* Whether a layout's pattern matches the path (0), or something below it (1); else -1. */
static int match_layouts(const char *path)
{
    const char *pattern;
    int best = -1;

    for (size_t i = 0; (pattern = layout_pattern(i)); i++) {
        if (fnmatch(pattern, path, FNM_PATHNAME) == 0)
            return 0;
        for (Path above = path_parent(pattern); above.text[1]; above = path_parent(above.text))
            if (fnmatch(above.text, path, FNM_PATHNAME) == 0)
                best = 1;
    }
    return best;
}

static void list_directory(const Part *part, const char *directory, Listing *listing)
{
    bool is_debian = text_equal(part->top, DEBIAN_CONF_ROOT);
    struct dirent **entries = NULL;

    if (part->query->skips_late_paths && !path_is_at_hand(directory))
        return;
    if (is_debian)
        child_watch(directory, false);
    int count = scandir(TREE(directory), &entries, NULL, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        add_entry(listing, directory, -errno);

    FOR_EACH(entry, entries, MAX(count, 0)) {
        Path path = path_format("%s/%s", directory, (*entry)->d_name);
        int depth = (*entry)->d_name[0] == '.' || (*entry)->d_type == DT_REG ? -1 : match_layouts(path.text);
        if (depth == 0)
            add_entry(listing, path.text, 0);
        else if (depth == 1)
            list_directory(part, path.text, listing);
        free(*entry);
    }
    free(entries);
}

static void list_top(void *result, const void *argument)
{
    const Part *part = argument;
    Listing *listing = result;

    if (part->query->skips_late_paths && !path_is_at_hand(part->top))
        return;
    child_claim(part->top, 0);
    Owner owner = ownership_walk(part->top);
    if (!*tree_root() && owner_become(owner.uid ? owner : part->query->reader) < 0)
        abort();
    listing->reader = geteuid();
    list_directory(part, part->top, listing);
}

Reason scan_closed_directory(const char *directory, const char *user)
{
    Path remedy = path_format("Run `chmod a+rx %s` as root.", path_quote(directory).text);

    /* A monitoring user is not meant to get into the servers' directories. */
    if (geteuid() != 0)
        SET(remedy.text, "Run this as root, or start the daemon.");
    return reason_make(REASON_UNREADABLE, remedy.text,
                       "cannot read %s as %s: %s, so a cluster there may be missed", directory, user,
                       strerror(EACCES));
}

static void add_unseen(Scan *scan, const char *path, int error, uid_t reader)
{
    Reason *problem = ADD_TO(scan->problems);

    words_add(&scan->unseen, path);
    if (error == -EACCES)
        *problem = scan_closed_directory(path, owner_name(reader).text);
    else if (error == -ETIME)
        *problem = reason_make(REASON_NO_ANSWER, "Mend or unmount the file system that is mounted there.",
                               "cannot read %s: no answer in time, so a cluster there may be missed", path);
    else
        *problem =
            reason_make(REASON_UNREADABLE, "Mend that, or give each cluster there a [cluster] section.",
                        "cannot read %s: %s, so a cluster there may be missed", path, file_problem(error));
}

static void take_listing(Scan *scan, const Child *child, const char *top)
{
    Listing *listing = child->result;

    FOR_EACH(entry, listing->entries, MIN(listing->count, ENTRIES_MAX)) {
        SANITIZE_TEXT(entry->path);
        if (entry->path[0] != '/')
            continue;
        if (entry->error)
            add_unseen(scan, entry->path, entry->error, listing->reader);
        else if (!words_have(&scan->directories, entry->path))
            words_add(&scan->directories, entry->path);
    }
    if (child->error < 0 || listing->count > ENTRIES_MAX)
        add_unseen(scan, top, child->error < 0 ? child->error : -E2BIG, 0);
    scan->was_late |= child->error == -ETIME;
}

Scan scan_layouts(const ScanQuery *query, Inheritance inheritance)
{
    Part parts[ARRAY_SIZE(TOPS)];
    Child children[ARRAY_SIZE(parts)];
    AUTO_FREE Listing *listings = must(calloc(ARRAY_SIZE(parts), sizeof *listings));
    Scan scan = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        parts[i] = (Part){ query, TOPS[i] };
        children[i] = (Child){ .run = list_top,
                               .argument = &parts[i],
                               .result = &listings[i],
                               .result_bytes = sizeof listings[i],
                               .patience_usec = query->patience_usec };
    }
    children_run(children, ARRAY_SIZE(children), inheritance);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        take_listing(&scan, &children[i], parts[i].top);
    return scan;
}

void scan_free(Scan *scan)
{
    words_free(&scan->directories);
    words_free(&scan->unseen);
    free(scan->problems.items);
}
