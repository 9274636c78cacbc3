#include "keeper/last_good.h"

#include "base/file.h"
#include "keeper/json_file.h"
#include "report/json.h"

static const char *last_good_file(const Places *places)
{
    return places->has_own_config ? "last-good-given.json" : "last-good.json";
}

void last_good_save(const Places *places, const Config *config)
{
    json_t *files = json_array();
    json_auto_t *root = json_pack("{si so}", "version", FORMAT_VERSION, "files", files);

    FOR_EACH(source, config->sources, config->source_count)
        json_array_append_new(
            files, json_pack("{so so}", "path", json_text(source->path), "text", json_text(source->text)));
    json_file_save(places->state_directory, last_good_file(places), root, 0600, true);
}

int last_good_load(const Places *places, Config *ret)
{
    json_auto_t *root = NULL;
    json_t *file;
    size_t index;

    config_init(ret);
    int r = json_file_load(PATH("%s/%s", places->state_directory, last_good_file(places)), &root);
    json_array_foreach(json_object_get(root, "files"), index, file) {
        AUTO_FREE char *path = text_from_utf8(text_copy(json_string_at(file, "path")));
        AUTO_FREE char *text = text_from_utf8(text_copy(json_string_at(file, "text")));
        if (r == 0)
            r = config_add_source(ret, path, text, strlen(text), &(Error){ 0 });
    }
    return r < 0 ? r : config_finish(ret, &(Error){ 0 });
}
