/* A Report from JSON, by the table in fields.c. The sender may be of another release, so a member that is
 * absent, null or of another type stays unknown, and one that the table lacks is passed over. */
#include "report/fields.h"
#include "report/json.h"
#include "report/shape.h"

static void object_from_json(const Shape *shape, const json_t *json, View view, void *object);

static bool is_count(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static Count count_from_json(const json_t *value)
{
    return count_if(is_count(value), (uint64_t)json_integer_value(value));
}

static unsigned choice_from_json(const char *const *names, const json_t *value)
{
    if (!json_is_string(value))
        return 0;
    for (unsigned choice = 1; names[choice]; choice++)
        if (text_equal(json_string_value(value), names[choice]))
            return choice;
    return 0;
}

static void words_from_json(const json_t *array, Words *words)
{
    json_t *value;
    size_t index;

    json_array_foreach(array, index, value) {
        if (!json_is_string(value))
            continue;
        AUTO_FREE char *text = text_copy(json_string_value(value));
        words_add(words, text_from_utf8(text));
    }
}

static NodesReport nodes_from_json(const json_t *array)
{
    NodesReport report = { .known = json_is_array(array) };
    json_t *value;
    size_t index;

    json_array_foreach(array, index, value)
        if (is_count(value) && json_integer_value(value) < NODES_MAX)
            report.nodes |= UINT64_C(1) << json_integer_value(value);
    return report;
}

static void list_from_json(const Shape *shape, const json_t *array, View view, void *member)
{
    AnyList list = { 0 };
    json_t *value;
    size_t index;

    json_array_foreach(array, index, value) {
        if (!json_is_object(value))
            continue;
        list.items = array_grow(list.items, list.count, shape->bytes);
        object_from_json(shape, value, view, list.items + list.count++ * shape->bytes);
    }
    memcpy(member, &list, sizeof list);
}

static void member_from_json(const Field *field, const json_t *value, View view, void *member)
{
    switch (field->kind) {
    case KIND_NUMBER:
        *(uint64_t *)member = count_from_json(value).value;
        break;
    case KIND_COUNT:
        *(Count *)member = count_from_json(value);
        break;
    case KIND_BOOL:
        *(bool *)member = json_is_true(value);
        break;
    case KIND_TRUTH:
        *(Truth *)member = truth_if(json_is_boolean(value), json_is_true(value));
        break;
    case KIND_TEXT:
        json_get_text(value, member, field->bytes);
        break;
    case KIND_CHOICE:
        *(unsigned *)member = choice_from_json(field->names, value);
        break;
    case KIND_REASON: {
        Reason *reason = member;
        json_get_text(value, reason->cause, sizeof reason->cause);
        break;
    }
    case KIND_WORDS:
        words_from_json(value, member);
        break;
    case KIND_NODES:
        *(NodesReport *)member = nodes_from_json(value);
        break;
    case KIND_OBJECT:
        object_from_json(field->shape, value, view, member);
        break;
    case KIND_OBJECT_IF_KNOWN:
        *(bool *)member = json_is_object(value);
        object_from_json(field->shape, value, view, member);
        break;
    case KIND_LIST:
        list_from_json(field->shape, value, view, member);
        break;
    }
}

static void object_from_json(const Shape *shape, const json_t *json, View view, void *object)
{
    FOR_EACH(field, shape->fields, shape->count) {
        const json_t *value = json_object_get(json, field->key);
        if (value && (field->views & view))
            member_from_json(field, value, view, (char *)object + field->offset);
    }
}

Report report_from_json(const json_t *object, View view)
{
    Report report = { 0 };

    object_from_json(&REPORT_SHAPE, object, view, &report);
    return report;
}

Answer answer_from_json(const json_t *object)
{
    Answer answer = { 0 };

    object_from_json(&ANSWER_SHAPE, object, VIEW_STATUS, &answer);
    return answer;
}
