#!/usr/bin/env bats
# The cluster that changed gives way. main runs, two is due to start, and then main outgrows the room that
# two leaves, though it would fit alone.
# shellcheck disable=SC2016 # the backquotes are a remedy's

load helpers
load check
load mishaps

PRIORITY='`priority = 1` under [cluster main]'

setup() {
    pools_setup
    make_cluster main '' 'huge_pages = on' 'shared_buffers = 64MB'
    make_cluster two '' 'huge_pages = on' 'shared_buffers = 128MB'
    { section main && section two '[pool]' 'max_memory = 300MB'; } | configure
    hugekeep apply
    BEFORE=$(pool)
    pg main start
    append_conf main 'shared_buffers = 180MB'
}

teardown() { pools_teardown; }

# is_told REASON: what stands in the way, and what changes that.
is_told() {
    names "$1" two
    contains "$1" "$PRIORITY"
}

# answer_refuses_main COMMAND...
answer_refuses_main() {
    run -1 --separate-stderr "$@" --cluster main --json
    is_told "$(jq -r .reason <<<"$output")"
}

plan_refuses_main() {
    run --separate-stderr hugekeep "$1" --json
    is "$(jq -c '[.clusters[] | select(.managed) | [.name, .granted]]' <<<"$output")" '[["main",false],["two",true]]'
    is "$status" 1
    is_told "$(jq -r '.clusters[] | select(.name == "main").reason' <<<"$output")"
}

check_refuses_main() {
    is "$(findings | jq -c 'map([.id, .cluster, .severity])')" '[["next-start-short","main","critical"]]'
    names "$(finding next-start-short message)" two
    contains "$(finding next-start-short remedy)" "$PRIORITY"
}

two_has_its_pages() {
    hugekeep ask --cluster two
    pg two start
    on_huge_pages two
}

give_main_priority() {
    contains "$(finding_of main next-start-short remedy)" "$PRIORITY"
    sed -i '/^\[cluster main\]/a priority = 1' "$T/hugekeep.conf"
}

@test "ask, check and Reserve refuse the cluster that grew, and name its neighbour" {
    answer_refuses_main hugekeep ask
    check_refuses_main
    start_daemon
    answer_refuses_main hugekeep ask
    answer_refuses_main hugekeep ask --reserve
    check_refuses_main
    pool_is "$BEFORE"
    two_has_its_pages
}

@test "plan and apply refuse the cluster that grew, also a second time and once it has stopped" {
    for command in plan apply apply; do plan_refuses_main "$command"; done
    check_refuses_main
    pg main stop
    plan_refuses_main apply
    two_has_its_pages
}

@test "a boot refuses the cluster that grew, and so does the next" {
    pg main stop
    pretend_reboot
    plan_refuses_main apply
    pretend_reboot
    start_daemon
    answer_refuses_main hugekeep ask --reserve
    two_has_its_pages
}

@test "with the priority that the remedy names, apply serves the cluster that grew" {
    give_main_priority
    run -1 hugekeep apply
    hugekeep ask --cluster main
    pg main restart
    on_huge_pages main
}

@test "with the priority that the remedy names, Reserve serves the cluster that grew" {
    give_main_priority
    start_daemon
    hugekeep ask --reserve --cluster main
    pg main restart
    on_huge_pages main
}

@test "plan -D says that it looks at one cluster alone" {
    run -0 hugekeep plan -D "$T/home/main"
    names "$output" alone
    is "$(hugekeep plan -D "$T/home/main" --json | jq .alone)" true
    is "$(hugekeep plan --json | jq '.alone == true')" false
}

@test "a cluster that maps its neighbour's pages is named, and does not have them after a boot" {
    pg main restart
    on_huge_pages main
    run ! pg two start
    for _ in before-apply after-apply; do
        is "$(finding_of two next-start-short severity)" critical
        names "$(finding_of two next-start-short message)" main
        run -1 hugekeep apply
    done
    pg main stop
    pretend_reboot
    plan_refuses_main apply
    two_has_its_pages
}

@test "a daemon that starts after some other server has refuses the cluster that grew" {
    pg main stop
    pretend_reboot
    make_cluster early '' 'huge_pages = off'
    pg early start
    start_daemon
    answer_refuses_main hugekeep ask
    two_has_its_pages
}
