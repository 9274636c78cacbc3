#include "base/text.h"
#include "report/fields.h"
#include "report/json.h"
#include "service/server/parts.h"
#include "service/varlink.h"

#define QUESTION_TYPE                                                                                  \
    "(size_bytes: ?int, page_bytes: ?int, cluster: ?string, data_directory: ?string, nodes: ?string, " \
    "partial: ?bool)"

static char *describe_hugekeep(void)
{
    AUTO_FREE char *types = describe_types();
    AUTO_FREE char *pools = describe_report(VIEW_POOLS);
    AUTO_FREE char *status = describe_report(VIEW_STATUS);
    AUTO_FREE char *plan = describe_report(VIEW_PLAN);
    AUTO_FREE char *answer = describe_answer();

    return text_format(
        "# Huge pages for PostgreSQL. Counts are in pages, and what is not known is null.\n"
        "interface io.hugekeep\n"
        "\n"
        "%s"
        "# The pools, read from the kernel on each call.\n"
        "method GetPools() -> %s\n"
        "\n"
        "# The pools, the kernel's settings and the clusters.\n"
        "method GetStatus() -> %s\n"
        "\n"
        "# Would this allocation get huge pages now? Give size_bytes, cluster or data_directory,\n"
        "# and not both of the last two. nodes is a list of NUMA nodes, such as 0-1.\n"
        "method Ask" QUESTION_TYPE " -> %s\n"
        "\n"
        "# The same, after growing the pool. For root, and for owners on behalf of their own clusters.\n"
        "# With partial, a pool that cannot grow by all of it grows as far as it may; see unclaimed.\n"
        "method Reserve" QUESTION_TYPE " -> %s\n"
        "\n"
        "# Reads the config again, and carries the whole plan out. For root.\n"
        "method Apply() -> %s\n"
        "\n"
        "error PermissionDenied (message: string)\n"
        "\n"
        "error NoSuchCluster (message: string)\n"
        "\n"
        "error InvalidRequest (message: string)\n"
        "\n"
        "# Nothing was done; try again.\n"
        "error Busy (message: string)\n"
        "\n"
        "# With try_again, the work was cut off, and the same call may well succeed.\n"
        "error Failed (message: string, try_again: ?bool)\n",
        types, pools, status, answer, answer, plan);
}

static const char SERVICE[] = "# What every Varlink service answers.\n"
                              "interface org.varlink.service\n"
                              "\n"
                              "method GetInfo() -> (vendor: string, product: string, version: string, url: "
                              "string, interfaces: []string)\n"
                              "\n"
                              "method GetInterfaceDescription(interface: string) -> (description: string)\n"
                              "\n"
                              "error InterfaceNotFound (interface: string)\n"
                              "\n"
                              "error MethodNotFound (method: string)\n"
                              "\n"
                              "error MethodNotImplemented (method: string)\n"
                              "\n"
                              "error InvalidParameter (parameter: string)\n";

static bool description_exists(const char *interface)
{
    return text_equal(interface, "io.hugekeep") || text_equal(interface, "org.varlink.service");
}

/* An interface's definition in Varlink's own language, which the caller frees. NULL for an interface that
 * is not served. */
static char *description_make(const char *interface)
{
    if (text_equal(interface, "io.hugekeep"))
        return describe_hugekeep();
    return description_exists(interface) ? text_copy(SERVICE) : NULL;
}

/* Each of these reads one method's parameters. It returns the reply if that is known already, as for an
 * invalid parameter or for GetInfo. It returns NULL if the call is valid and has yet to be answered. */
static json_t *read_interface(const json_t *parameters, Question *question);
static json_t *read_question(const json_t *parameters, Question *question);
static json_t *reply_info(const json_t *parameters, Question *question);

static const char *const NOTHING[] = { NULL };
static const char *const INTERFACE[] = { "interface", NULL };
static const char *const QUESTION[] = { "size_bytes", "page_bytes", "cluster", "data_directory",
                                        "nodes",      "partial",    NULL };

typedef struct {
    const char *name;
    const char *const *parameters;
    json_t *(*read)(const json_t *parameters, Question *question);
    CallKind kind;
    Method method; /* for CALL_KEEPER */
} MethodRow;

