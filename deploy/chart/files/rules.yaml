# The one source of the rules. `make generate` copies it into the chart.
# It is one group because each rule reads the results of those above it.
groups:
  - name: stuck-pods
    # A held series lasts only while evaluations are closer together than Prometheus' 5-minute lookback.
    interval: 30s
    rules:
      # To notice a cluster that never reports, add one of these for each:
      # - record: stuck:expected_cluster
      #   expr: vector(1)
      #   labels: {cluster: east}

      # A cluster without a name is forgotten once only named ones report, as after --cluster-name is first set.
      - record: stuck:known_cluster
        expr: |
          group by (cluster) (max_over_time(stuck_pod_exporter_synced[1d]))
          unless on (cluster) (absent(stuck_pod_exporter_synced{cluster=""}) and on () last_over_time(stuck_pod_exporter_synced{cluster!=""}[1d]))

      - record: stuck:sighted
        expr: max by (cluster) (stuck_pod_exporter_synced == 1)

      - record: stuck:blind
        expr: stuck:known_cluster unless on (cluster) stuck:sighted

      - record: stuck:namespace_sighted
        expr: max by (cluster, namespace) (stuck_pod_exporter_namespace_synced == 1)

      # The next two take pods from replicas whose view is current. While there is none, they repeat their own last
      # result, so that a restart or a crash loop resolves nothing.
      - record: stuck:pod
        expr: |
          max by (cluster, node, namespace, pod, uid, classification, finalizers, node_state) (
              stuck_pod_info and on (cluster, instance) stuck_pod_exporter_synced == 1
            or
              stuck_pod_info and on (cluster, instance, namespace) stuck_pod_exporter_namespace_synced == 1
          )
          or
          (
            stuck:pod
              and on (cluster) stuck:known_cluster
              unless on (cluster) stuck:sighted
              unless on (cluster, namespace) stuck:namespace_sighted
          )

      - record: stuck:gpu
        expr: |
          max by (cluster, node, namespace, pod, uid, iris_task_id) (
            stuck_pod_gpus > 0 and (
                stuck_pod_may_be_running == 1 and on (cluster, instance) stuck_pod_exporter_synced == 1
              or
                stuck_pod_may_be_running == 1 and on (cluster, instance, namespace) stuck_pod_exporter_namespace_synced == 1
            )
          )
          or
          (
            stuck:gpu
              and on (cluster) stuck:known_cluster
              unless on (cluster) stuck:sighted
              unless on (cluster, namespace) stuck:namespace_sighted
          )

      # An unknown state counts, so that an outage is one page also where nodes cannot be read.
      - record: stuck:down_node
        expr: group by (cluster, node) (stuck:pod{node_state!="ready"} and on (cluster, uid) stuck:gpu)

      # Nodes that went down together, for as long as each stays down. One that fails later pages by itself.
      - record: stuck:outage_node
        expr: |
          (stuck:down_node and on (cluster) count by (cluster) (stuck:down_node unless stuck:down_node offset 15m) >= 5)
          or
          (stuck:down_node and last_over_time(stuck:outage_node[1h]))

      - record: stuck:other_pod
        expr: stuck:pod unless on (cluster, uid) stuck:gpu unless on (cluster, node) stuck:outage_node

      # A node that has already paged keeps its page when an outage begins.
      - alert: StuckGpuPod
        expr: |
          sum by (cluster, node) (stuck:gpu)
          unless on (cluster, node) (
            stuck:outage_node unless on (cluster, node) ALERTS{alertname="StuckGpuPod", alertstate="firing"}
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Stuck pods on {{ $labels.node }} hold {{ $value }} GPUs and may be running.
          description: >-
            Do not force-delete. Run kubectl stuck explain on:
            {{- range printf "stuck:gpu{cluster=%q, node=%q}" $labels.cluster $labels.node | query | sortByLabel "pod" }}
            {{ .Labels.namespace }}/{{ .Labels.pod }}{{ with .Labels.iris_task_id }} (Iris {{ printf "%q" . }}){{ end }}
            {{- end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckgpupod

      - alert: StuckPodNodeOutage
        expr: count by (cluster) (stuck:outage_node)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} nodes that hold stuck GPU pods are not known to be Ready."
          description: Look for a shared zone, rack or network fault. Do not force-delete in bulk.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodnodeoutage

      - alert: StuckPods
        expr: |
          count by (cluster, namespace) (
            group by (cluster, namespace, uid) (stuck:other_pod{classification!~"finalizer|invalid_timestamp"})
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pods in {{ $labels.namespace }} have outlived their deletion deadline."
          description: kubectl stuck list -n {{ $labels.namespace }} shows the cause of each.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#causes

      - alert: StuckPodFinalizer
        expr: |
          count by (cluster, namespace, finalizers) (
            group by (cluster, namespace, finalizers, uid) (stuck:other_pod{classification="finalizer"})
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pods in {{ $labels.namespace }} are held by {{ $labels.finalizers }}."
          description: Repair the finalizer's controller. A finalizer is no reason to reboot.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#finalizer

      - alert: StuckPodInvalidTimestamp
        expr: count by (cluster, namespace) (group by (cluster, namespace, uid) (stuck:pod{classification="invalid_timestamp"}))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pods in {{ $labels.namespace }} have an invalid deletion timestamp."
          description: Check terminationGracePeriodSeconds and the API servers' clocks.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#invalid_timestamp

      - alert: StuckPodUnconfirmedGpuRemoval
        expr: sum by (cluster, node) (max by (cluster, node, uid) (last_over_time(stuck_pod_unconfirmed_removal_gpus[5m]) > 0))
        labels:
          severity: warning
        annotations:
          summary: A removed pod may still hold {{ $value }} GPUs on {{ $labels.node }}.
          description: It left the API while it may have been running. Look for its process on the node.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodunconfirmedgpuremoval

      # One page for blind, crash-looping and vanished, since an exporter can move between them. It ends after
      # 10 minutes of sight, so that a crash loop that syncs briefly does not page on each round.
      - alert: StuckPodExporterBlind
        expr: |
          stuck:blind
          or
          (last_over_time(stuck:blind[10m]) and on (cluster) ALERTS{alertname="StuckPodExporterBlind", alertstate="firing"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No stuck-pod-exporter has a current view of the pods.
          description: New stuck pods go unseen, and existing alerts are held as they were.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporterblind

      - alert: StuckPodExporterAbsent
        expr: |
          group by (cluster) (stuck:expected_cluster unless on (cluster) stuck:known_cluster)
          or
          (absent(stuck:known_cluster) unless on () stuck:expected_cluster)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: An expected stuck-pod-exporter sends no series.
          description: Check that it is installed and that Prometheus scrapes it.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporterabsent

      - alert: StuckPodExporterDown
        expr: max by (cluster, instance) (up{job="stuck-pod-exporter"}) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape stuck-pod-exporter at {{ $labels.instance }}.
          description: Check the pod, its NetworkPolicy, and the TLS and token settings.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporterdown

      # Under namespaced Roles, nodes and namespaces count only if they were readable in the last day.
      - alert: StuckPodExporterSourceUnreadable
        expr: |
          min by (cluster, resource) (
            stuck_pod_exporter_source_up
            unless on (cluster, instance, resource) (
              max_over_time(stuck_pod_exporter_source_up{resource=~"nodes|namespaces"}[1d]) == 0
                and on (cluster, instance) stuck_pod_exporter_namespace_synced
            )
          ) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: stuck-pod-exporter cannot read {{ $labels.resource }}.
          description: Its log and its status page say why.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexportersourceunreadable

      - alert: StuckPodExporterNamespaceMissing
        expr: max by (cluster, namespace) (stuck_pod_exporter_namespace_missing)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: stuck-pod-exporter watches namespace {{ $labels.namespace }}, which does not exist.
          description: Check --namespaces for a typo.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporternamespacemissing

      - alert: StuckPodExporterOmittedPods
        expr: max by (cluster) (stuck_pod_exporter_omitted_pods) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} stuck pods are beyond --max-pods and have no series."
          description: kubectl stuck list -A shows all of them.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporteromittedpods

      # An object skipped in the first list is counted before the first scrape, where increase() cannot see it.
      - alert: StuckPodExporterUndecodableObjects
        expr: |
          group by (cluster) (
              increase(stuck_pod_exporter_undecodable_objects_total[1h]) > 0
            or
              stuck_pod_exporter_undecodable_objects_total > 0
                unless stuck_pod_exporter_undecodable_objects_total offset 1h
          )
        labels:
          severity: warning
        annotations:
          summary: stuck-pod-exporter skipped objects that did not decode.
          description: A stuck pod may be among them. The log names the field.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporterundecodableobjects

      - alert: StuckPodExporterClockSkew
        expr: max by (cluster) (abs(stuck_pod_exporter_clock_skew_seconds)) > 30
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The clocks of stuck-pod-exporter and the API server differ by {{ $value }} seconds.
          description: Every overdue time is wrong by as much.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporterclockskew
