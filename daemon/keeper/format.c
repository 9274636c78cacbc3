#include "keeper/store.h"

#include "report/json.h"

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

/* Format 1 calls an allocation a loan. */
static const char *const KINDS[] = { "cluster", "reserve", "loan", NULL };
static const char *const SIZINGS[] = { "none", "exact", "estimate", NULL };
static const char *const MODES[] = { "off", "try", "on", NULL };

static const Field FIELDS[] = {
    FIELD("name", FIELD_TEXT, identity.name, true, NULL),
    FIELD("data_directory", FIELD_TEXT, identity.data_directory, true, NULL),
    FIELD("postgresql_conf", FIELD_TEXT, identity.conf, true, NULL),
    FIELD("postgres", FIELD_TEXT, identity.binary, true, NULL),
    FIELD("uid", FIELD_UNSIGNED, identity.owner.uid, true, NULL),
    FIELD("gid", FIELD_UNSIGNED, identity.owner.gid, true, NULL),
    FIELD("debian", FIELD_FLAG, identity.named_by_conf, true, NULL),
    FIELD("takes_unnamed", FIELD_FLAG, identity.takes_unnamed, true, NULL),
    FIELD("existed", FIELD_FLAG, existed, true, NULL),
    FIELD("ran", FIELD_FLAG, ran, true, NULL),
    FIELD("ran_last_boot", FIELD_FLAG, ran_last_boot, true, NULL),
    FIELD("sizing", FIELD_CHOICE, size.sizing, true, SIZINGS),
    FIELD("version", FIELD_UNSIGNED, size.version, true, NULL),
    FIELD("segment_bytes", FIELD_COUNT, size.segment_bytes, true, NULL),
    FIELD("shared_buffers_bytes", FIELD_COUNT, size.memory.shared_buffers_bytes, true, NULL),
    FIELD("huge_pages", FIELD_CHOICE, size.memory.huge_pages, true, MODES),
    FIELD("page_bytes", FIELD_COUNT, size.memory.page_bytes, true, NULL),
    FIELD("sysv", FIELD_FLAG, size.memory.sysv, true, NULL),
    FIELD("kind", FIELD_CHOICE, identity.kind, false, KINDS),
    FIELD("inode", FIELD_COUNT, identity.inode, false, NULL),
    FIELD("mount", FIELD_COUNT, identity.mount, false, NULL),
    FIELD("fingerprint", FIELD_COUNT, size.fingerprint, false, NULL),
    FIELD("fault", FIELD_CHOICE, size.problem.id, false, REASON_IDS),
    FIELD("message", FIELD_TEXT, size.problem.cause, false, NULL),
    FIELD("remedy", FIELD_TEXT, size.problem.remedy, false, NULL),
    FIELD("start_fails", FIELD_FLAG, size.start_fails, false, NULL),
    FIELD("warning", FIELD_TEXT, size.warning, false, NULL),
    FIELD("place", FIELD_TEXT, size.place, false, NULL),
    FIELD("promised", FIELD_PAGES, promised, false, NULL),
    FIELD("grant", FIELD_PAGES, grant, false, NULL),
    FIELD("mapped", FIELD_PAGES, mapped, false, NULL),
    FIELD("unneeded", FIELD_PAGES, unneeded, false, NULL),
    FIELD("unneeded_usec", FIELD_COUNT, unneeded_usec, false, NULL),
    FIELD("pid", FIELD_UNSIGNED, pid, false, NULL),
    FIELD("good_fingerprint", FIELD_COUNT, good_fingerprint, false, NULL),
    FIELD("sized_usec", FIELD_COUNT, sized_usec, false, NULL),
    FIELD("retry_usec", FIELD_COUNT, retry_usec, false, NULL),
    FIELD("until_usec", FIELD_COUNT, until_usec, false, NULL),
    FIELD("released", FIELD_FLAG, released, false, NULL),
    FIELD("dormant", FIELD_FLAG, dormant, false, NULL),
    FIELD("shortfall", FIELD_CHOICE, shortfall, false, REASON_IDS),
    FIELD("fell_back_pid", FIELD_UNSIGNED, fell_back.pid, false, NULL),
    FIELD("fell_back_time", FIELD_COUNT, fell_back.time_sec, false, NULL),
    FIELD("fell_back_pages", FIELD_COUNT, fell_back.pages, false, NULL),
    FIELD("fell_back_available", FIELD_COUNT, fell_back.available, false, NULL),
    FIELD("fell_back_id", FIELD_CHOICE, fell_back.id, false, REASON_IDS),
    FIELD("fell_back_cause", FIELD_TEXT, fell_back.cause, false, NULL),
    FIELD("fell_back_logged", FIELD_FLAG, fell_back.is_logged, false, NULL),
    FIELD("logged_problem", FIELD_COUNT, logged_problem, false, NULL),
};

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

json_t *record_to_json(const Host *host, const Record *record, bool lasting_only)
{
    json_t *object = json_object();

    FOR_EACH(field, FIELDS, ARRAY_SIZE(FIELDS))
        if (field->lasts || !lasting_only)
            json_object_set_new(object, field->key,
                                field_to_json(host, field, (char *)record + field->offset));
    return object;
}

Record record_from_json(const Host *host, const json_t *object)
{
    Record record = { 0 };

    FOR_EACH(field, FIELDS, ARRAY_SIZE(FIELDS))
        field_from_json(host, field, object, (char *)&record + field->offset);

    /* Format 1 lets an account leave these out. */
    if (!json_object_get(object, "promised"))
        record.promised = record.grant;
    if (record.identity.kind != CONSUMER_CLUSTER) {
        record.size.sizing = SIZING_EXACT;
        record.size.memory.huge_pages = HUGE_PAGES_TRY;
    }
    return record;
}

json_t *promise_to_json(const Host *host, const Record *record)
{
    return json_pack("{ss so so}", "kind", KINDS[record->identity.kind], "name",
                     json_text(record->identity.name), "promised", pages_to_json(host, &record->promised));
}
