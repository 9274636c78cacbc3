#include "postgres/find/mappings.h"

#include "base/file.h"
#include "kernel/family.h"

#define CHILDREN_SAMPLED 16

/* One entry of smaps. */
typedef struct {
    AddressRange range;
    enum {
        OTHER,
        POOL,
        SHARED,   /* anonymous, on ordinary pages */
        SYSTEM_V, /* the interlock, or with shared_memory_type = sysv the segment */
    } kind;
    uint64_t page_bytes, touched_bytes, thp_bytes; /* the last two in this process's page tables */
} Mapping;

typedef LIST_OF(Mapping) Mappings;

static uint64_t bytes_of(AddressRange range)
{
    return size_sub(range.end, range.start);
}

static void take_line(Mappings *mappings, const char *line)
{
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);

    if (*rest == '-') {
        Mapping *mapping = ADD_TO(*mappings);
        mapping->range = (AddressRange){ start, strtoull(rest + 1, &rest, 16) };
        if (strstr(rest, " /SYSV"))
            mapping->kind = SYSTEM_V;
        else if (text_after(rest, " rw-s ") && strstr(rest, " /anon_hugepage"))
            mapping->kind = POOL;
        else if (text_after(rest, " rw-s ") && strstr(rest, " /dev/zero"))
            mapping->kind = SHARED;
    } else if (mappings->count) {
        Mapping *mapping = &mappings->items[mappings->count - 1];
        mapping->page_bytes += KiB(field_number(line, "KernelPageSize"));
        mapping->touched_bytes += KiB(field_number(line, "Rss"));
        mapping->thp_bytes += KiB(field_number(line, "AnonHugePages") + field_number(line, "FilePmdMapped") +
                                  field_number(line, "ShmemPmdMapped"));
    }
}

static Mappings read_smaps(pid_t pid)
{
    FILE *smaps = fopen(TREE(PATH("/proc/%d/smaps", pid)), "re");
    AUTO_FREE char *line = NULL;
    Mappings mappings = { 0 };

    if (!smaps)
        return mappings;
    for (size_t capacity = 0; getline(&line, &capacity, smaps) > 0;)
        take_line(&mappings, line);
    fclose(smaps);
    return mappings;
}

static void mappings_free(Mappings *mappings)
{
    free(mappings->items);
}

/* Extensions have shared mappings too. The segment is the largest, or goes on where its pool pages end. */
static const Mapping *find_ordinary_part(const Mappings *mappings, bool has_pool_part)
{
    const Mapping *found = NULL;

    FOR_EACH_IN(mapping, *mappings) {
        if (has_pool_part) {
            if (mapping->kind == SHARED && mapping != mappings->items && mapping[-1].kind == POOL &&
                mapping[-1].range.end == mapping->range.start)
                return mapping;
        } else if (mapping->kind != OTHER && (!found || bytes_of(mapping->range) > bytes_of(found->range))) {
            found = mapping;
        }
    }
    return found;
}

/* A process's page tables show only what it has touched itself, and the postmaster touches little. So the
 * most that any of its newest children has on each kind of page counts too. */
static bool is_mostly_on_thp(pid_t pid, const Mapping *segment)
{
    uint64_t thp_bytes = segment->thp_bytes,
             small_bytes = size_sub(segment->touched_bytes, segment->thp_bytes);

    if (!thp_bytes)
        return false;

    CLEANUP(pids_free) Pids children = family_children(pid);
    /* The checkpointer is the first, and may well have touched the most. */
    for (size_t i = 0; i < children.count; i = MAX(i + 1, size_sub(children.count, CHILDREN_SAMPLED))) {
        CLEANUP(mappings_free) Mappings mappings = read_smaps(children.items[i]);
        FOR_EACH_IN(mapping, mappings)
            if (mapping->range.start == segment->range.start) {
                thp_bytes = MAX(thp_bytes, mapping->thp_bytes);
                small_bytes = MAX(small_bytes, size_sub(mapping->touched_bytes, mapping->thp_bytes));
            }
    }
    return thp_bytes > small_bytes;
}

void mappings_read(Usage *usage, AddressRange code)
{
    CLEANUP(mappings_free) Mappings mappings = read_smaps(usage->pid);

    usage->visible = mappings.count > 0;
    usage->text_bytes = usage->visible ? bytes_of(code) : 0;
    FOR_EACH_IN(mapping, mappings) {
        AddressRange range = mapping->range;
        uint64_t code_bytes =
            bytes_of((AddressRange){ MAX(range.start, code.start), MIN(range.end, code.end) });
        /* Which of the mapping's pages are small is not told, so they count against the code. */
        usage->text_huge_bytes += size_sub(code_bytes, size_sub(bytes_of(range), mapping->thp_bytes));
        /* The System V interlock comes after the main segment, and goes before it. */
        usage->settled |= mapping->kind == SYSTEM_V;
        if (mapping->kind == POOL) {
            usage->page_bytes = mapping->page_bytes;
            usage->huge_bytes += bytes_of(range);
        }
    }

    const Mapping *ordinary = find_ordinary_part(&mappings, usage->huge_bytes > 0);
    if (!ordinary)
        return;
    usage->ordinary_address = ordinary->range.start;
    usage->ordinary_bytes = bytes_of(ordinary->range);
    usage->is_on_thp = is_mostly_on_thp(usage->pid, ordinary);
}
