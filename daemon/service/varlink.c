#include <sys/socket.h>

#include "report/json.h"
#include "service/varlink.h"

static const struct {
    int code;
    const char *name;
} ERRORS[] = {
    { -EPERM, "io.hugekeep.PermissionDenied" },
    { -ESRCH, "io.hugekeep.NoSuchCluster" },
    { -EINVAL, "io.hugekeep.InvalidRequest" },
    { -EBUSY, "io.hugekeep.Busy" },
};

json_t *varlink_reply(json_t *parameters)
{
    return must(json_pack("{so}", "parameters", parameters ? parameters : json_object()));
}

static json_t *error_reply(const char *name, const char *parameter, const char *value)
{
    AUTO_FREE char *text = text_to_utf8(value ? value : "");
    return must(json_pack("{ss s{ss}}", "error", name, "parameters", parameter, text));
}

json_t *varlink_failure(int code, const char *message)
{
    FOR_EACH(known, ERRORS, ARRAY_SIZE(ERRORS))
        if (known->code == code)
            return error_reply(known->name, "message", message);

    json_t *reply = error_reply("io.hugekeep.Failed", "message", message);
    if (code == -EAGAIN)
        json_object_set_new(json_object_get(reply, "parameters"), "try_again", json_true());
    return reply;
}

char *varlink_text(json_t *reply)
{
    char *text = must(json_dumps(reply, JSON_COMPACT));

    json_decref(reply);
    return text;
}

json_t *varlink_standard_error(const char *name, const char *parameter, const char *value)
{
    AUTO_FREE char *full_name = text_format("org.varlink.service.%s", name);
    return error_reply(full_name, parameter, value);
}

int varlink_error_code(const json_t *reply, Error *error)
{
    const char *name = json_string_value(json_object_get(reply, "error"));
    const json_t *parameters = json_object_get(reply, "parameters");
    Error message;

    if (!name)
        return 0;
    if (text_equal(name, "org.varlink.service.InvalidParameter"))
        return error_set(error, -EINVAL, "the daemon refuses the parameter %s",
                         json_string_at(parameters, "parameter"));
    json_get_text(json_object_get(parameters, "message"), message.text, sizeof message.text);

    int code = json_true_at(parameters, "try_again") ? -EAGAIN : -EIO;
    FOR_EACH(known, ERRORS, ARRAY_SIZE(ERRORS))
        if (text_equal(known->name, name))
            code = known->code;
    return error_set(error, code, "%s", *message.text ? message.text : name);
}

int inbox_receive(Inbox *inbox, int fd, size_t bytes_max)
{
    char chunk[16 << 10];

    if (inbox->count >= bytes_max)
        return -EMSGSIZE;
    ssize_t got = recv(fd, chunk, MIN(sizeof chunk, bytes_max - inbox->count), MSG_DONTWAIT);
    if (got <= 0)
        return got < 0 ? -errno : 0;
    inbox->bytes = must(realloc(inbox->bytes, inbox->count + (size_t)got));
    memcpy(inbox->bytes + inbox->count, chunk, (size_t)got);
    inbox->count += (size_t)got;
    return (int)got;
}

const char *inbox_peek(const Inbox *inbox)
{
    return inbox->count && memchr(inbox->bytes, '\0', inbox->count) ? inbox->bytes : NULL;
}

void inbox_pop(Inbox *inbox)
{
    size_t taken = strlen(inbox->bytes) + 1;

    inbox->count -= taken;
    if (inbox->count)
        memmove(inbox->bytes, inbox->bytes + taken, inbox->count);
    else
        inbox_free(inbox);
}

void inbox_free(Inbox *inbox)
{
    free(inbox->bytes);
    *inbox = (Inbox){ 0 };
}

static const char *const NAMES[METHOD_COUNT] = {
    [METHOD_STATUS] = "io.hugekeep.GetStatus",
    [METHOD_ASK] = "io.hugekeep.Ask",
    [METHOD_RESERVE] = "io.hugekeep.Reserve",
    [METHOD_APPLY] = "io.hugekeep.Apply",
};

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
        json_object_set_new(parameters, "nodes", json_text(nodes_text(question->nodes).text));
    }
    json_auto_t *call = json_pack("{ss so}", "method", NAMES[method], "parameters", parameters);
    return must(json_dumps(call, JSON_COMPACT));
}
