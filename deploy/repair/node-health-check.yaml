# Has medik8s reboot a node with the condition UnkillablePod. Read docs/quarantine.md first: its other pods are not drained.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: unkillable-pod
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
      - {key: node-role.kubernetes.io/master, operator: DoesNotExist}
  # With more, the cause is probably shared, and none is rebooted.
  maxUnhealthy: 2
  unhealthyConditions:
    # Time for a slow process to end, and for someone to step in.
    - {type: UnkillablePod, status: "True", duration: 10m}
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    # Where Self Node Remediation is installed.
    namespace: openshift-workload-availability
