# Has Cluster API replace a machine with the condition UnkillablePod. Read docs/quarantine.md first: its local disks are lost.
# Apply it to the management cluster, in the Cluster's namespace, with your Cluster's name in both places.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: unkillable-pod
spec:
  clusterName: my-cluster
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: my-cluster
    matchExpressions:
      - {key: cluster.x-k8s.io/control-plane, operator: DoesNotExist}
  checks:
    # By default it would also replace a machine that takes over 10 minutes to join.
    nodeStartupTimeoutSeconds: 0
    unhealthyNodeConditions:
      # Time for a slow process to end, and for someone to step in.
      - {type: UnkillablePod, status: "True", timeoutSeconds: 600}
  remediation:
    triggerIf:
      # With more, the cause is probably shared, and none is replaced.
      unhealthyLessThanOrEqualTo: 2
