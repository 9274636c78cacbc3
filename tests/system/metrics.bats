#!/usr/bin/env bats
# The metrics, their unit, alerts and dashboard, and names that could break an output format.

load helpers
load check

TOP=$BATS_TEST_DIRNAME/../..
DASHBOARD=$TOP/conf/grafana/dashboard.json
# The last two differ only in whether the escape is spelled out.
NAMES=('a"b\c|d=1 '\' $'e\xff\e[0m\r\a\xc2\x9b\xe2\x80\xae' $'f\ng' 'f\x0ag')

setup() {
    sandbox_setup
    make_tree
    local name
    for name in "${NAMES[@]}"; do
        put "/etc/postgresql/15/$name/postgresql.conf" 'huge_pages = on'
    done
    chown -R "$OWNER:" "$TREE/etc/postgresql"
    printf '[kernel]\nshm_group = keep\n' | configure
}

teardown() { sandbox_teardown; }

needs_prometheus() {
    type promtool prometheus prometheus-node-exporter &>/dev/null || skip "needs Prometheus and node_exporter"
}

# The unit's own command, in $T/textfile.
run_unit() {
    local command
    command=$(sed -n "s/^ExecStart=.bin.sh -c '\(.*\)'$/\1/p" "$TOP/systemd/hugekeep-metrics.service")
    install -d -o "$OWNER" "$T/textfile"
    as "$OWNER" env -C "$T/textfile" sh -c \
        "${command/\/usr\/bin\/hugekeep/$T/hugekeep --config $T/hugekeep.conf --root $TREE}"
}

# serve NAME PROGRAM FLAG...: on a loopback port of the kernel's choice, which is left in $ADDRESS.
serve() {
    "${@:2}" --web.listen-address=127.0.0.1:0 &>"$T/$1.log" 3>&- &
    STARTED+=("$!")
    eventually grep -q 'Listening on.*127.0.0.1:[1-9]' "$T/$1.log"
    ADDRESS=$(grep -om1 '127.0.0.1:[1-9][0-9]*' "$T/$1.log")
}

# On the files in $T/collected.
start_prometheus() {
    serve exporter prometheus-node-exporter --collector.disable-defaults --collector.textfile \
        --collector.textfile.directory="$T/collected"
    jq -n --arg target "$ADDRESS" --arg rules "$TOP/conf/prometheus/alerts.yml" '{
        global: {scrape_interval: "1s", evaluation_interval: "1s"}, rule_files: [$rules],
        scrape_configs: [{job_name: "node", static_configs: [{targets: [$target]}]}]}' >prometheus.yml
    serve prometheus prometheus --config.file=prometheus.yml --storage.tsdb.path=tsdb
}

query() { promtool query instant -o json "http://$ADDRESS" "$1"; }
has_series() { is "$(query "$1" | jq length)" "$2"; }

# is_harmless FILE...: UTF-8, with no control but the newline, and nothing that reorders text.
is_harmless() {
    iconv -f UTF-8 -t UTF-8 "$@" >/dev/null
    LC_ALL=C.UTF-8 run -1 grep -P '[\p{Cc}\p{Cf}]' "$@"
}

@test "hostile names reach neither the metrics, nor JSON, nor the stored files raw" {
    hugekeep status --root "$TREE" --format prometheus >metrics
    hugekeep apply --root "$TREE" --json >json || true
    is "$(grep ^hugekeep_cluster_running metrics | sort -u | wc -l)" 4
    is "$(jq '.clusters | length' json run/state.json | xargs)" '4 4'
    is_harmless metrics json run/*.json
}

@test "hostile names break no format" {
    local command
    for command in status plan check; do
        hugekeep "$command" --root "$TREE" >text || true
        hugekeep "$command" --root "$TREE" --json >json || true
        is_harmless text json
        contains "$(<text)" '15/e\xff\x1b[0m\x0d\x07\xc2\x9b\xe2\x80\xae'
        is "$(jq '[.clusters[]?.name, .findings[]?.cluster] | unique | length' json)" 4
        jq -e '[.. | strings] | index("15/f\ng")' json
    done
    is "$(tr -cd '|' <text)" '|'
    [[ $(head -n 1 text) =~ ^HUGEKEEP\ CRITICAL\ -\ .*\|(\ [A-Za-z0-9_]+=[0-9]+B?\;\;\;0)+$ ]]
    is "$(wc -l <text)" $((1 + 4 * 4))
}

@test "promtool passes the metrics and the alerts" {
    needs_prometheus
    run_unit
    promtool check metrics <textfile/hugekeep.prom
    promtool check rules "$TOP/conf/prometheus/alerts.yml"
    promtool test rules "$TOP/conf/prometheus/alerts_test.yml"
}

@test "the unit reports a broken config, and a failure leaves the last file whole" {
    echo nonsense >>hugekeep.conf
    run_unit
    grep -Fx 'hugekeep_findings{id="bad-config",severity="warning"} 1' textfile/hugekeep.prom
    cp textfile/hugekeep.prom before
    rm "$TREE/proc/meminfo"
    run -3 run_unit
    cmp before textfile/hugekeep.prom
}

# bats test_tags=slow
@test "Prometheus scrapes them through node_exporter, and its alerts see them" {
    needs_prometheus
    tree_pool 2048 3 3
    run_unit
    mkdir collected
    ln -s "$T/textfile/hugekeep.prom" collected/
    start_prometheus

    eventually has_series 'ALERTS{alertname="HugekeepCritical",id="next-start-short"}' 4
    has_series 'node_textfile_scrape_error == 0' 1
    has_series 'node_textfile_mtime_seconds{file=~"(.*/)?hugekeep\\.prom"}' 1
    has_series 'hugekeep_pool_size_bytes{page_size="2MB"} == 3 * 2^21' 1
    is "$(query 'hugekeep_cluster_next_start_fits == 0' | jq -r 'map(.metric.cluster) | sort[]')" \
        "$(printf '15/%s\n' 'a"b\x5cc|d=1 '\' 'e\xff\x1b[0m\x0d\x07\xc2\x9b\xe2\x80\xae' 'f\x0ag' 'f\x5cx0ag')"
}

# bats test_tags=slow
@test "each query of the dashboard gets data from Prometheus" {
    needs_prometheus
    make_cluster db '' 'shared_buffers = 1MB'
    section db | configure
    pg db start
    mkdir collected
    hugekeep status --format prometheus >collected/hugekeep.prom
    start_prometheus
    eventually has_series hugekeep_info 1

    local expression count=0
    while read -r expression; do
        echo "$expression"
        (($(query "${expression//\$instance/.+}" | jq length) > 0))
        ((++count))
    done < <(jq -r '.panels[].targets[].expr,
        (.templating.list[].query | capture("label_values\\((?<series>.*), instance").series)' "$DASHBOARD")
    is "$count" 11
    is "$(jq -c '[.panels[].title]' "$DASHBOARD")" '["Check","Daemon","Next start","Pools","Page tables","Backing","Findings"]'
}
