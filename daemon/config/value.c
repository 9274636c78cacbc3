/* A parser for each kind of value. */
#include <limits.h>
#include <strings.h>

#include "base/text.h"
#include "config/config.h"
#include "config/syntax.h"
#include "plan/policy.h"

#define DIGITS "0123456789"
#define ACCOUNT_BYTES_MAX 255

static const char *store_text(void *member, const char *text)
{
    free(*(char **)member);
    *(char **)member = *text ? text_copy(text) : NULL;
    return NULL;
}

/* `words` ends with NULL. */
static int word_index(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], text) == 0)
            return i;
    return -1;
}

static const char *parse_size(char *text, void *member)
{
    switch (size_parse(*text ? text : "0", member)) {
    case 0:
        return NULL;
    case -EDOM:
        return "has no unit; add one, as in 512MB or 8GB";
    case -ERANGE:
        return "is more than any machine has; check the number and its unit";
    default:
        return "is not a size; write it as 512MB or 1.5GB";
    }
}

static const char *parse_page_size(char *text, void *member)
{
    const char *problem = parse_size(text, member);

    if (!problem && *text && __builtin_popcountll(*(uint64_t *)member) != 1)
        return "is not a power of two; write a page size such as 2MB or 1GB";
    return problem;
}

static const char *parse_amount(char *text, void *member)
{
    Amount *amount = member;
    size_t whole = strspn(text, DIGITS), fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *unit = text + whole + (fraction ? fraction + 1 : 0);

    *amount = (Amount){ 0 };
    if (whole + fraction == 0 || !text_equal(unit + strspn(unit, " \t"), "%")) {
        int r = size_parse(text, &amount->bytes);
        if (r == -EDOM)
            return "has no unit; add one, as in 75% or 24GB";
        if (r == -EINVAL)
            return "is not a size; write 75% or 24GB";
        return parse_size(text, &amount->bytes);
    }
    if (fraction > 2)
        return "has more than two decimals; round it, or write a size such as 24GB";

    uint64_t permyriad = size_mul(strtoull(text, NULL, 10), 100);
    for (size_t i = 0; i < fraction; i++)
        permyriad = size_add(permyriad, (uint64_t)(text[whole + 1 + i] - '0') * (i ? 1 : 10));
    if (permyriad > 10000)
        return "is more than all of the memory; write 100% at most";
    amount->permyriad = (unsigned)permyriad;
    return NULL;
}

bool config_parse_amount(const char *text, Amount *ret)
{
    AUTO_FREE char *copy = text_copy(text);

    return !parse_amount(copy, ret);
}

static const char *parse_wait(char *text, void *member)
{
    *(uint64_t *)member = RETURN_NEVER;
    int r = strcasecmp(text, "never") == 0 ? 0 : duration_parse(text, member);
    if (r == -EDOM)
        return "has no unit; add one, as in 30s, 15min or 2h, or write never";
    if (r == -ERANGE)
        return "is more than a year; write a shorter time, or never";
    return r < 0 ? "is not a duration; write a whole number and a unit, as in 30s, 15min or 2h, or never"
                 : NULL;
}

static const char *parse_boolean(char *text, void *member)
{
    static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1", NULL };
    int index = word_index(words, text);

    *(bool *)member = index % 2 == 1;
    return index < 0 ? "is not a choice here; write yes or no" : NULL;
}

static const char *parse_drop_caches(char *text, void *member)
{
    static const char *const words[] = { [DROP_CACHES_STARTING] = "starting",
                                         [DROP_CACHES_ALWAYS] = "always",
                                         [DROP_CACHES_NEVER] = "never",
                                         NULL };
    int index = word_index(words, text);

    if (index < 0)
        return "is not a choice here; write starting, always or never";
    *(DropCaches *)member = (DropCaches)index;
    return NULL;
}

static const char *parse_on_demand(char *text, void *member)
{
    static const char *const words[] = {
        [ON_DEMAND_NEVER] = "never", [ON_DEMAND_PENDING] = "pending", [ON_DEMAND_ALWAYS] = "always", NULL
    };
    int index = word_index(words, text);

    if (index < 0)
        return "is not a choice here; write pending, always or never";
    *(OnDemand *)member = (OnDemand)index;
    return NULL;
}

static const char *parse_thp(char *text, void *member)
{
    static const char *const words[] = { "madvise", "never", "always", "keep", NULL };
    int index = word_index(words, text);

    return index < 0 ? "is not a choice here; write madvise, never, always or keep"
                     : store_text(member, words[index]);
}

