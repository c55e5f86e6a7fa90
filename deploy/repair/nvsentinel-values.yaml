# Values for NVSentinel's chart, which have it reboot a node with the condition UnkillablePod. Read docs/quarantine.md first.
# Its fault-quarantine, node-drainer, fault-remediation and janitor must be on. Helm replaces lists, so add your own policies.
global:
  kubernetesObjectMonitor:
    enabled: true

kubernetes-object-monitor:
  policies:
    - name: unkillable-pod
      enabled: true
      resource: {group: "", version: v1, kind: Node}
      predicate:
        expression: |
          resource.status.conditions.exists(c, c.type == "UnkillablePod" && c.status == "True")
      healthEvent:
        componentClass: Node
        isFatal: true
        message: A GPU pod cannot be killed
        recommendedAction: RESTART_BM
        errorCode: [UNKILLABLE_POD]

fault-quarantine:
  # This holds for all of NVSentinel's checks. Once it has tripped, someone must reset it.
  circuitBreaker:
    enabled: true
    percentage: 10
    duration: 1h
