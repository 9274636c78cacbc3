# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a lasting finding alerts, and a passing one does not
    interval: 1m
    input_series:
      - series: hugekeep_findings{instance="a",id="surplus-in-use",severity="critical",cluster="15/main"}
        values: 1x10 stale
      - series: hugekeep_findings{instance="b",id="surplus-in-use",severity="critical",cluster="15/main"}
        values: 1 1 stale
      - series: hugekeep_findings{instance="c",id="unsized",severity="unknown"}
        values: 1x40
    alert_rule_test:
      - { eval_time: 1m, alertname: HugekeepCritical }
      - eval_time: 4m
        alertname: HugekeepCritical
        exp_alerts:
          - exp_labels: { instance: a, id: surplus-in-use, severity: critical, cluster: 15/main }
            exp_annotations:
              summary: "PostgreSQL on a can go down for lack of huge pages: surplus-in-use"
              description: "`hugekeep check` there gives the cause and the remedy."
      - { eval_time: 12m, alertname: HugekeepCritical }
      - { eval_time: 29m, alertname: HugekeepWarning }
      - eval_time: 31m
        alertname: HugekeepWarning
        exp_alerts:
          - exp_labels: { instance: c, id: unsized, severity: warning }
            exp_annotations:
              summary: "Huge pages on c need attention: unsized"
              description: "`hugekeep check` there gives the cause and the remedy."

  - name: findings that differ only in severity are one alert
    interval: 1m
    input_series:
      - { series: 'hugekeep_findings{instance="a",id="unseen",severity="warning"}', values: 1x40 }
      - { series: 'hugekeep_findings{instance="a",id="unseen",severity="unknown"}', values: 1x40 }
    alert_rule_test:
      - eval_time: 31m
        alertname: HugekeepWarning
        exp_alerts:
          - exp_labels: { instance: a, id: unseen, severity: warning }
            exp_annotations:
              summary: "Huge pages on a need attention: unseen"
              description: "`hugekeep check` there gives the cause and the remedy."

  - name: a daemon that stopped alerts, and one that never ran does not
    interval: 1m
    input_series:
      - { series: 'hugekeep_daemon_up{instance="stopped"}', values: 1 1 0x20 }
      - { series: 'hugekeep_daemon_up{instance="never"}', values: 0x22 }
      - { series: 'hugekeep_daemon_up{instance="up"}', values: 1x22 }
    alert_rule_test:
      - { eval_time: 10m, alertname: HugekeepDaemonDown }
      - eval_time: 15m
        alertname: HugekeepDaemonDown
        exp_alerts:
          - exp_labels: { instance: stopped, severity: warning }
            exp_annotations:
              summary: hugekeep has stopped on stopped
              description: "The pool stays, but is not adjusted when a cluster changes. See `journalctl -u hugekeep`."

  - name: only hugekeep's own stale file alerts
    interval: 1m
    input_series:
      - { series: 'node_textfile_mtime_seconds{instance="a",file="/x/hugekeep.prom"}', values: 0x20 }
      - { series: 'node_textfile_mtime_seconds{instance="b",file="hugekeep.prom"}', values: 0+60x20 }
      - { series: 'node_textfile_mtime_seconds{instance="b",file="apt.prom"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: HugekeepMetricsStale }
      - eval_time: 12m
        alertname: HugekeepMetricsStale
        exp_alerts:
          - exp_labels: { instance: a, file: /x/hugekeep.prom, severity: warning }
            exp_annotations:
              summary: hugekeep's metrics on a are out of date
              description: "See `systemctl status hugekeep-metrics.timer hugekeep-metrics.service`."
