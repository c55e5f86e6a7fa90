# The one source of the rules. `make generate` copies it into the chart.
# It is one group because rules read each other's results. Each must also be right when those results are one evaluation
# old, as they are in a ruler that writes remotely. In some releases of vmalert a missing label is nil, hence `or ... ""`.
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

      # GPU pods without their summaries could page nobody. An older exporter, or a filter on the scrape, causes that.
      - record: stuck:sighted
        expr: |
          max by (cluster) (stuck_pod_exporter_synced == 1)
          unless on (cluster) (stuck_pod_gpus > 0 unless on (cluster, instance) stuck_pod_summary_gpus)

      - record: stuck:blind
        expr: stuck:known_cluster unless on (cluster) stuck:sighted

      # For your own queries; no rule here reads it.
      - record: stuck:namespace_sighted
        expr: max by (cluster, namespace) (stuck_pod_exporter_namespace_synced == 1)

      # The next two read the exporter's summaries from replicas whose view is current. While there is none, they repeat
      # their own last result, so that a restart or a crash loop resolves nothing.
      - record: stuck:gpus
        expr: |
          max without (instance, job, container, endpoint, service) (
            stuck_pod_summary_gpus and on (cluster, instance) stuck_pod_exporter_synced == 1
            or stuck_pod_summary_gpus and on (cluster, instance, namespace) stuck_pod_exporter_namespace_synced == 1
          )
          or stuck:gpus and on (cluster) stuck:known_cluster
            unless on (cluster) stuck_pod_exporter_synced == 1
            unless on (cluster, namespace) stuck_pod_exporter_namespace_synced == 1

      - record: stuck:pods
        expr: |
          max without (instance, job, container, endpoint, service) (
            stuck_pod_summary_pods and on (cluster, instance) stuck_pod_exporter_synced == 1
            or stuck_pod_summary_pods and on (cluster, instance, namespace) stuck_pod_exporter_namespace_synced == 1
          )
          or stuck:pods and on (cluster) stuck:known_cluster
            unless on (cluster) stuck_pod_exporter_synced == 1
            unless on (cluster, namespace) stuck_pod_exporter_namespace_synced == 1

      - record: stuck:events_up
        expr: |
          max by (cluster) (
            stuck_pod_exporter_source_up{resource="events"}
              unless on (cluster, instance) (stuck_pod_exporter_synced == 0 and on (cluster) stuck_pod_exporter_synced == 1)
          )

      # A node that has paged stays while a pod that was force-deleted there may still run, or for the first 35 minutes in
      # which the events that would show that cannot be read.
      - record: stuck:node
        expr: |
          sum by (cluster, node) (max by (cluster, node, namespace) (stuck:gpus{of="node"}))
          or stuck:node and on (cluster, node) ALERTS{alertname="StuckGpuPod", alertstate="firing"} and (
            stuck:node and on (cluster, node) stuck:gpus{of="removed"}
            or stuck:node and on (cluster) (stuck:events_up == 0 unless (stuck:events_up offset 35m and max_over_time(stuck:events_up[35m]) == 0))
          )

      # An exporter that restarts forgets which nodes went down together, and one that is down cannot name them.
      - record: stuck:outage_node
        expr: |
          group by (cluster, node) (stuck:gpus{state="outage"})
          or stuck:outage_node and on (cluster, node) (stuck:gpus{state="down"} or stuck:gpus{of="removed"})

      - record: stuck:outage
        expr: |
          topk by (cluster) (1, max by (cluster, zone, text) (
            stuck_pod_outage_nodes unless on (cluster, instance) (stuck_pod_exporter_synced == 0 and on (cluster) stuck_pod_exporter_synced == 1)
          ))
          or on (cluster) stuck:outage and on (cluster) stuck:outage_node

      - alert: StuckPodNodeOutage
        expr: count by (cluster) (stuck:outage_node)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $value }} nodes
            {{- range printf "stuck:outage{cluster=%q}" (or $labels.cluster "") | query }}{{ with .Labels.zone }} in {{ . }}{{ end }}{{ end }}
            that hold stuck GPU pods are not known to be Ready.
          description: |-
            {{ range printf "stuck:outage{cluster=%q}" (or $labels.cluster "") | query }}{{ .Labels.text }}
            {{ end }}Look for a shared zone, rack or network fault. Do not force-delete in bulk.
            kubectl stuck list -A --group-by node{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodnodeoutage

      # A node that has already paged keeps its page when an outage begins.
      - alert: StuckGpuPod
        expr: |
          stuck:node unless (
            stuck:outage_node and on (cluster) ALERTS{alertname="StuckPodNodeOutage"}
              unless on (cluster, node) ALERTS{alertname="StuckGpuPod", alertstate="firing"}
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Stuck pods on {{ $labels.node }} hold {{ if $value }}{{ $value }} GPUs{{ else }}device claims that may be GPUs{{ end }}.
          description: |-
            {{ range printf "topk by (of, namespace) (1, stuck:gpus{cluster=%q, node=%q})" (or $labels.cluster "") (or $labels.node "") | query | sortByLabel "first" -}}
            {{ .Labels.first }}{{ with .Labels.deadline }}{{ range printf "vector(time() - %s)" . | query }}, {{ humanizeDuration .Value }} overdue{{ end }}{{ end }}
            kubectl stuck explain {{ if eq .Labels.of "node" }}{{ .Labels.pod }} -n {{ .Labels.namespace }}{{ else }}--node {{ .Labels.node }} -A{{ end }}{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
            {{ with .Labels.others }}{{ . }}
            {{ end }}{{ end }}Do not force-delete.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckgpupod

      # For the team that owns the work. It keeps the namespace, workload, queue and the labels of --pod-labels.
      - alert: StuckGpuWorkload
        expr: max without (of, node, pod, first, deadline, others) (stuck:gpus{of="workload"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Stuck pods {{ if $labels.workload_name }}of {{ printf "%s %s" $labels.workload_kind $labels.workload_name | printf "%q" }} {{ end }}in
            {{ $labels.namespace }} hold {{ if $value }}{{ $value }} GPUs{{ else }}device claims that may be GPUs{{ end }}.
          description: |-
            {{ if eq (or $labels.workload_kind "") "NodeOutage" }}Their nodes went down together. Whoever is on call for them has been paged.
            {{ else }}{{ range printf `topk(1, stuck:gpus{of="workload", cluster=%q, namespace=%q, workload_kind=%q, workload_name=%q})` (or $labels.cluster "") (or $labels.namespace "") (or $labels.workload_kind "") (or $labels.workload_name "") | query -}}
            {{ .Labels.first }}{{ with .Labels.deadline }}{{ range printf "vector(time() - %s)" . | query }}, {{ humanizeDuration .Value }} overdue{{ end }}{{ end }}
            {{ with .Labels.others }}{{ . }}
            {{ end }}{{ end }}{{ end }}Do not force-delete.
            kubectl stuck list -n {{ $labels.namespace }} -o wide{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckgpuworkload

      # Pods give way only to a page that is firing, so that a state that flaps restarts no timer.
      - record: stuck:unpaged_pods
        expr: |
          max by (cluster, namespace, classification, finalizers, node) (stuck:pods)
          unless on (cluster, node) ALERTS{alertname="StuckGpuPod", alertstate="firing"}

      - alert: StuckPods
        expr: sum by (cluster, namespace) (stuck:unpaged_pods{classification!~"finalizer|invalid_timestamp"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pods in {{ $labels.namespace }} have outlived their deletion deadline."
          description: |-
            This shows the cause of each:
            kubectl stuck list -n {{ $labels.namespace }}{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#causes

      - alert: StuckPodFinalizer
        expr: sum by (cluster, namespace, finalizers) (stuck:unpaged_pods{classification="finalizer"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pods in {{ $labels.namespace }} are held by {{ $labels.finalizers }}."
          description: |-
            Repair the finalizer's controller. A finalizer is no reason to reboot.
            kubectl stuck list -n {{ $labels.namespace }} --classification finalizer{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#finalizer

      - alert: StuckPodInvalidTimestamp
        expr: sum by (cluster, namespace) (max by (cluster, namespace, finalizers, node) (stuck:pods{classification="invalid_timestamp"}))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pods in {{ $labels.namespace }} have an invalid deletion timestamp."
          description: Check terminationGracePeriodSeconds and the API servers' clocks.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#invalid_timestamp

      # A claim that could not be read may be GPUs, and counts as 0.
      - record: stuck:gpu_removal
        expr: |
          max by (cluster, node, namespace, pod, uid) (
               last_over_time(stuck_pod_unconfirmed_removal_gpus[5m]) > 0
            or 0 * (last_over_time(stuck_pod_unconfirmed_removal_unresolved_claims[5m]) > 0)
          )

      - alert: StuckPodUnconfirmedGpuRemoval
        expr: sum by (cluster, node) (stuck:gpu_removal) unless stuck:outage_node
        labels:
          severity: warning
        annotations:
          summary: A removed pod may still hold {{ if $value }}{{ $value }} GPUs{{ else }}device claims that may be GPUs{{ end }} on {{ $labels.node }}.
          description: |-
            {{ $pods := printf "stuck:gpu_removal{cluster=%q, node=%q}" (or $labels.cluster "") (or $labels.node "") | query | sortByLabel "pod" -}}
            These left the API while they may have been running:
            {{ range $i, $_ := $pods }}{{ if lt $i 4 -}}
            {{ .Labels.namespace }}/{{ .Labels.pod }}, {{ if .Value }}{{ .Value }} GPUs{{ else }}unresolved claims{{ end }}
            {{ end }}{{ end -}}
            {{ if gt (len $pods) 4 -}}
            and {{ len (slice $pods 4) }} more
            {{ end -}}
            The scheduler thinks that these GPUs are free, and may give them to another pod. Look for their processes on the node, and run:
            kubectl stuck explain --node {{ $labels.node }} -A{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodunconfirmedgpuremoval

      # 1 for a ghost whose kill has failed more than once, else 0. It is held as the summaries are.
      - record: stuck:ghost_event
        expr: |
          max by (cluster, node, namespace, pod, uid) (
            stuck_pod_ghost_repeated and stuck_pod_ghost_active == 1 and on (cluster, instance) stuck_pod_exporter_synced == 1
            or stuck_pod_ghost_repeated and stuck_pod_ghost_active == 1 and on (cluster, instance, namespace) stuck_pod_exporter_namespace_synced == 1
          )
          or stuck:ghost_event and on (cluster) stuck:known_cluster
            unless on (cluster) stuck_pod_exporter_synced == 1
            unless on (cluster, namespace) stuck_pod_exporter_namespace_synced == 1
          or stuck:ghost_event and on (cluster) max by (cluster) (stuck_pod_exporter_source_up{resource="events"}) == 0

      # An agent's word is held while it is blind, and for 5 minutes after it vanishes.
      - record: stuck:ghost_process
        expr: |
          group by (cluster, instance, node, uid) (stuck_pod_ghost_processes > 0 unless on (cluster, uid) stuck_pod_ghost_in_grace_period == 1)
          or stuck:ghost_process and on (cluster, instance) last_over_time(stuck_pod_agent_synced[5m])
            unless on (cluster, instance) stuck_pod_agent_synced == 1

      # The ghost's GPUs, unresolved claims or open devices. It keeps them once known, since an exporter that restarts does not.
      - record: stuck:ghost
        expr: |
          max by (cluster, node, uid) (
            stuck_pod_open_devices > 0 or stuck_pod_ghost_gpus > 0 or stuck_pod_ghost_unresolved_claims > 0
            or stuck_pod_unconfirmed_removal_gpus > 0 or stuck_pod_unconfirmed_removal_unresolved_claims > 0 or stuck:ghost
          ) and on (cluster, node, uid) (stuck:ghost_event or stuck:ghost_process)
          or 0 * group by (cluster, node, uid) (stuck:ghost_event or stuck:ghost_process)

      # A ghost with GPUs pages at its second failed kill, or on the agent's word.
      - alert: StuckPodGhost
        expr: sum by (cluster, node) (stuck:ghost > 0 and on (cluster, uid) (stuck:ghost_event == 1 or stuck:ghost_process))
        labels:
          severity: critical
        annotations:
          summary: >-
            A pod that has left the API is still on {{ or $labels.node "its node" }}, with {{ $value }} GPUs, unresolved claims or open devices.
          description: &ghosts |-
            {{ $here := printf "{cluster=%q, node=%q}" (or $labels.cluster "") (or $labels.node "") -}}
            {{ $ghosts := printf "stuck:ghost_event%s or on (uid) stuck:ghost_process%s" $here $here | query | sortByLabel "uid" -}}
            {{ range $i, $_ := $ghosts }}{{ if lt $i 4 }}{{ if .Labels.pod }}{{ .Labels.namespace }}/{{ .Labels.pod }}, {{ end }}UID {{ .Labels.uid }}
            {{ end }}{{ end }}{{ if gt (len $ghosts) 4 }}and {{ len (slice $ghosts 4) }} more
            {{ end }}The scheduler thinks that its {{ if $value }}GPUs{{ else }}resources{{ end }} are free, and may give them to another pod.
            {{- if $labels.node }} Run:
            kubectl stuck explain --node {{ $labels.node }} -A{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
            {{- end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodghost

      # It warns at the first. Any other ghost must outlast the 10 minutes for which one failed kill keeps it active.
      - alert: StuckPodGhost
        expr: |
          sum by (cluster, node) (
            stuck:ghost > 0 or stuck:ghost and stuck:ghost offset 11m or stuck:ghost and on (cluster, node) ALERTS{alertname="StuckPodGhost"}
          )
          unless on (cluster, node) (stuck:ghost > 0 and on (cluster, uid) (stuck:ghost_event == 1 or stuck:ghost_process))
        labels:
          severity: warning
        annotations:
          summary: A pod that has left the API may still be on {{ or $labels.node "its node" }}.
          description: *ghosts
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodghost

      # An object that stuck pods hold is left to their alerts. It is held while no replica is current, and has no cause,
      # which can change. A namespace is routed as what is in it would be.
      - record: stuck:object
        expr: |
          group by (cluster, kind, namespace, name) (
            (
                label_replace(stuck_object_overdue_seconds{kind="Namespace"}, "namespace", "$1", "name", "(.*)")
              or
                stuck_object_overdue_seconds{kind!="Namespace"}
            )
              unless on (cluster, uid) stuck_object_stuck_pods{cause="pods_remaining"}
              unless on (cluster, instance) stuck_pod_exporter_synced == 0
          )
          or
          (stuck:object and on (cluster) stuck:known_cluster unless on (cluster) stuck_pod_exporter_synced == 1)

      - alert: StuckObject
        expr: stuck:object
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is stuck terminating."
          description: |-
            Do not remove its finalizers. This shows what must be repaired:
            kubectl stuck explain {{ toLower $labels.kind }}/{{ $labels.name }}{{ if and $labels.namespace (ne $labels.kind "Namespace") }} -n {{ $labels.namespace }}{{ end }}{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckobject

      - record: stuck:recovery
        expr: |
          min by (cluster, node) (
            stuck_pod_recovery_started_timestamp_seconds
              unless on (cluster, instance) (stuck_pod_exporter_synced == 0 and on (cluster) stuck_pod_exporter_synced == 1)
          )
          or stuck:recovery and on (cluster) stuck:known_cluster unless on (cluster) stuck_pod_exporter_synced == 1
          or stuck:recovery and on (cluster) max by (cluster) (stuck_pod_exporter_source_up{resource="nodes"}) == 0

      - alert: StuckPodRecoveryUnfinished
        expr: time() - stuck:recovery > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          # A note that cannot be read is served as the epoch.
          summary: >-
            The recovery of {{ $labels.node }}
            {{ if gt $value 1e9 }}has a note that cannot be read,{{ else }}began {{ humanizeDuration $value }} ago{{ end }} and has not finished.
          description: |-
            The node may still be cordoned. This shows who began it, and the command that resumes it:
            kubectl stuck recoveries{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodrecoveryunfinished

      - alert: StuckPodDrill
        expr: group by (cluster) (stuck_pod_drill == 1 unless on (cluster, instance) (stuck_pod_exporter_synced == 0 and on (cluster) stuck_pod_exporter_synced == 1))
        labels:
          severity: critical
        annotations:
          summary: This is a drill. No pod is stuck.
          description: Someone ran kubectl stuck drill to see that a page arrives. Tell them that it has.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpoddrill

      # One page for blind, crash-looping and vanished, since an exporter can move between them. It ends after
      # 10 minutes of sight, so that a crash loop that syncs briefly does not page on each round. Nor does a brief sight
      # restart its timer while most of the last 10 minutes were blind.
      - alert: StuckPodExporterBlind
        expr: |
          stuck:blind
          or
          (last_over_time(stuck:blind[10m]) and on (cluster) ALERTS{alertname="StuckPodExporterBlind", alertstate="firing"})
          or
          (count_over_time(stuck:blind[10m]) > count_over_time(stuck:sighted[10m]) and stuck:known_cluster offset 10m)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No stuck-pod-exporter has a current view of the pods.
          description: New stuck pods go unseen. Alerts that were firing keep firing. The exporter's log says why, unless it is older than these rules.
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

      # In the next three, what keeps flapping and is mostly down counts as down.
      - alert: StuckPodExporterDown
        expr: |
          group by (cluster, instance) (
            up{job="stuck-pod-exporter"} == 0
            or (up{job="stuck-pod-exporter"} and avg_over_time(up{job="stuck-pod-exporter"}[30m]) < 0.5 and changes(up{job="stuck-pod-exporter"}[30m]) > 2)
          )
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
          group by (cluster, resource) (
            (
              stuck_pod_exporter_source_up == 0
              or (stuck_pod_exporter_source_up and avg_over_time(stuck_pod_exporter_source_up[30m]) < 0.5 and changes(stuck_pod_exporter_source_up[30m]) > 2)
            )
            unless on (cluster, instance, resource) (
              max_over_time(stuck_pod_exporter_source_up{resource=~"nodes|namespaces"}[1d]) == 0
                and on (cluster, instance) stuck_pod_exporter_namespace_synced
            )
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: stuck-pod-exporter cannot read {{ $labels.resource }}.
          description: Its log and its status page say why.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexportersourceunreadable

      - alert: StuckPodAgentBlind
        expr: |
          group by (cluster, instance, node) (
            stuck_pod_agent_synced == 0
            or (stuck_pod_agent_synced and avg_over_time(stuck_pod_agent_synced[30m]) < 0.5 and changes(stuck_pod_agent_synced[30m]) > 2)
            or up{job="stuck-pod-agent"} == 0
            or (up{job="stuck-pod-agent"} and avg_over_time(up{job="stuck-pod-agent"}[30m]) < 0.5 and changes(up{job="stuck-pod-agent"}[30m]) > 2)
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: stuck-pod-agent at {{ or $labels.node $labels.instance }} cannot see its node, or cannot be scraped.
          description: Processes that outlive their pods go unseen there. Its log says why.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodagentblind

      - alert: StuckPodReleaserLeaseDown
        expr: max by (cluster) (avg_over_time(stuck_pod_releaser_lease_up[5m])) < 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No stuck-pod-releaser can keep its Lease.
          description: Pods on unreachable nodes may not be released. Its log says why.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodreleaserleasedown

      # The window spans a restart of the controller.
      - alert: StuckPodNodeQuarantined
        expr: group by (cluster, node) (time() - last_over_time(stuck_pod_quarantine_started_timestamp_seconds[5m]) > 3600)
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} has been quarantined for over an hour."
          description: |-
            It takes no new work, and nothing has repaired it. This shows why, and the steps:
            kubectl stuck explain --node {{ $labels.node }} -A{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodnodequarantined

      - alert: StuckPodQuarantineRepeated
        expr: group by (cluster, node) (last_over_time(stuck_pod_quarantine_repeated[5m]) == 1)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} has been quarantined three times in a day."
          description: No repair engine is asked to reboot it again. Suspect its hardware, its driver or the workload.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodquarantinerepeated

      - alert: StuckPodQuarantineLimit
        expr: max by (cluster) (last_over_time(stuck_pod_quarantine_declined_nodes{reason="max_nodes"}[5m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} nodes with wedged GPU pods are beyond the quarantine's limit, and still take new work."
          description: |-
            Look for a shared cause, such as a file system or a driver. Do not force-delete.
            kubectl stuck list -A --group-by node{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodquarantinelimit

      # It is out of action if it cannot see, cannot keep its Lease, cannot write, or is gone.
      - alert: StuckPodQuarantineBlind
        expr: |
          group by (cluster) (max_over_time(stuck_pod_quarantine_synced[1d]) or up{job="stuck-pod-quarantine"})
          unless on (cluster) (
            avg_over_time(stuck_pod_quarantine_synced[5m]) > 0.5
              unless on (cluster, instance) (avg_over_time(stuck_pod_quarantine_source_up{resource=~"nodes|events"}[5m]) < 0.5)
              unless on (cluster, instance) (avg_over_time(stuck_pod_quarantine_lease_up[5m]) < 0.5)
              unless on (cluster) (avg_over_time(stuck_pod_quarantine_declined_nodes{reason="write_failed"}[5m]) > 0.5)
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No stuck-pod-quarantine can see the cluster and act on it.
          description: Nodes with wedged GPU pods take new work, and no quarantine is lifted. Its log says why.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodquarantineblind

      - alert: StuckPodExporterLabelsOverwritten
        expr: |
          group by (cluster) (
               last_over_time(stuck_pod_exporter_label_probe{exported_namespace!=""}[5m])
            or last_over_time(stuck_pod_exporter_label_probe{exported_pod!=""}[5m])
            or last_over_time(stuck_pod_exporter_label_probe{exported_node!=""}[5m])
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: stuck-pod-exporter is scraped without honor_labels.
          description: Every stuck pod shows under the exporter's own namespace, pod or node. Set honor_labels to true.
          runbook_url: http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook#stuckpodexporterlabelsoverwritten

      - alert: StuckPodExporterNamespaceMissing
        expr: max by (cluster, namespace) (last_over_time(stuck_pod_exporter_namespace_missing[5m]))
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
          description: |-
            This shows all of them:
            kubectl stuck list -A{{ with $labels.cluster }} --context {{ printf "%q" . }}{{ end }}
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
