#include "keeper/json_file.h"

#include "base/file.h"
#include "report/json.h"

int json_file_load(const char *path, json_t **ret)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;

    int r = file_read_up_to(path, SIZE_MAX, &text, &bytes);
    if (r < 0)
        return r == -ENOTSUP || r == -EISDIR ? -EBADMSG : r;

    json_auto_t *root = json_loadb(text, bytes, 0, NULL);
    uint64_t version = json_count_at(root, "version");
    if (version != FORMAT_VERSION)
        return version ? -EPROTONOSUPPORT : -EBADMSG;
    *ret = TAKE(root, NULL);
    return 0;
}

int json_file_save(const char *directory, const char *name, const json_t *root, mode_t mode, bool durable)
{
    Path path = path_format("%s/%s", directory, name);
    json_auto_t *old = NULL;

    int r = json_file_load(path.text, &old);
    if (json_equal(old, root))
        return 0;
    if (r == -EPROTONOSUPPORT || r == -EBADMSG)
        rename(path.text, PATH("%s.unread", path.text));

    AUTO_FREE char *text = must(json_dumps(root, JSON_INDENT(1) | JSON_ENSURE_ASCII));
    r = directory_create(directory, 0755);
    return r < 0 ? r : file_replace(path.text, text, mode, durable);
}
