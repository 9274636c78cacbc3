#include "service/call.h"

#include "postgres/json.h"
#include "service/description.h"
#include "service/varlink.h"

/* Each returns the reply if the parameters settle it, and otherwise NULL. */
static json_t *read_interface(const json_t *parameters, Request *request);
static json_t *read_question(const json_t *parameters, Request *request);
static json_t *reply_info(const json_t *parameters, Request *request);

static const char *const NOTHING[] = { NULL };
static const char *const INTERFACE[] = { "interface", NULL };
static const char *const QUESTION[] = {
    "size_bytes", "page_bytes", "cluster", "data_directory", "nodes", NULL
};

typedef struct {
    const char *name;
    const char *const *parameters;
    json_t *(*read)(const json_t *parameters, Request *request);
    CallKind kind;
    RequestKind request; /* for CALL_KEEPER */
} Method;

static const Method METHODS[] = {
    { "io.hugekeep.GetPools", NOTHING, NULL, CALL_POOLS, 0 },
    { "io.hugekeep.GetStatus", NOTHING, NULL, CALL_KEEPER, REQUEST_STATUS },
    { "io.hugekeep.Ask", QUESTION, read_question, CALL_KEEPER, REQUEST_ASK },
    { "io.hugekeep.Reserve", QUESTION, read_question, CALL_KEEPER, REQUEST_RESERVE },
    { "io.hugekeep.Apply", NOTHING, NULL, CALL_KEEPER, REQUEST_APPLY },
    { "org.varlink.service.GetInfo", NOTHING, reply_info, CALL_ANSWERED, 0 },
    { "org.varlink.service.GetInterfaceDescription", INTERFACE, read_interface, CALL_ANSWERED, 0 },
};

/* null is the same as absent. */
static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static json_t *invalid(const char *parameter)
{
    return varlink_standard_error("InvalidParameter", "parameter", parameter);
}

static json_t *reply_info(const json_t *parameters, Request *request)
{
    (void)parameters, (void)request;
    return varlink_reply(json_pack("{ss ss ss ss s[ss]}", "vendor", "hugekeep", "product", "hugekeep",
                                   "version", VERSION, "url", "man:hugekeep(8)", "interfaces", "io.hugekeep",
                                   "org.varlink.service"));
}

static json_t *read_interface(const json_t *parameters, Request *request)
{
    const char *interface = json_string_value(member(parameters, "interface"));

    (void)request;
    if (!interface)
        return invalid("interface");
    const char *description = description_find(interface);
    return description ? varlink_reply(json_pack("{ss}", "description", description))
                       : varlink_standard_error("InterfaceNotFound", "interface", interface);
}

static bool read_bytes(const json_t *value, uint64_t *ret_bytes)
{
    *ret_bytes = (uint64_t)json_integer_value(value);
    return !value || (*ret_bytes > 0 && *ret_bytes <= SIZE_BYTES_MAX);
}

static bool read_text(const json_t *value, char buffer[PATH_BYTES])
{
    return !value || (json_get_text(value, buffer, PATH_BYTES) && *buffer);
}

static json_t *read_question(const json_t *parameters, Request *request)
{
    const json_t *nodes = member(parameters, "nodes");

    if (!read_bytes(member(parameters, "size_bytes"), &request->size_bytes))
        return invalid("size_bytes");
    if (!read_bytes(member(parameters, "page_bytes"), &request->page_bytes))
        return invalid("page_bytes");
    if (!read_text(member(parameters, "cluster"), request->cluster))
        return invalid("cluster");
    if (!read_text(member(parameters, "data_directory"), request->data_directory) ||
        (*request->data_directory && (*request->data_directory != '/' || *request->cluster)))
        return invalid("data_directory");
    if (nodes && nodes_parse(json_string_at(parameters, "nodes"), &request->nodes) < 0)
        return invalid("nodes");
    return request->size_bytes || *request->cluster || *request->data_directory ? NULL
                                                                                : invalid("size_bytes");
}

