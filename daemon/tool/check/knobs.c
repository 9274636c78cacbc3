/* Findings on the THP modes and the group, and on whatever else is set up to write them. */
#include "tool/check/checks.h"

#define SHM_GROUP_IS \
    "vm.hugetlb_shm_group, the group that may have System V segments on huge pages, is %" PRIu64

static void find_thp_mode(Findings *findings, const Report *report, const char *config_file)
{
    const char *now = report->thp, *wanted = report->thp_wanted;

    if (wanted[0] && !text_equal(now, wanted))
        findings_add(findings, FINDING_THP_MODE, SEVERITY_WARNING, NULL,
                     text_format("transparent huge pages are set to %s, but hugekeep is configured for %s",
                                 now, wanted),
                     text_format("Run " RUN_APPLY
                                 ". To stay with %s, set `thp = %s` under [kernel] in %s first.",
                                 now, now, config_file));
}

static void find_thp_override(Findings *findings, const Change *override, const char *config_file)
{
    const char *key = text_ends_with(override->path, "/shmem_enabled") ? "thp_shmem" : "thp";

    findings_add(findings, FINDING_THP_MODE, SEVERITY_WARNING, NULL,
                 text_format("%s says %s, which overrides the mode that hugekeep is configured for",
                             override->path, override->from),
                 text_format("Run `echo %s >%s` as root, and remove what sets it at boot (look in "
                             "/etc/tmpfiles.d, /etc/sysfs.d and rc.local). To let it stand, set `%s = keep` "
                             "under [kernel] in %s, and run " RUN_APPLY ".",
                             override->to, override->path, key, config_file));
}

/* hugetlb_shm_group holds a gid that is not the clusters'. That happens when a sysctl file is restored to
 * another host, where the same number is another group's or no one's. */
static void add_foreign_group(Findings *findings, const Report *report, const char *config_file)
{
    const char *clusters = report->clusters_group;
    Message whose = message_format(", and no group has that gid");

    if (report->shm_group_name[0])
        whose = message_format(" (%s), but the clusters' group is %s", report->shm_group_name, clusters);
    findings_add(findings, FINDING_SHM_GROUP, SEVERITY_WARNING, NULL,
                 text_format(SHM_GROUP_IS "%s", report->shm_group.value, whose.text),
                 text_format("Set `shm_group = %s` under [kernel] in %s, and run " RUN_APPLY
                             ". If something else needs that gid, set `shm_group = keep` instead.",
                             clusters[0] ? clusters : "0", config_file));
}

static void find_shm_group(Findings *findings, const Report *report, const char *config_file)
{
    Count now = report->shm_group, wanted = report->shm_group_wanted;

    if (report->shm_group_missing[0])
        findings_add(
            findings, FINDING_SHM_GROUP, SEVERITY_WARNING, NULL,
            text_format("shm_group is \"%s\", but there is no such group", report->shm_group_missing),
            text_format(
                "Create the group, or set `shm_group = auto` under [kernel] in %s. Then run " RUN_APPLY ".",
                config_file));
    else if (wanted.known && now.value != wanted.value)
        findings_add(
            findings, FINDING_SHM_GROUP, SEVERITY_WARNING, NULL,
            text_format(SHM_GROUP_IS ", but hugekeep is configured for %" PRIu64, now.value, wanted.value),
            text_format("Run " RUN_APPLY
                        ". To leave it alone, set `shm_group = keep` under [kernel] in %s first.",
                        config_file));
    else if (report->shm_group_foreign && (!report->shm_group_name[0] || report->clusters_group[0]))
        add_foreign_group(findings, report, config_file);
}

/* As the kernel reads a number: 0x10 and 020 are 16. */
static bool spells(const char *text, uint64_t number)
{
    char *end;
    return strtoull(text, &end, 0) == number && !*end;
}

