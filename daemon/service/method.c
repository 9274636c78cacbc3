#include "service/method.h"

#include "report/json.h"

static const char *const NAMES[METHOD_COUNT] = {
    [METHOD_STATUS] = "io.hugekeep.GetStatus",
    [METHOD_ASK] = "io.hugekeep.Ask",
    [METHOD_RESERVE] = "io.hugekeep.Reserve",
    [METHOD_APPLY] = "io.hugekeep.Apply",
};

static json_t *node_list(NodeSet nodes)
{
    char list[3 * NODES_MAX] = "", *out = list;

    for (unsigned node = 0; node < NODES_MAX; node++)
        if (nodes_have(nodes, node))
            out += sprintf(out, "%s%u", *list ? "," : "", node);
    return json_text(list);
}

char *method_format_call(Method method, const Question *question)
{
    json_t *parameters = must(json_object());

    if (question) {
        json_object_set_new(parameters, "size_bytes",
                            json_count_if(question->size_bytes, question->size_bytes));
        json_object_set_new(parameters, "page_bytes",
                            json_count_if(question->page_bytes, question->page_bytes));
        json_object_set_new(parameters, "cluster", json_text(question->cluster));
        json_object_set_new(parameters, "data_directory", json_text(question->data_directory));
        json_object_set_new(parameters, "nodes", node_list(question->nodes));
    }
    json_auto_t *call = json_pack("{ss so}", "method", NAMES[method], "parameters", parameters);
    return must(json_dumps(call, JSON_COMPACT));
}
