#include "keeper/state.h"

#include "base/file.h"
#include "postgres/json.h"

#define FORMAT_VERSION 1
#define STATE_FILE "state.json"
#define ACCOUNT_FILE "account.json"

typedef enum {
    FIELD_TEXT,
    FIELD_FLAG,
    FIELD_UNSIGNED,
    FIELD_COUNT,
    FIELD_CHOICE,
    FIELD_PAGES
} FieldType;

typedef struct {
    const char *key;
    FieldType type;
    size_t offset, bytes;
    bool lasts;                 /* across boots */
    const char *const *choices; /* an enum's names, ended by NULL */
} Field;

#define FIELD(key, type, member, ...)                                                   \
    {                                                                                   \
        key, type, offsetof(Record, member), sizeof(((Record *)0)->member), __VA_ARGS__ \
    }
#define NAMES(...)        \
    (const char *const[]) \
    {                     \
        __VA_ARGS__, NULL \
    }

static const Field FIELDS[] = {
    FIELD("name", FIELD_TEXT, name, true, NULL),
    FIELD("data_directory", FIELD_TEXT, data_directory, true, NULL),
    FIELD("postgresql_conf", FIELD_TEXT, conf, true, NULL),
    FIELD("postgres", FIELD_TEXT, binary, true, NULL),
    FIELD("uid", FIELD_UNSIGNED, owner.uid, true, NULL),
    FIELD("gid", FIELD_UNSIGNED, owner.gid, true, NULL),
    FIELD("debian", FIELD_FLAG, debian, true, NULL),
    FIELD("takes_unnamed", FIELD_FLAG, takes_unnamed, true, NULL),
    FIELD("existed", FIELD_FLAG, existed, true, NULL),
    FIELD("ran", FIELD_FLAG, ran, true, NULL),
    FIELD("ran_last_boot", FIELD_FLAG, ran_last_boot, true, NULL),
    FIELD("sizing", FIELD_CHOICE, size.sizing, true, NAMES("none", "exact", "estimate")),
    FIELD("version", FIELD_UNSIGNED, size.version, true, NULL),
    FIELD("segment_bytes", FIELD_COUNT, size.segment_bytes, true, NULL),
    FIELD("shared_buffers_bytes", FIELD_COUNT, size.memory.shared_buffers_bytes, true, NULL),
    FIELD("huge_pages", FIELD_CHOICE, size.memory.huge_pages, true, NAMES("off", "try", "on")),
    FIELD("page_bytes", FIELD_COUNT, size.memory.page_bytes, true, NULL),
    FIELD("sysv", FIELD_FLAG, size.memory.sysv, true, NULL),
    FIELD("kind", FIELD_CHOICE, kind, false, NAMES("cluster", "reserve", "loan")),
    FIELD("fingerprint", FIELD_COUNT, size.fingerprint, false, NULL),
    FIELD("fault", FIELD_CHOICE, size.fault, false, FAULT_IDS),
    FIELD("message", FIELD_TEXT, size.message.text, false, NULL),
    FIELD("warning", FIELD_TEXT, size.warning, false, NULL),
    FIELD("grant", FIELD_PAGES, grant, false, NULL),
    FIELD("mapped", FIELD_PAGES, mapped, false, NULL),
    FIELD("inode", FIELD_COUNT, inode, false, NULL),
    FIELD("retry_usec", FIELD_COUNT, retry_usec, false, NULL),
    FIELD("pid", FIELD_UNSIGNED, pid, false, NULL),
    FIELD("until_usec", FIELD_COUNT, until_usec, false, NULL),
    FIELD("released", FIELD_FLAG, released, false, NULL),
    FIELD("shortfall", FIELD_CHOICE, shortfall, false, SHORTFALL_IDS),
};

static const char *const KNOB_KEYS[KNOB_COUNT] = { "thp", "shm_group" };

/* Pools are keyed by page size, as in "2MB". */
static json_t *pages_to_json(const Host *host, const Pages *pages)
{
    json_t *object = json_object();
    for (size_t p = 0; p < host->pool_count; p++)
        if (pages->in[p])
            json_object_set_new(object, SIZE(host->pools[p].page_bytes), json_count(pages->in[p]));
    return object;
}

static Pages pages_from_json(const Host *host, const json_t *object)
{
    Pages pages = { 0 };
    for (size_t p = 0; p < host->pool_count; p++)
        pages.in[p] = json_count_at(object, SIZE(host->pools[p].page_bytes));
    return pages;
}

