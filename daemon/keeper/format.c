/* The State as it stands in the two stored files, account.json and state.json. Each struct has one table,
 * from which it is both written and read. */
#include "keeper/store.h"

#include "report/json.h"

typedef enum {
    FIELD_TEXT,     /* a char array */
    FIELD_FLAG,     /* bool */
    FIELD_UNSIGNED, /* unsigned, or an id of that size */
    FIELD_COUNT,    /* uint64_t */
    FIELD_CHOICE,   /* an enum, stored by its name */
    FIELD_PAGES     /* Pages */
} FieldType;

/* One member of a struct. A table of these ends with a row that has no key. */
typedef struct {
    const char *key;
    FieldType type;
    size_t offset, bytes;
    bool lasts;                 /* it is in state.json too, and so outlasts a reboot */
    const char *const *choices; /* an enum's names, ended by NULL */
    const char *earlier_key;    /* read instead, if an earlier release's file lacks `key` */
} Field;

#define FIELD(Struct, name, kind, member, ...)                                                    \
    {                                                                                             \
        name, kind, offsetof(Struct, member), .bytes = sizeof(((Struct *)0)->member), __VA_ARGS__ \
    }

/* The names of ConsumerKind, Sizing and HugePagesMode in the files. There an allocation is called a loan. */
static const char *const KINDS[] = { "cluster", "reserve", "loan", NULL };
static const char *const SIZINGS[] = { "none", "exact", "estimate", NULL };
static const char *const MODES[] = { "off", "try", "on", NULL };

static const Field RECORD_FIELDS[] = {
    FIELD(Record, "name", FIELD_TEXT, identity.name, .lasts = true),
    FIELD(Record, "data_directory", FIELD_TEXT, identity.data_directory, .lasts = true),
    FIELD(Record, "postgresql_conf", FIELD_TEXT, identity.conf, .lasts = true),
    FIELD(Record, "postgres", FIELD_TEXT, identity.binary, .lasts = true),
    FIELD(Record, "uid", FIELD_UNSIGNED, identity.owner.uid, .lasts = true),
    FIELD(Record, "gid", FIELD_UNSIGNED, identity.owner.gid, .lasts = true),
    FIELD(Record, "mount", FIELD_COUNT, identity.mount, .lasts = true),
    FIELD(Record, "debian", FIELD_FLAG, identity.named_by_conf, .lasts = true),
    FIELD(Record, "takes_unnamed", FIELD_FLAG, identity.takes_unnamed, .lasts = true),
    FIELD(Record, "existed", FIELD_FLAG, existed, .lasts = true),
    FIELD(Record, "ran", FIELD_FLAG, ran, .lasts = true),
    FIELD(Record, "ran_last_boot", FIELD_FLAG, ran_last_boot, .lasts = true),
    FIELD(Record, "sizing", FIELD_CHOICE, size.sizing, .lasts = true, .choices = SIZINGS),
    FIELD(Record, "version", FIELD_UNSIGNED, size.version, .lasts = true),
    FIELD(Record, "segment_bytes", FIELD_COUNT, size.segment_bytes, .lasts = true),
    FIELD(Record, "shared_buffers_bytes", FIELD_COUNT, size.memory.shared_buffers_bytes, .lasts = true),
    FIELD(Record, "huge_pages", FIELD_CHOICE, size.memory.huge_pages, .lasts = true, .choices = MODES),
    FIELD(Record, "page_bytes", FIELD_COUNT, size.memory.page_bytes, .lasts = true),
    FIELD(Record, "sysv", FIELD_FLAG, size.memory.sysv, .lasts = true),
    FIELD(Record, "kind", FIELD_CHOICE, identity.kind, .choices = KINDS),
    FIELD(Record, "inode", FIELD_COUNT, identity.inode),
    FIELD(Record, "fingerprint", FIELD_COUNT, size.fingerprint),
    FIELD(Record, "fault", FIELD_CHOICE, size.problem.id, .choices = REASON_IDS),
    FIELD(Record, "message", FIELD_TEXT, size.problem.cause),
    FIELD(Record, "remedy", FIELD_TEXT, size.problem.remedy),
    FIELD(Record, "start_fails", FIELD_FLAG, size.start_fails),
    FIELD(Record, "warning", FIELD_TEXT, size.warning),
    FIELD(Record, "place", FIELD_TEXT, size.place),
    FIELD(Record, "promised", FIELD_PAGES, promised, .earlier_key = "grant"),
    FIELD(Record, "grant", FIELD_PAGES, grant),
    FIELD(Record, "mapped", FIELD_PAGES, mapped),
    FIELD(Record, "unneeded", FIELD_PAGES, unneeded),
    FIELD(Record, "unneeded_usec", FIELD_COUNT, unneeded_usec),
    FIELD(Record, "pid", FIELD_UNSIGNED, pid),
    FIELD(Record, "good_fingerprint", FIELD_COUNT, good_fingerprint),
    FIELD(Record, "sized_usec", FIELD_COUNT, sized_usec),
    FIELD(Record, "retry_usec", FIELD_COUNT, retry_usec),
    FIELD(Record, "until_usec", FIELD_COUNT, until_usec),
    FIELD(Record, "released", FIELD_FLAG, released),
    FIELD(Record, "dormant", FIELD_FLAG, dormant),
    FIELD(Record, "shortfall", FIELD_CHOICE, shortfall, .choices = REASON_IDS),
    FIELD(Record, "fell_back_pid", FIELD_UNSIGNED, fell_back.pid),
    FIELD(Record, "fell_back_time", FIELD_COUNT, fell_back.time_sec),
    FIELD(Record, "fell_back_pages", FIELD_COUNT, fell_back.pages),
    FIELD(Record, "fell_back_available", FIELD_COUNT, fell_back.available),
    FIELD(Record, "fell_back_id", FIELD_CHOICE, fell_back.id, .choices = REASON_IDS),
    FIELD(Record, "fell_back_cause", FIELD_TEXT, fell_back.cause),
    FIELD(Record, "fell_back_logged", FIELD_FLAG, fell_back.is_logged),
    FIELD(Record, "logged_problem", FIELD_COUNT, logged_problem),
    { 0 },
};

