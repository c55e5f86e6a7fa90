# An example. Give the two receivers your own pager and ticket settings.
route:
  receiver: tickets
  group_by: [alertname, cluster, namespace]
  routes:
    - receiver: pager
      matchers: ['severity="critical"']
      group_by: [alertname, cluster, node]

inhibit_rules:
  # Blindness explains the exporter's lesser alerts. It must not silence a stuck pod's.
  - source_matchers: ['alertname=~"StuckPodExporter(Blind|Absent)"']
    target_matchers: ['alertname=~"StuckPodExporter.*"', 'severity="warning"']
    equal: [cluster]
  # Someone who is already paged for a node needs no ticket for it.
  - source_matchers: ['alertname="StuckGpuPod"']
    target_matchers: ['alertname="StuckPodUnconfirmedGpuRemoval"']
    equal: [cluster, node]

receivers:
  - name: pager
  - name: tickets