static const MethodRow METHODS[] = {
    { "io.hugekeep.GetPools", NOTHING, NULL, CALL_POOLS, 0 },
    { "io.hugekeep.GetStatus", NOTHING, NULL, CALL_KEEPER, METHOD_STATUS },
    { "io.hugekeep.Ask", QUESTION, read_question, CALL_KEEPER, METHOD_ASK },
    { "io.hugekeep.Reserve", QUESTION, read_question, CALL_KEEPER, METHOD_RESERVE },
    { "io.hugekeep.Apply", NOTHING, NULL, CALL_KEEPER, METHOD_APPLY },
    { "org.varlink.service.GetInfo", NOTHING, reply_info, CALL_ANSWERED, 0 },
    { "org.varlink.service.GetInterfaceDescription", INTERFACE, read_interface, CALL_ANSWERED, 0 },
};

/* A member of a JSON object. One that is null counts as absent, and gives NULL too. */
static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static json_t *invalid(const char *parameter)
{
    return varlink_standard_error("InvalidParameter", "parameter", parameter);
}

static json_t *reply_info(const json_t *parameters, Question *question)
{
    (void)parameters, (void)question;
    return varlink_reply(json_pack("{ss ss ss ss s[ss]}", "vendor", "hugekeep", "product", "hugekeep",
                                   "version", VERSION, "url", "man:hugekeep(8)", "interfaces", "io.hugekeep",
                                   "org.varlink.service"));
}

static json_t *read_interface(const json_t *parameters, Question *question)
{
    const char *interface = json_string_value(member(parameters, "interface"));

    (void)question;
    if (!interface)
        return invalid("interface");
    AUTO_FREE char *description = description_make(interface);
    if (!description)
        return varlink_standard_error("InterfaceNotFound", "interface", interface);
    return varlink_reply(json_pack("{ss}", "description", description));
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

static json_t *read_question(const json_t *parameters, Question *question)
{
    const json_t *nodes = member(parameters, "nodes"), *partial = member(parameters, "partial");

    if (!read_bytes(member(parameters, "size_bytes"), &question->size_bytes))
        return invalid("size_bytes");
    if (!read_bytes(member(parameters, "page_bytes"), &question->page_bytes))
        return invalid("page_bytes");
    if (!read_text(member(parameters, "cluster"), question->cluster))
        return invalid("cluster");
    if (!read_text(member(parameters, "data_directory"), question->data_directory) ||
        (*question->data_directory && (*question->data_directory != '/' || *question->cluster)))
        return invalid("data_directory");
    if (nodes && nodes_parse(json_string_at(parameters, "nodes"), &question->nodes) < 0)
        return invalid("nodes");
    if (partial && !json_is_boolean(partial))
        return invalid("partial");
    question->partial = json_is_true(partial);
    if (!question->size_bytes && !*question->cluster && !*question->data_directory)
        return invalid("size_bytes");
    return NULL;
}

static json_t *refuse_method(const char *name)
{
    const char *dot = strrchr(name, '.');
    AUTO_FREE char *interface = must(strndup(name, dot ? (size_t)(dot - name) : 0));

    if (dot && !description_exists(interface))
        return varlink_standard_error("InterfaceNotFound", "interface", interface);
    return varlink_standard_error("MethodNotFound", "method", name);
}

static json_t *read_parameters(const MethodRow *row, json_t *parameters, Question *question)
{
    const char *key;
    const json_t *value;

    if (parameters && !json_is_object(parameters))
        return invalid("parameters");
    json_object_foreach(parameters, key, value) {
        const char *const *known = row->parameters;
        while (*known && !text_equal(*known, key))
            known++;
        if (!*known && !json_is_null(value))
            return invalid(key);
    }
    return row->read ? row->read(parameters, question) : NULL;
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

    FOR_EACH(row, METHODS, ARRAY_SIZE(METHODS))
        if (text_equal(row->name, name)) {
            call->kind = row->kind;
            call->method = row->method;
            return read_parameters(row, member(object, "parameters"), &call->question);
        }
    return refuse_method(name);
}

/* Whether a message nests more than CALL_DEPTH_MAX objects or arrays. This is checked before the message
 * is parsed, since jansson recurses for each level, and allows 2048 of them. */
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
