/* A monitoring plugin: one line with the verdict and perfdata, then each finding with its remedy. */
#include "base/file.h"
#include "cli/findings.h"
#include "postgres/json.h"

#define HEADLINE_FINDINGS_MAX 3
#define HEADLINE_NAME_BYTES_MAX 40

/* A monitor takes whatever follows a '|', on any line, for perfdata. */
static void print_safely(const char *text)
{
    AUTO_FREE char *printable = text_printable(text);

    for (const char *at = printable; *at; at++)
        if (*at == '|')
            fputs("\\x7c", stdout);
        else
            putchar(*at);
}

static size_t count_clusters(const json_t *status, const char *key)
{
    size_t count = 0, index;
    json_t *cluster;

    json_array_foreach(json_object_get(status, "clusters"), index, cluster)
        count += json_true_at(cluster, key);
    return count;
}

static void print_summary(const json_t *status, const json_t *findings)
{
    size_t count = json_array_size(findings), running = count_clusters(status, "running");

    if (!count && !running)
        fputs("no cluster is running", stdout);
    else if (!count)
        printf("%zu of %zu running clusters on huge pages", count_clusters(status, "on_huge_pages"), running);
    for (size_t i = 0; i < MIN(count, HEADLINE_FINDINGS_MAX); i++) {
        const json_t *finding = json_array_get(findings, i);
        const char *name = json_string_at(finding, "cluster");
        size_t cut = size_sub(strlen(name), HEADLINE_NAME_BYTES_MAX);
        printf("%s%s", i ? ", " : "", json_string_at(finding, "id"));
        while ((name[cut] & 0xC0) == 0x80)
            cut++;
        if (*name)
            print_safely(PATH(" (%s%s)", cut ? "..." : "", name + cut));
    }
    if (count > HEADLINE_FINDINGS_MAX)
        printf(" and %zu more", count - HEADLINE_FINDINGS_MAX);
}

/* No label holds a cluster's name, which may be any bytes. */
static void print_perfdata(const json_t *status, const json_t *findings)
{
    static const char *const keys[] = { "total", "available", "surplus", "idle" };
    json_t *pool;
    size_t index;

    printf(" | findings=%zu;;;0 running=%zu;;;0 on_huge_pages=%zu;;;0", json_array_size(findings),
           count_clusters(status, "running"), count_clusters(status, "on_huge_pages"));
    json_array_foreach(json_object_get(status, "pools"), index, pool) {
        uint64_t page_bytes = json_count_at(pool, "page_bytes");
        FOR_EACH(key, keys, ARRAY_SIZE(keys))
            if (json_is_integer(json_object_get(pool, *key)))
                printf(" %s_%s=%" PRIu64 "B;;;0", *key, SIZE(page_bytes),
                       size_mul(json_count_at(pool, *key), page_bytes));
    }
    putchar('\n');
}

static void print_text(const json_t *status, const json_t *findings, Severity worst)
{
    static const char *const verdicts[] = { "OK", "WARNING", "CRITICAL", "UNKNOWN" };
    json_t *finding;
    size_t index;

    printf("HUGEKEEP %s - ", verdicts[worst]);
    print_summary(status, findings);
    print_perfdata(status, findings);
    json_array_foreach(findings, index, finding) {
        printf("\n%s (%s)\n  ", json_string_at(finding, "id"), json_string_at(finding, "severity"));
        print_safely(json_string_at(finding, "message"));
        fputs("\n  Remedy: ", stdout);
        print_safely(json_string_at(finding, "remedy"));
        putchar('\n');
    }
}

int command_check(const Options *options)
{
    json_auto_t *status = NULL, *findings = NULL, *answer = NULL;
    Severity worst = SEVERITY_UNKNOWN;
    Error error;

    int r = status_fetch_for_monitor(options, &status, &error);
    findings = r < 0 ? json_array() : findings_of(options, status, &worst);
    if (options->format == FORMAT_JSON) {
        json_print(answer = json_pack("{ss sO so}", "status", SEVERITY_NAMES[worst], "findings", findings,
                                      "error", json_text(r < 0 ? error.text : NULL)));
    } else if (r < 0) {
        print_safely(PATH("HUGEKEEP UNKNOWN - %s", error.text));
        putchar('\n');
    } else {
        print_text(status, findings, worst);
    }
    return (int)worst;
}
