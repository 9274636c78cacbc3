/* A Report as JSON, by the table in fields.c. */
#include "report/fields.h"
#include "report/json.h"
#include "report/shape.h"

static json_t *object_to_json(const Shape *shape, const void *object, View view);

static json_t *text_never_null(const char *text)
{
    return text[0] ? json_text(text) : json_string("");
}

static json_t *words_to_json(const Words *words)
{
    json_t *array = json_array();

    FOR_EACH_IN(word, *words)
        json_array_append_new(array, text_never_null(*word));
    return array;
}

static json_t *nodes_to_json(const NodesReport *nodes)
{
    if (!nodes->known)
        return json_null();

    json_t *array = json_array();
    for (unsigned node = 0; node < NODES_MAX; node++)
        if (nodes_have(nodes->nodes, node))
            json_array_append_new(array, json_integer(node));
    return array;
}

static json_t *list_to_json(const Shape *shape, AnyList list, View view)
{
    json_t *array = json_array();

    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(array, object_to_json(shape, list.items + i * shape->bytes, view));
    return array;
}

static json_t *member_to_json(const Field *field, const void *member, View view)
{
    switch (field->kind) {
    case KIND_NUMBER:
        return json_count(*(const uint64_t *)member);
    case KIND_COUNT: {
        const Count *count = member;
        return json_count_if(count->known || field->never_null, count->value);
    }
    case KIND_BOOL:
        return json_boolean(*(const bool *)member);
    case KIND_TRUTH: {
        const Truth *truth = member;
        return json_boolean_if(*truth != TRUTH_UNKNOWN, *truth == TRUTH_YES);
    }
    case KIND_TEXT:
        return field->never_null ? text_never_null(member) : json_text(member);
    case KIND_CHOICE: {
        const unsigned *choice = member;
        return *choice ? json_string(field->names[*choice]) : json_null();
    }
    case KIND_REASON:
        return json_text(reason_text(member).text);
    case KIND_WORDS:
        return words_to_json(member);
    case KIND_NODES:
        return nodes_to_json(member);
    case KIND_OBJECT:
        return object_to_json(field->shape, member, view);
    case KIND_OBJECT_IF_KNOWN:
        return *(const bool *)member ? object_to_json(field->shape, member, view) : json_null();
    case KIND_LIST:
        return list_to_json(field->shape, list_at(member), view);
    }
    return json_null();
}

static json_t *object_to_json(const Shape *shape, const void *object, View view)
{
    json_t *json = json_object();

    FOR_EACH(field, shape->fields, shape->count)
        if (field->views & view)
            json_object_set_new(json, field->key,
                                member_to_json(field, (const char *)object + field->offset, view));
    return json;
}

json_t *report_to_json(const Report *report, View view)
{
    return object_to_json(&REPORT_SHAPE, report, view);
}

json_t *answer_to_json(const Answer *answer)
{
    return object_to_json(&ANSWER_SHAPE, answer, VIEW_STATUS);
}