static json_t *field_to_json(const Host *host, const Field *field, const void *member)
{
    switch (field->type) {
    case FIELD_TEXT:
        return json_text(member);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)member);
    case FIELD_UNSIGNED:
        return json_count(*(const unsigned *)member);
    case FIELD_COUNT:
        return json_count(*(const uint64_t *)member);
    case FIELD_CHOICE:
        return json_string(field->choices[*(const unsigned *)member]);
    default:
        return pages_to_json(host, member);
    }
}

static void field_from_json(const Host *host, const Field *field, const json_t *object, void *member)
{
    switch (field->type) {
    case FIELD_TEXT:
        json_get_text(json_object_get(object, field->key), member, field->bytes);
        break;
    case FIELD_FLAG:
        *(bool *)member = json_true_at(object, field->key);
        break;
    case FIELD_UNSIGNED:
        *(unsigned *)member = (unsigned)json_count_at(object, field->key);
        break;
    case FIELD_COUNT:
        *(uint64_t *)member = json_count_at(object, field->key);
        break;
    case FIELD_CHOICE:
        for (unsigned i = 0; field->choices[i]; i++)
            if (text_equal(field->choices[i], json_string_at(object, field->key)))
                *(unsigned *)member = i;
        break;
    default:
        *(Pages *)member = pages_from_json(host, json_object_get(object, field->key));
    }
}

static json_t *records_to_json(const Host *host, const State *state, bool lasting)
{
    json_t *array = json_array();

    FOR_EACH(record, state->records, state->count) {
        if (lasting && (record->kind != DEMAND_CLUSTER || record->released))
            continue;
        json_t *object = json_object();
        FOR_EACH(field, FIELDS, ARRAY_SIZE(FIELDS))
            if (field->lasts || !lasting)
                json_object_set_new(object, field->key,
                                    field_to_json(host, field, (char *)record + field->offset));
        json_array_append_new(array, object);
    }
    return array;
}

static void records_from_json(const Host *host, const json_t *array, bool is_earlier_boot, State *state)
{
    size_t index, known = state->count;
    json_t *object;

    json_array_foreach(array, index, object) {
        Record read = { 0 };
        FOR_EACH(field, FIELDS, ARRAY_SIZE(FIELDS))
            field_from_json(host, field, object, (char *)&read + field->offset);
        if (is_earlier_boot)
            read.ran_last_boot = TAKE(read.ran, false);

        bool is_known = false;
        FOR_EACH(record, state->records, known)
            is_known |= record->kind == read.kind && text_equal(record->name, read.name);
        if (!is_known)
            *APPEND(state->records, state->count) = read;
    }
}

/* -EPROTONOSUPPORT for a later release's format, -EBADMSG for a damaged file. */
static int load_file(const char *path, json_t **ret)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return -errno;
    json_auto_t *root = json_loadf(file, 0, NULL);
    fclose(file);

    uint64_t version = json_count_at(root, "version");
    if (version != FORMAT_VERSION)
        return version ? -EPROTONOSUPPORT : -EBADMSG;
    *ret = TAKE(root, NULL);
    return 0;
}

static int save_file(const char *directory, const char *name, const json_t *root, mode_t mode, bool durable)
{
    Path path = path_format("%s/%s", directory, name);
    json_auto_t *old = NULL;

    int r = load_file(path.text, &old);
    if (json_equal(old, root))
        return 0;
    if (r == -EPROTONOSUPPORT || r == -EBADMSG)
        rename(path.text, PATH("%s.unread", path.text));

    AUTO_FREE char *text = must(json_dumps(root, JSON_INDENT(1)));
    r = directory_create(directory, 0755);
    return r < 0 ? r : file_replace(path.text, text, mode, durable);
}

static json_t *load_or_warn(const char *directory, const char *name, Words *warnings)
{
    Path path = path_format("%s/%s", directory, name);
    json_t *root = NULL;

    int r = load_file(path.text, &root);
    if (r < 0 && r != -ENOENT && warnings)
        words_add_format(warnings, "%s: %s; going on without it", path.text,
                         r == -EBADMSG           ? "damaged"
                         : r == -EPROTONOSUPPORT ? "written by a later release"
                                                 : strerror(-r));
    return root;
}