static const char *parse_thp_shmem(char *text, void *member)
{
    static const char *const words[] = { "keep", "advise", NULL };
    int index = word_index(words, text);

    *(bool *)member = index == 1;
    return index < 0 ? "is not a choice here; write advise or keep" : NULL;
}

static const char *parse_integer(char *text, void *member)
{
    uint64_t magnitude;

    if (number_parse(text + (*text == '-' || *text == '+'), &magnitude) < 0 || magnitude > INT_MAX)
        return "is not a whole number within 2147483647 of 0; write one such as 10 or -1";
    *(int *)member = *text == '-' ? -(int)magnitude : (int)magnitude;
    return NULL;
}

static const char *parse_nodes(char *text, void *member)
{
    *(NodeSet *)member = NODES_ALL;
    int r = strcasecmp(text, "all") == 0 ? 0 : nodes_parse(text, member);
    if (r == -ERANGE)
        return "names a node above 63; list lower ones, or write all";
    return r < 0 ? "is not a list of NUMA nodes; write all, 0-1 or 0,2" : NULL;
}

void value_tidy_path(char *path)
{
    char *out = path;

    for (const char *in = path; *in; in++)
        if (*in != '/' || (in[1] != '/' && (in[1] || out == path)))
            *out++ = *in;
    *out = '\0';
}

static const char *parse_path(char *text, void *member)
{
    if (*text && *text != '/')
        return "is not an absolute path; start it with /";
    value_tidy_path(text);
    if (strlen(text) >= PATH_BYTES)
        return "is longer than PostgreSQL's limit of 1023 bytes; use a shorter path";
    return store_text(member, text);
}

static bool could_be_account(const char *text)
{
    if (!text[strspn(text, DIGITS)])
        return strtoull(text, NULL, 10) < UINT32_MAX;
    return *text != '-' && !strpbrk(text, ":,/\"'") && strlen(text) <= ACCOUNT_BYTES_MAX;
}

static const char *parse_user(char *text, void *member)
{
    return could_be_account(text) ? store_text(member, text) : "is not a user; write one name or uid";
}

static const char *parse_group(char *text, void *member)
{
    static const char *const words[] = { "auto", "keep", NULL };
    int index = word_index(words, text);

    if (!could_be_account(text))
        return "is not a group; write auto, keep, or one name or gid";
    return store_text(member, index < 0 ? text : words[index]);
}

static const char *parse_users(char *text, void *member)
{
    words_free(member);
    for (const char *user; (user = strsep(&text, ", \t\"'"));) {
        if (!could_be_account(user))
            return "is not a list of users; write names or uids, with commas or blanks between them";
        if (*user)
            words_add(member, user);
    }
    return NULL;
}

static const char *parse_options(char *text, void *member)
{
    words_free(member);
    return words_split(member, text) < 0 ? "has an open quote; close it" : NULL;
}

const ValueType TYPE_AMOUNT = { parse_amount, .style = VALUE_WORD };
const ValueType TYPE_BOOLEAN = { parse_boolean, .style = VALUE_WORD };
const ValueType TYPE_DROP_CACHES = { parse_drop_caches, .style = VALUE_WORD };
const ValueType TYPE_GROUP = { parse_group, .style = VALUE_WORD };
const ValueType TYPE_INTEGER = { parse_integer, .style = VALUE_WORD };
const ValueType TYPE_NODES = { parse_nodes, .style = VALUE_WORD };
const ValueType TYPE_ON_DEMAND = { parse_on_demand, .style = VALUE_WORD };
const ValueType TYPE_OPTIONS = { parse_options, .style = VALUE_COMMAND };
const ValueType TYPE_PAGE_SIZE = { parse_page_size, .style = VALUE_WORD };
const ValueType TYPE_PATH = { parse_path, .style = VALUE_TEXT };
const ValueType TYPE_SIZE = { parse_size, .style = VALUE_WORD };
const ValueType TYPE_THP = { parse_thp, .style = VALUE_WORD };
const ValueType TYPE_THP_SHMEM = { parse_thp_shmem, .style = VALUE_WORD };
const ValueType TYPE_USER = { parse_user, .style = VALUE_WORD };
/* `users =` names nobody. To take it for the default would serve a user who was meant to be left out. */
const ValueType TYPE_USERS = { parse_users, .style = VALUE_WORD, .may_be_empty = true };
const ValueType TYPE_WAIT = { parse_wait, .style = VALUE_WORD };