static const Field LEDGER_FIELDS[] = {
    FIELD(Ledger, "baseline", FIELD_COUNT, baseline),
    FIELD(Ledger, "floor", FIELD_COUNT, floor, .earlier_key = "baseline"),
    FIELD(Ledger, "ceiling", FIELD_COUNT, ceiling),
    FIELD(Ledger, "others", FIELD_COUNT, others),
    FIELD(Ledger, "neighbours", FIELD_COUNT, accepted),
    FIELD(Ledger, "let_in", FIELD_COUNT, let_in),
    FIELD(Ledger, "taken", FIELD_COUNT, taken),
    FIELD(Ledger, "gained", FIELD_COUNT, gained),
    FIELD(Ledger, "has_demand_pages", FIELD_FLAG, has_demand_pages),
    FIELD(Ledger, "has_bound_user", FIELD_FLAG, has_bound_user),
    { 0 },
};

static const Field ALLOWANCE_FIELDS[] = {
    FIELD(AllowanceLedger, "theirs", FIELD_COUNT, theirs),
    FIELD(AllowanceLedger, "least", FIELD_COUNT, least),
    FIELD(AllowanceLedger, "most", FIELD_COUNT, most),
    FIELD(AllowanceLedger, "opened", FIELD_COUNT, opened, .earlier_key = "most"),
    FIELD(AllowanceLedger, "opens_at_change", FIELD_FLAG, opens_at_change),
    FIELD(AllowanceLedger, "refused", FIELD_FLAG, is_refused),
    { 0 },
};

static const Field STATE_FIELDS[] = {
    FIELD(State, "changed_usec", FIELD_COUNT, changed_usec),
    FIELD(State, "applied_usec", FIELD_COUNT, applied_usec),
    FIELD(State, "logged_trial", FIELD_COUNT, logged_trial),
    { 0 },
};

static const char *const KNOB_KEYS[KNOB_COUNT] = { "thp", "shm_group", "thp_shmem" };

/* A count for each pool, keyed by its page size, as in {"2MB": 72}. A count of 0 is left out. */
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
    const char *key = field->key;

    if (field->earlier_key && !json_object_get(object, key))
        key = field->earlier_key;
    switch (field->type) {
    case FIELD_TEXT:
        json_get_text(json_object_get(object, key), member, field->bytes);
        break;
    case FIELD_FLAG:
        *(bool *)member = json_true_at(object, key);
        break;
    case FIELD_UNSIGNED:
        *(unsigned *)member = (unsigned)json_count_at(object, key);
        break;
    case FIELD_COUNT:
        *(uint64_t *)member = json_count_at(object, key);
        break;
    case FIELD_CHOICE:
        for (unsigned i = 0; field->choices[i]; i++)
            if (text_equal(field->choices[i], json_string_at(object, key)))
                *(unsigned *)member = i;
        break;
    default:
        *(Pages *)member = pages_from_json(host, json_object_get(object, key));
    }
}

static json_t *struct_to_json(const Host *host, const Field *fields, const void *value, bool lasting_only)
{
    json_t *object = json_object();

    for (const Field *field = fields; field->key; field++)
        if (field->lasts || !lasting_only)
            json_object_set_new(object, field->key,
                                field_to_json(host, field, (const char *)value + field->offset));
    return object;
}

static void struct_from_json(const Host *host, const Field *fields, const json_t *object, void *value)
{
    for (const Field *field = fields; field->key; field++)
        field_from_json(host, field, object, (char *)value + field->offset);
}

json_t *record_to_json(const Host *host, const Record *record, bool lasting_only)
{
    return struct_to_json(host, RECORD_FIELDS, record, lasting_only);
}

