/* Only smaps tells a mapping's page size, and reading it walks all of the process's page tables. So it is
 * read only where maps shows something new: a file system that was not met before, or a part of an object. */
#include "tool/holders/mapped.h"

#include <dirent.h>
#include <sys/sysmacros.h>

#include "kernel/maps.h"

typedef struct {
    dev_t device;
    bool is_huge;
} Device;

/* A mapped part of an object. No two of one object overlap. */
typedef struct {
    const Object *object;
    uint64_t from, to;
} Part;

typedef struct {
    Objects *objects;
    LIST_OF(Device) devices;
    LIST_OF(Part) parts;
} Scan;

/* One entry of smaps. */
typedef struct {
    MapsLine line;
    Object object;
    uint64_t touched_bytes;
    bool is_huge, reserves;
} Entry;

static void scan_free(Scan *scan)
{
    free(scan->devices.items);
    free(scan->parts.items);
}

static const Device *find_device(const Scan *scan, dev_t device)
{
    FOR_EACH_IN(known, scan->devices)
        if (known->device == device)
            return known;
    return NULL;
}

/* hugetlbfs is on no block device. */
static bool may_be_huge(const MapsLine *line)
{
    return line->device && major(line->device) == 0;
}

static HolderKind kind_of(const MapsLine *line)
{
    if (text_after(line->path, "/SYSV"))
        return HOLDER_SYSV;
    return text_after(line->path, "/anon_hugepage") || text_after(line->path, "/memfd:") ? HOLDER_MAPPING
                                                                                         : HOLDER_FILE;
}

static Object *find_object(Scan *scan, const MapsLine *line, HolderKind kind)
{
    return objects_find(scan->objects, line->device, line->inode, kind == HOLDER_SYSV);
}

/* How much of the line's range no earlier mapping of the object has. */
static uint64_t new_bytes(const Scan *scan, const Object *object, const MapsLine *line)
{
    uint64_t bytes = line->end - line->start, from = line->offset, to = from + bytes;

    FOR_EACH_IN(part, scan->parts)
        if (part->object == object)
            bytes -= size_sub(MIN(to, part->to), MAX(from, part->from));
    return bytes;
}

static void add_part(Scan *scan, const Object *object, const MapsLine *line)
{
    Part whole = { object, line->offset, line->offset + line->end - line->start };

    for (size_t i = scan->parts.count; i-- > 0;) {
        Part *part = &scan->parts.items[i];
        if (part->object != object || part->to < whole.from || part->from > whole.to)
            continue;
        whole = (Part){ object, MIN(whole.from, part->from), MAX(whole.to, part->to) };
        *part = scan->parts.items[--scan->parts.count];
    }
    *ADD_TO(scan->parts) = whole;
}

static pid_t parent_of(pid_t pid)
{
    AUTO_FREE char *status = NULL;

    file_read(PATH("/proc/%d/status", pid), &status, NULL);
    return (pid_t)field_number(status, "PPid");
}

static void take_entry(Scan *scan, Entry *entry, pid_t pid)
{
    if (!may_be_huge(&entry->line))
        return;
    if (!find_device(scan, entry->line.device))
        *ADD_TO(scan->devices) = (Device){ entry->line.device, entry->is_huge };
    if (!entry->is_huge)
        return;
    if (!find_object(scan, &entry->line, entry->object.kind)) {
        entry->object.pid = pid;
        entry->object.parent = parent_of(pid);
        objects_add(scan->objects, &entry->object);
    }

    Object *object = find_object(scan, &entry->line, entry->object.kind);
    if (!object)
        return;
    uint64_t bytes = new_bytes(scan, object, &entry->line);
    object->likely_bytes += bytes;
    object->sure_bytes += entry->reserves ? bytes : MIN(bytes, entry->touched_bytes);
    add_part(scan, object, &entry->line);
}

static void read_smaps(Scan *scan, pid_t pid)
{
    CLEANUP(close_stream) FILE *smaps = maps_open(pid, "smaps");
    AUTO_FREE char *text = NULL;
    Entry entry = { 0 };
    MapsLine line;

    for (size_t capacity = 0; smaps && getline(&text, &capacity, smaps) > 0;) {
        if (maps_parse(text, &line)) {
            entry = (Entry){ line, .object = { kind_of(&line), line.device, .inode = line.inode } };
            SET(entry.object.path, entry.object.kind == HOLDER_FILE ? line.path : "");
        }
        entry.object.page_bytes += KiB(field_number(text, "KernelPageSize"));
        entry.touched_bytes +=
            KiB(field_number(text, "Shared_Hugetlb") + field_number(text, "Private_Hugetlb"));
        /* The last line of an entry. */
        if (text_after(text, "VmFlags:")) {
            entry.is_huge = strstr(text, " ht");
            entry.reserves = !strstr(text, " nr");
            take_entry(scan, &entry, pid);
        }
    }
}

static void read_process(Scan *scan, pid_t pid)
{
    CLEANUP(close_stream) FILE *maps = maps_open(pid, "maps");
    AUTO_FREE char *text = NULL;
    bool has_news = false;
    MapsLine line;

    for (size_t capacity = 0; maps && getline(&text, &capacity, maps) > 0;) {
        if (!maps_parse(text, &line) || !may_be_huge(&line))
            continue;
        const Device *device = find_device(scan, line.device);
        Object *object = device && device->is_huge ? find_object(scan, &line, kind_of(&line)) : NULL;
        has_news |= !device || (device->is_huge && (!object || new_bytes(scan, object, &line)));
        /* Once pids have wrapped around, children come before their parent. */
        if (object && object->parent == pid) {
            object->pid = pid;
            object->parent = parent_of(pid);
        }
    }
    if (has_news)
        read_smaps(scan, pid);
}

void mapped_find_all(Objects *objects)
{
    CLEANUP(scan_free) Scan scan = { .objects = objects };
    DIR *proc = opendir("/proc");
    uint64_t pid;

    for (struct dirent *entry; proc && (entry = readdir(proc));)
        if (number_parse(entry->d_name, &pid) == 0)
            read_process(&scan, (pid_t)pid);
    if (proc)
        closedir(proc);
}

void mapped_find_own(Objects *objects)
{
    CLEANUP(scan_free) Scan scan = { .objects = objects };

    read_smaps(&scan, getpid());
}