static Message wanted_for_pool(const Report *report, const Preset *preset)
{
    const PoolReport *pool = report_find_pool(report, preset->page_bytes);

    if (!pool || !pool->needed.known || spells(preset->value, pool->needed.value))
        return (Message){ "" };
    /* A pool of another size than the default, which no cluster needs, is set up for another program. */
    if (!pool->needed.value && !pool->is_default)
        return (Message){ "" };
    return message_format("%s", PAGES(pool->needed.value, pool->page_bytes));
}

/* What hugekeep would write in the preset's place; "" if that is the same, or nothing. */
static Message wanted_in_place_of(const Report *report, const Preset *preset)
{
    Count group = report->shm_group_wanted;

    if (preset->knob == PRESET_POOL)
        return wanted_for_pool(report, preset);
    if (preset->knob == KNOB_THP && !text_equal(preset->value, report->thp_wanted))
        return message_format("%s", report->thp_wanted);
    if (preset->knob == KNOB_THP_SHMEM && text_equal(preset->value, "never"))
        return message_format("%s", report->thp_shmem_wanted);
    if (preset->knob == KNOB_SHM_GROUP && group.known && !spells(preset->value, group.value))
        return message_format("%" PRIu64, group.value);
    return (Message){ "" };
}

static char *how_to_remove(const Preset *preset)
{
    const char *packaged = text_after(preset->file, "/etc/") ? NULL : strstr(preset->file, "/lib/");
    const char *then = preset->source == PRESET_TUNED ? " Then restart tuned." : "";

    if (preset->source == PRESET_COMMAND_LINE && preset->section[0]) {
        Message copy = { "" };
        if (packaged)
            copy = message_format(", in a copy at /etc%s", packaged + strlen("/lib"));
        return text_format(
            "Take `%s=` out of line %u of %s%s. Then restart tuned, and reboot when it suits you.",
            preset->key, preset->line, preset->file, copy.text);
    }
    if (preset->source == PRESET_COMMAND_LINE)
        return text_format(
            "Take `%s=` off the kernel command line (edit GRUB_CMDLINE_LINUX in /etc/default/grub and run "
            "`update-grub`, or use grubby), and reboot when it suits you.",
            preset->key);
    if (packaged)
        return text_format("Copy %s to /etc%s, and comment out line %u of the copy.%s", preset->file,
                           packaged + strlen("/lib"), preset->line, then);
    return text_format("Comment out line %u of %s.%s", preset->line, preset->file, then);
}

static char *remedy_for_preset(const Preset *preset, const char *config_file)
{
    static const char *const keys[] = {
        [KNOB_THP] = "thp", [KNOB_SHM_GROUP] = "shm_group", [KNOB_THP_SHMEM] = "thp_shmem"
    };
    AUTO_FREE char *removal = how_to_remove(preset);

    if (preset->knob == PRESET_POOL)
        return text_format("%s If something else needs those pages, give it a [reserve NAME] section in %s.",
                           removal, config_file);
    return text_format("%s Or let it stand: set `%s = keep` under [kernel] in %s, and run " RUN_APPLY ".",
                       removal, keys[preset->knob], config_file);
}

static void find_conflict(Findings *findings, const Report *report, const Preset *preset,
                          const char *config_file)
{
    Message wanted = wanted_in_place_of(report, preset);
    const char *danger = "";

    if (!wanted.text[0])
        return;
    if (preset->knob == PRESET_POOL && preset->source != PRESET_COMMAND_LINE)
        danger = "; each time it is applied, it resizes the pool under running servers";
    findings_add(findings, FINDING_CONFLICTING_SETTING, SEVERITY_WARNING, NULL,
                 text_format("%s:%u: sets %s to %s, but hugekeep wants %s%s", preset->file, preset->line,
                             preset->key, preset->value, wanted.text, danger),
                 remedy_for_preset(preset, config_file));
}

void check_knobs(Findings *findings, const Report *report, const CheckContext *context)
{
    FOR_EACH_IN(preset, context->presets)
        find_conflict(findings, report, preset, context->config_file);
    find_thp_mode(findings, report, context->config_file);
    FOR_EACH_IN(override, report->thp_overrides)
        find_thp_override(findings, override, context->config_file);
    find_shm_group(findings, report, context->config_file);
}