Record record_from_json(const Host *host, const json_t *object)
{
    Record record = { 0 };

    struct_from_json(host, RECORD_FIELDS, object, &record);
    /* A reserve or an allocation always has an exact size and wants huge pages. The two members are set here
     * because the JSON may lack them: an entry of "promises" in state.json does, and so may the account of an
     * earlier release. */
    if (record.identity.kind != CONSUMER_CLUSTER) {
        record.size.sizing = SIZING_EXACT;
        record.size.memory.huge_pages = HUGE_PAGES_TRY;
    }
    return record;
}

json_t *account_to_json(const Host *host, const State *state)
{
    json_t *pools = json_object(), *records = json_array();
    json_t *account = json_pack("{si ss so so}", "version", FORMAT_VERSION, "boot_id", host->boot_id, "pools",
                                pools, "records", records);
    json_auto_t *times = struct_to_json(host, STATE_FIELDS, state, false);

    json_object_update(account, times);
    FOR_EACH_IN(record, state->records)
        json_array_append_new(records, record_to_json(host, record, false));
    for (size_t p = 0; p < host->pool_count; p++) {
        const Ledger *ledger = &state->ledgers[p];
        json_t *pool = struct_to_json(host, LEDGER_FIELDS, ledger, false);
        json_object_set_new(pool, "in_use", json_count(state->in_use.in[p]));
        json_object_set_new(pool, "allowance",
                            struct_to_json(host, ALLOWANCE_FIELDS, &ledger->allowance, false));
        json_object_set_new(pools, SIZE(host->pools[p].page_bytes), pool);
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        json_object_set_new(account, KNOB_KEYS[knob],
                            json_pack("{ss ss}", "original", state->knobs[knob].original.text, "written",
                                      state->knobs[knob].written.text));
    return account;
}

State account_from_json(const Host *host, const json_t *account)
{
    State state = { .has_account = true };
    const json_t *pools = json_object_get(account, "pools");
    json_t *object;
    size_t index;

    struct_from_json(host, STATE_FIELDS, account, &state);
    json_array_foreach(json_object_get(account, "records"), index, object)
        *ADD_TO(state.records) = record_from_json(host, object);
    for (size_t p = 0; p < host->pool_count; p++) {
        const json_t *pool = json_object_get(pools, SIZE(host->pools[p].page_bytes));
        Ledger *ledger = &state.ledgers[p];
        ledger->known = pool != NULL;
        struct_from_json(host, LEDGER_FIELDS, pool, ledger);
        struct_from_json(host, ALLOWANCE_FIELDS, json_object_get(pool, "allowance"), &ledger->allowance);
        state.in_use.in[p] = json_count_at(pool, "in_use");
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        const json_t *history = json_object_get(account, KNOB_KEYS[knob]);
        SET(state.knobs[knob].original.text, json_string_at(history, "original"));
        SET(state.knobs[knob].written.text, json_string_at(history, "written"));
    }
    return state;
}

json_t *lasting_to_json(const Host *host, const State *state)
{
    json_t *clusters = json_array(), *promises = json_array();

    FOR_EACH_IN(record, state->records) {
        const Identity *identity = &record->identity;
        if (identity->kind == CONSUMER_ALLOCATION || record->released)
            continue;
        if (identity->kind == CONSUMER_CLUSTER)
            json_array_append_new(clusters, record_to_json(host, record, true));
        if (!pages_are_none(&record->promised))
            json_array_append_new(promises, json_pack("{ss so so}", "kind", KINDS[identity->kind], "name",
                                                      json_text(identity->name), "promised",
                                                      pages_to_json(host, &record->promised)));
    }
    return json_pack("{si ss so so}", "version", FORMAT_VERSION, "boot_id", host->boot_id, "clusters",
                     clusters, "promises", promises);
}

static Record *find_record(Record *records, size_t count, const Identity *identity)
{
    FOR_EACH(record, records, count)
        if (record->identity.kind == identity->kind && text_equal(record->identity.name, identity->name))
            return record;
    return NULL;
}

bool file_is_of_this_boot(const json_t *file, const Host *host)
{
    return text_equal(json_string_at(file, "boot_id"), host->boot_id);
}

void lasting_add_to_state(const Host *host, const json_t *lasting, State *state)
{
    size_t index, account_count = state->records.count;
    json_t *object;

    json_array_foreach(json_object_get(lasting, "clusters"), index, object) {
        Record cluster = record_from_json(host, object);
        if (!file_is_of_this_boot(lasting, host))
            cluster.ran_last_boot = TAKE(cluster.ran, false);
        if (!find_record(state->records.items, account_count, &cluster.identity))
            *ADD_TO(state->records) = cluster;
    }
    json_array_foreach(json_object_get(lasting, "promises"), index, object) {
        Record promise = record_from_json(host, object);
        if (find_record(state->records.items, account_count, &promise.identity))
            continue;
        Record *known = find_record(state->records.items, state->records.count, &promise.identity);
        if (known)
            known->promised = promise.promised;
        else if (promise.identity.kind == CONSUMER_RESERVE)
            *ADD_TO(state->records) = promise;
    }
}