static json_t *refuse_method(const char *name)
{
    const char *dot = strrchr(name, '.');
    AUTO_FREE char *interface = must(strndup(name, dot ? (size_t)(dot - name) : 0));

    return !dot || description_find(interface)
               ? varlink_standard_error("MethodNotFound", "method", name)
               : varlink_standard_error("InterfaceNotFound", "interface", interface);
}

static json_t *read_parameters(const Method *method, json_t *parameters, Request *request)
{
    const char *key;
    const json_t *value;

    if (parameters && !json_is_object(parameters))
        return invalid("parameters");
    json_object_foreach(parameters, key, value) {
        const char *const *known = method->parameters;
        while (*known && !text_equal(*known, key))
            known++;
        if (!*known && !json_is_null(value))
            return invalid(key);
    }
    return method->read ? method->read(parameters, request) : NULL;
}

static json_t *read_call(const json_t *object, Call *call)
{
    static const char *const flags[] = { "oneway", "more", "upgrade" };
    const char *name = json_string_at(object, "method");

    call->oneway = json_true_at(object, "oneway");
    FOR_EACH(flag, flags, ARRAY_SIZE(flags))
        if (member(object, *flag) && !json_is_boolean(member(object, *flag)))
            return invalid(*flag);
    if (json_true_at(object, "upgrade"))
        return invalid("upgrade");

    FOR_EACH(method, METHODS, ARRAY_SIZE(METHODS))
        if (text_equal(method->name, name)) {
            call->kind = method->kind;
            call->request.kind = method->request;
            return read_parameters(method, member(object, "parameters"), &call->request);
        }
    return refuse_method(name);
}

/* jansson recurses, and its own limit is 2048 levels. */
static bool too_deep(const char *message)
{
    bool in_string = false;
    int depth = 0;

    for (const char *at = message; *at && depth <= CALL_DEPTH_MAX; at++)
        if (*at == '"')
            in_string = !in_string;
        else if (in_string)
            at += *at == '\\' && at[1];
        else
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    return depth > CALL_DEPTH_MAX;
}

static json_t *decode(const char *message, Error *error)
{
    json_error_t problem;

    if (too_deep(message)) {
        error_set(error, 0, "the call is nested more than %d levels deep", CALL_DEPTH_MAX);
        return NULL;
    }
    json_auto_t *object = json_loads(message, JSON_REJECT_DUPLICATES, &problem);
    if (json_is_string(json_object_get(object, "method")))
        return TAKE(object, NULL);
    error_set(error, 0, "a call is a JSON object with a method, and ends with a NUL byte: %s",
              object ? "this one names no method" : problem.text);
    return NULL;
}

void call_parse(const char *message, Call *ret)
{
    Error error;
    json_auto_t *object = decode(message, &error);

    memset(ret, 0, sizeof *ret);
    ret->reply = object ? read_call(object, ret) : varlink_failure(-EINVAL, error.text);
    if (ret->reply)
        ret->kind = object ? CALL_ANSWERED : CALL_BROKEN;
}

char *call_format(const Request *request)
{
    const Method *method = METHODS;
    char nodes[3 * NODES_MAX] = "", *out = nodes;

    FOR_EACH(other, METHODS, ARRAY_SIZE(METHODS))
        if (other->kind == CALL_KEEPER && other->request == request->kind)
            method = other;
    for (unsigned node = 0; node < NODES_MAX; node++)
        if (nodes_have(request->nodes, node))
            out += sprintf(out, "%s%u", *nodes ? "," : "", node);

    json_t *parameters =
        method->parameters != QUESTION
            ? json_object()
            : json_pack("{so so so so so}", "size_bytes",
                        json_count_if(request->size_bytes, request->size_bytes), "page_bytes",
                        json_count_if(request->page_bytes, request->page_bytes), "cluster",
                        json_text(request->cluster), "data_directory", json_text(request->data_directory),
                        "nodes", json_text(nodes));
    json_auto_t *call = json_pack("{ss so}", "method", method->name, "parameters", parameters);
    return must(json_dumps(call, JSON_COMPACT));
}
