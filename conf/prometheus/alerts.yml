# Every finding of `hugekeep check` alerts under its id. The waits outlast a restart or a repair.
groups:
  - name: hugekeep
    rules:
      - alert: HugekeepCritical
        expr: hugekeep_findings{severity="critical"} > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "PostgreSQL on {{ $labels.instance }} can go down for lack of huge pages: {{ $labels.id }}"
          description: "`hugekeep check` there gives the cause and the remedy."

      # Summed, since findings that differ only in severity would be two alerts with the same labels.
      - alert: HugekeepWarning
        expr: sum without (severity) (hugekeep_findings{severity!="critical"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Huge pages on {{ $labels.instance }} need attention: {{ $labels.id }}"
          description: "`hugekeep check` there gives the cause and the remedy."

      # A host that never ran the daemon is not at fault.
      - alert: HugekeepDaemonDown
        expr: hugekeep_daemon_up == 0 and max_over_time(hugekeep_daemon_up[1d]) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "hugekeep has stopped on {{ $labels.instance }}"
          description: "The pool stays, but is not adjusted when a cluster changes. See `journalctl -u hugekeep`."

      - alert: HugekeepMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?hugekeep\\.prom"} > 600
        labels:
          severity: warning
        annotations:
          summary: "hugekeep's metrics on {{ $labels.instance }} are out of date"
          description: "See `systemctl status hugekeep-metrics.timer hugekeep-metrics.service`."
