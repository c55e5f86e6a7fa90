# An example. Give the pager and the tickets your own settings, and Slack its webhook.
route:
  receiver: tickets
  group_by: [alertname, cluster, namespace]
  routes:
    - receiver: pager
      matchers: ['severity="critical"']
      group_by: [alertname, cluster, node]
    # With --pod-labels=team, add a route like this for each team, with a matcher such as label_team="vision".
    - receiver: slack
      matchers: ['alertname="StuckGpuWorkload"']
      group_by: [alertname, cluster, namespace, workload_kind, workload_name]

inhibit_rules:
  # Blindness explains the exporter's lesser alerts. It must not silence a stuck pod's.
  - source_matchers: ['alertname=~"StuckPodExporter(Blind|Absent)"']
    target_matchers: ['alertname=~"StuckPodExporter.*"', 'severity="warning"']
    equal: [cluster]
  # Someone who is already paged for a node needs no ticket for it.
  - source_matchers: ['alertname=~"StuckGpuPod|StuckPodGhost"', 'severity="critical"']
    target_matchers: ['alertname="StuckPodUnconfirmedGpuRemoval"']
    equal: [cluster, node]
  # Nor a second page when its wedged pod becomes a ghost.
  - source_matchers: ['alertname="StuckGpuPod"', 'severity="critical"']
    target_matchers: ['alertname="StuckPodGhost"']
    equal: [cluster, node]

receivers:
  - name: pager
  - name: tickets
  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/slack-webhook-url
        channel: "#stuck-pods"
        send_resolved: true
        title: "{{ .Status | toUpper }}: {{ .CommonLabels.alertname }} in {{ .CommonLabels.namespace }}"
        title_link: "{{ .CommonAnnotations.runbook_url }}"
        # Tenants name their workloads, and Slack reads <...> as a link or a mention.
        text: |-
          {{ range .Alerts -}}
          {{ printf "%s\n%s" .Annotations.summary .Annotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{ end }}
        fallback: "{{ .Status | toUpper }}: {{ .CommonLabels.alertname }} in {{ .CommonLabels.namespace }}"
