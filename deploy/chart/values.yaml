image:
  # No image is published. Push the one from `make dist` where your nodes can pull it, and name it here.
  repository: stuck-pod-exporter
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:0123...; it is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# With 2, the replicas spread over nodes and get a disruption budget.
replicas: 1

# The exporter's flags; see docs/flags.md. Empty means the flag's default.
threshold: 2m
# Releases that report to one Prometheus each need their own.
clusterName: ""
# Naming namespaces replaces the ClusterRole with a Role in each.
namespaces: []
namespacesDenylist: []
gpuResources: []
gpuDrivers: []
# Keys of labels to copy to stuck_pod_info. For labels on the chart's own pods, see extraPodLabels.
podLabels: []
maxPods: 10000
# Where `kubectl stuck drill` makes its pod. Whoever can make a pod there can page. The default is the release's namespace,
# or stuck-pod-exporter for a release in `default`.
drillNamespace: ""
# Other kinds to report, or [none]. The default is [namespaces, nodes]. Each of persistentvolumeclaims, resourceclaims,
# persistentvolumes and volumeattachments adds list and watch to the role; the last two take a ClusterRole.
kinds: []
objectThreshold: 10m
logFormat: json
# More flags and variables for the exporter. The other programs have their own.
extraArgs: []
extraEnv: []

rbac:
  # With `namespaces`: also read nodes and namespaces, which takes a ClusterRole and makes causes more exact.
  clusterEvidence: false

# Roles for the users of `kubectl stuck`; docs/deployment.md says what they allow.
pluginRoles:
  enabled: false
  # RBAC subjects to bind, such as {kind: Group, name: support}.
  readers: []
  recoverers: []

tls:
  # A kubernetes.io/tls Secret for <name>.<namespace>.svc, with ca.crt, as cert-manager writes it.
  secretName: ""

authFilter:
  # Require a bearer token that may get /metrics. Needs tls.secretName.
  enabled: false
  # RBAC subjects that may read the metrics, the JSON and the page. The ServiceMonitor has a token of its own.
  readers: []

# `auto` means: if the cluster has the Prometheus operator's CRDs.
serviceMonitor:
  enabled: auto
  interval: 30s
  # Added after the chart's own.
  relabelings: []
  metricRelabelings: []
  # With authFilter: a Secret whose `token` may get /metrics. Empty means one for a service account that may do only that.
  tokenSecretName: ""
prometheusRule:
  enabled: auto
  # Values of the `cluster` label whose absence pages.
  expectedClusters: []
  # The `namespace` label of alerts that have none. The route of an AlertmanagerConfig gets only those with its own.
  alertNamespace: ""
  # By the alert's name, such as StuckPods: {enabled: true, for: 30m, severity: info, labels: {team: ml}}.
  alerts: {}
dashboard:
  enabled: auto
  labels:
    grafana_dashboard: "1"
# The same dashboard as a resource of the Grafana operator, version 5.
grafanaDashboard:
  enabled: false
  # The labels of the Grafana instances that get it. Empty means all.
  instanceLabels: {}
  allowCrossNamespaceImport: true
  folder: ""
# Put on the ServiceMonitor and the PrometheusRule. Empty means the labels by which the cluster's Prometheus selects
# them or, where Helm cannot look (helm template, Argo CD), `release: kube-prometheus-stack`.
monitoringLabels: {}
# Where alerts and the dashboard link to. Empty means the exporter's /runbook, at its in-cluster address.
runbookUrl: ""

networkPolicy:
  enabled: false
  # The peers that may connect.
  from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: prometheus

# From docs/performance.md. A CPU limit would only delay a relist.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 256Mi
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# One without a labelSelector gets that of its own Deployment. Empty means over nodes, if there are several replicas.
topologySpreadConstraints: []
# For the pods of every program.
podAnnotations: {}
extraPodLabels: {}

# Releases opted-in pods from unreachable nodes. Read docs/releaser.md first.
releaser:
  enabled: false
  # Without this it only reports, and has no permission to change a pod.
  apply: false
  replicas: 1
  delay: 60s
  maxReleasesPerMinute: 10
  maxUnreachablePercent: 20
  unreachableNodesFloor: 3
  extraArgs: []
  extraEnv: []

# Keeps new work off a node on which a GPU pod cannot be killed, from `threshold` on. Read docs/quarantine.md first.
quarantine:
  enabled: false
  # Without this it only reports, and has no permission to change a Node.
  apply: false
  replicas: 1
  # A count, or a share of all nodes that comes to at least 3.
  maxNodes: 10%
  extraArgs: []
  extraEnv: []

# An admission policy against the force delete of a GPU pod that has not finished; see docs/guard.md. Needs Kubernetes 1.30.
forceDeleteGuard:
  # off, warn or deny. Run warn first.
  mode: "off"
  # Besides the kubelets, pod garbage collection and the fencing controllers of medik8s.
  exemptUsers: []
  exemptGroups: []

# Reports what each node's kernel has of stuck and departed pods. docs/agent.md explains its privileges.
agent:
  enabled: false
  # Read wait channels and open devices, which takes root with SYS_PTRACE and DAC_READ_SEARCH.
  inspectProcesses: true
  # Globs of accelerator device files. Empty means the flag's default.
  deviceFiles: []
  # With authFilter: serve a pod's report without a token, or `kubectl stuck` gets none.
  openReports: false
  startSpread: 30s
  extraArgs: []
  extraEnv: []
  resources:
    requests:
      cpu: 2m
      memory: 16Mi
    limits:
      memory: 64Mi
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  # It is needed most on nodes that are tainted for their GPUs or their health.
  tolerations:
    - operator: Exists