static void account_from_json(const Host *host, const json_t *account, State *state)
{
    state->has_account = true;
    records_from_json(host, json_object_get(account, "records"), false, state);
    for (size_t p = 0; p < host->pool_count; p++) {
        const json_t *pool =
            json_object_get(json_object_get(account, "pools"), SIZE(host->pools[p].page_bytes));
        state->ledgers[p] = (Ledger){ pool != NULL, json_count_at(pool, "baseline"),
                                      json_count_at(pool, "ceiling"), json_count_at(pool, "neighbours") };
        state->in_use.in[p] = json_count_at(pool, "in_use");
        state->others.in[p] = json_count_at(pool, "others");
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        const json_t *history = json_object_get(account, KNOB_KEYS[knob]);
        SET(state->knobs[knob].original.text, json_string_at(history, "original"));
        SET(state->knobs[knob].written.text, json_string_at(history, "written"));
    }
}

static json_t *account_to_json(const Host *host, const State *state)
{
    json_t *pools = json_object();
    json_t *account = json_pack("{si ss so so}", "version", FORMAT_VERSION, "boot_id", host->boot_id, "pools",
                                pools, "records", records_to_json(host, state, false));

    for (size_t p = 0; p < host->pool_count; p++) {
        const Ledger *ledger = &state->ledgers[p];
        json_object_set_new(
            pools, SIZE(host->pools[p].page_bytes),
            json_pack("{so so so so so}", "baseline", json_count(ledger->baseline), "ceiling",
                      json_count(ledger->ceiling), "neighbours", json_count(ledger->neighbours), "in_use",
                      json_count(state->in_use.in[p]), "others", json_count(state->others.in[p])));
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        json_object_set_new(account, KNOB_KEYS[knob],
                            json_pack("{ss ss}", "original", state->knobs[knob].original.text, "written",
                                      state->knobs[knob].written.text));
    return account;
}

void state_load(const Places *places, const Host *host, State *ret, Words *warnings)
{
    *ret = (State){ 0 };

    /* A runtime directory that is no tmpfs outlives the pools that it describes. */
    json_auto_t *account = load_or_warn(places->runtime_directory, ACCOUNT_FILE, warnings);
    if (account && text_equal(json_string_at(account, "boot_id"), host->boot_id))
        account_from_json(host, account, ret);

    json_auto_t *lasting =
        places->state_directory ? load_or_warn(places->state_directory, STATE_FILE, warnings) : NULL;
    records_from_json(host, json_object_get(lasting, "clusters"),
                      !text_equal(json_string_at(lasting, "boot_id"), host->boot_id), ret);
}

int state_save(const Places *places, const Host *host, const State *state, Words *warnings, Error *error)
{
    json_auto_t *account = account_to_json(host, state);
    json_auto_t *lasting = json_pack("{si ss so}", "version", FORMAT_VERSION, "boot_id", host->boot_id,
                                     "clusters", records_to_json(host, state, true));

    int r = save_file(places->runtime_directory, ACCOUNT_FILE, account, 0644, false);
    if (r < 0)
        return error_set(error, r, "cannot write %s/" ACCOUNT_FILE ": %s", places->runtime_directory,
                         strerror(-r));
    r = warnings ? save_file(places->state_directory, STATE_FILE, lasting, 0644, true) : 0;
    if (r < 0)
        words_add_format(warnings,
                         "cannot write %s/" STATE_FILE ": %s; clusters will not be remembered after a reboot",
                         places->state_directory, strerror(-r));
    return 0;
}

void state_free(State *state)
{
    free(state->records);
    *state = (State){ 0 };
}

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
    save_file(places->state_directory, last_good_file(places), root, 0600, true);
}

int last_good_load(const Places *places, Config *ret)
{
    json_auto_t *root = NULL;
    json_t *file;
    size_t index;

    config_init(ret);
    int r = load_file(PATH("%s/%s", places->state_directory, last_good_file(places)), &root);
    json_array_foreach(json_object_get(root, "files"), index, file) {
        AUTO_FREE char *path = text_from_utf8(text_copy(json_string_at(file, "path")));
        AUTO_FREE char *text = text_from_utf8(text_copy(json_string_at(file, "text")));
        if (r == 0)
            r = config_add_source(ret, path, text, strlen(text), &(Error){ 0 });
    }
    return r < 0 ? r : config_finish(ret, &(Error){ 0 });
}
