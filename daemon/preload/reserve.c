/* The calls to the daemon. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/numa.h"
#include "preload/preload.h"

#define TIMEOUT_SECONDS 30 /* half of what pg_ctl waits */
#define SIGN_OF_LIFE_USEC SECONDS(5)
#define BRIEF_WAIT_USEC MSEC(800) /* for a start whose pages are there */

typedef struct {
    char text[4 * PATH_BYTES];
} Reply;

const char *runtime_directory(void)
{
    const char *given = getenv("HUGEKEEP_RUNTIME_DIR");
    return given && *given ? given : "/run/hugekeep";
}

static uint64_t timeout_usec(void)
{
    const char *given = getenv("HUGEKEEP_TIMEOUT");
    char *end;

    if (!given || !*given)
        return SECONDS(TIMEOUT_SECONDS);
    double seconds = strtod(given, &end);
    if (!*end && seconds >= 0 && seconds <= 86400)
        return (uint64_t)(seconds * 1e6);
    say("HUGEKEEP_TIMEOUT: \"%s\" is not a number of seconds; using %d", given, TIMEOUT_SECONDS);
    return SECONDS(TIMEOUT_SECONDS);
}

uint64_t reserve_deadline(void)
{
    uint64_t wait_usec = timeout_usec();
    return wait_usec ? now_usec() + wait_usec : 0;
}

static int connect_by(uint64_t deadline_usec)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    if (!PRINT(address.sun_path, "%s/hugekeep.sock", runtime_directory()))
        return -ENAMETOOLONG;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    while (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        if (errno != EAGAIN)
            return errno == ENOENT || errno == ENOTDIR ? -ECONNREFUSED : -errno;
        if (!msec_until(deadline_usec))
            return -ETIMEDOUT;
        poll(NULL, 0, 10); /* the backlog is full */
    }
    return TAKE(fd, -1);
}

static int call(int fd, const char *message, uint64_t deadline_usec, Reply *ret)
{
    /* It fits an empty socket whole. If the daemon has hung up, its last word is still there to read. */
    send(fd, message, strlen(message) + 1, MSG_NOSIGNAL);

    for (size_t length = 0; length < sizeof ret->text;) {
        int msec = msec_until(deadline_usec);
        if (!msec)
            return -ETIMEDOUT;
        poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, msec);
        ssize_t got = recv(fd, ret->text + length, sizeof ret->text - length, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return -ECONNRESET;
        length += (size_t)MAX(got, 0);
        if (memchr(ret->text, '\0', length))
            return 0;
    }
    return -EMSGSIZE;
}

static Message format_call(const char *method, const Segment *segment)
{
    NodeSet nodes = numa_bound_nodes();

    return message_format("{\"method\":\"io.hugekeep.%s\",\"parameters\":{\"size_bytes\":%" PRIu64
                          ",\"page_bytes\":%" PRIu64 ",\"nodes\":%s}}",
                          method, segment->pages * segment->page_bytes, segment->page_bytes,
                          nodes ? MESSAGE("\"%s\"", nodes_text(nodes).text) : "null");
}

/* It is only quoted in a message, so it needs no parser and keeps its escapes. */
static Message reason_in(const Reply *reply)
{
    static const char *const keys[] = { "\"reason\":\"", "\"message\":\"", "\"error\":\"" };

    FOR_EACH(key, keys, ARRAY_SIZE(keys)) {
        const char *found = strstr(reply->text, *key);
        if (!found)
            continue;
        const char *start = found + strlen(*key), *end = start;
        while (*end && *end != '"')
            end += end[0] == '\\' && end[1] ? 2 : 1;
        return message_format("%.*s", (int)MIN(end - start, PATH_BYTES), start);
    }
    return (Message){ "" };
}

/* Quotes inside a string are escaped, so only the member itself can match. */
static int pages_in(const Reply *reply, const char *key, uint64_t *ret_pages)
{
    const char *found = strstr(reply->text, key);
    char *end;

    if (!found)
        return -EBADMSG;
    double pages = strtod(found + strlen(key), &end);
    if (end == found + strlen(key) || !(pages >= 0 && pages <= (double)SIZE_BYTES_MAX))
        return -EBADMSG;
    *ret_pages = (uint64_t)pages;
    return 0;
}

/* Sends the call with no GetInfo before it, so that a daemon that is held up still finds the call when it
 * goes on. */
static int ask_briefly(const char *message, uint64_t deadline_usec, Reply *ret)
{
    AUTO_CLOSE int fd = connect_by(deadline_usec);
    return fd < 0 ? fd : call(fd, message, deadline_usec, ret);
}

/* Growing a pool may take long, so the call gets the whole deadline. A GetInfo comes first, which a working
 * daemon answers at once, so that a hung one is given up on early. */
static int ask_patiently(const char *message, uint64_t deadline_usec, Reply *ret)
{
    uint64_t now = now_usec(), greeted_by_usec = MIN(deadline_usec, now + SIGN_OF_LIFE_USEC);

    AUTO_CLOSE int fd = connect_by(greeted_by_usec);
    int r = fd < 0 ? fd : call(fd, "{\"method\":\"org.varlink.service.GetInfo\"}", greeted_by_usec, ret);
    return r == 0 && !*reason_in(ret).text ? call(fd, message, deadline_usec, ret) : r;
}

static int ask(const char *method, const Segment *segment, Reply *ret)
{
    if (!segment->deadline_usec)
        return -ECONNREFUSED;

    Message message = format_call(method, segment);
    /* The pool has the pages, so the start does not wait long. The daemon is asked all the same, as it may
     * have meant them for a neighbour. */
    if (segment->pages <= pool_free_pages(segment->page_bytes)) {
        uint64_t soon_usec = now_usec() + BRIEF_WAIT_USEC;
        int r = ask_briefly(message.text, MIN(segment->deadline_usec, soon_usec), ret);
        /* Another server may have taken them meanwhile. */
        if (r != -ETIMEDOUT || segment->pages <= pool_free_pages(segment->page_bytes))
            return r;
    }
    return ask_patiently(message.text, segment->deadline_usec, ret);
}

int ask_for_offer(const Segment *segment, Offer *ret)
{
    Reply reply;

    int r = msec_until(segment->deadline_usec) ? ask("Ask", segment, &reply) : -ETIMEDOUT;
    if (r < 0)
        return r;
    /* An older daemon does not tell. */
    if (pages_in(&reply, "\"granted_pages\":", &ret->own) < 0)
        ret->own = 0;
    return pages_in(&reply, "\"unclaimed\":", &ret->unclaimed);
}

int reserve_pages(const Segment *segment, Message *ret_problem)
{
    Reply reply;

    int r = ask("Reserve", segment, &reply);
    if (r == 0)
        *ret_problem = reason_in(&reply);
    else if (r == -ECONNREFUSED)
        *ret_problem = (Message){ "" };
    else
        *ret_problem = message_format("%s; see `hugekeep status`",
                                      r == -ETIMEDOUT ? "it did not answer in time" : strerror(-r));
    return r;
}
