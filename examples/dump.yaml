apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/token: example-value
    creationTimestamp: "2026-12-24T18:09:18Z"
    deletionGracePeriodSeconds: 30
    deletionTimestamp: "2026-12-25T18:09:18Z"
    generation: 1
    name: checkpoint-upload
    namespace: training
    resourceVersion: "215"
    uid: 3445f095-2bad-4dae-ac43-dfeddd8fd7e4
  spec:
    containers:
    - env:
      - name: API_KEY
        value: example-value
      image: trainer
      imagePullPolicy: Always
      name: task
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: cpu-01
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    containerStatuses:
    - image: trainer
      imageID: ""
      lastState: {}
      name: task
      ready: false
      restartCount: 0
      state:
        terminated:
          exitCode: 0
          finishedAt: null
          reason: Completed
          startedAt: null
    phase: Succeeded
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/token: example-value
    creationTimestamp: "2026-12-24T17:41:18Z"
    deletionGracePeriodSeconds: 30
    deletionTimestamp: "2026-12-25T17:41:18Z"
    generation: 1
    name: eval-7
    namespace: training
    resourceVersion: "213"
    uid: f8af4745-6284-4565-9d73-9eac7dfaba3a
  spec:
    containers:
    - env:
      - name: API_KEY
        value: example-value
      - name: IRIS_TASK_ID
        value: /evals/nightly/7:1
      image: trainer
      imagePullPolicy: Always
      name: task
      resources:
        limits:
          nvidia.com/gpu: "2"
        requests:
          nvidia.com/gpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: gpu-03
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    containerStatuses:
    - image: trainer
      imageID: ""
      lastState: {}
      name: task
      ready: false
      restartCount: 0
      state:
        running:
          startedAt: null
    phase: Running
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/token: example-value
    creationTimestamp: "2026-12-24T14:06:18Z"
    deletionGracePeriodSeconds: 30
    deletionTimestamp: "2026-12-25T14:06:18Z"
    finalizers:
    - kueue.x-k8s.io/managed
    generation: 1
    labels:
      kueue.x-k8s.io/pod-group-name: finetune
    name: finetune-1
    namespace: training
    resourceVersion: "212"
    uid: f0bfb3ed-db62-45d0-920a-c9dfa8edab25
  spec:
    containers:
    - env:
      - name: API_KEY
        value: example-value
      - name: IRIS_TASK_ID
        value: /research/sweep/finetune/1:0
      image: trainer
      imagePullPolicy: Always
      name: task
      resources:
        limits:
          nvidia.com/gpu: "4"
        requests:
          nvidia.com/gpu: "4"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: gpu-02
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    containerStatuses:
    - image: trainer
      imageID: ""
      lastState: {}
      name: task
      ready: false
      restartCount: 0
      state:
        running:
          startedAt: null
    phase: Running
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/token: example-value
    creationTimestamp: "2026-12-25T18:21:18Z"
    generation: 1
    name: notebook
    namespace: training
    resourceVersion: "217"
    uid: 41389ca0-c622-4be6-9d6b-8f2f0de58275
  spec:
    containers:
    - env:
      - name: API_KEY
        value: example-value
      image: trainer
      imagePullPolicy: Always
      name: task
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: gpu-01
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - emptyDir: {}
      name: scratch
  status:
    containerStatuses:
    - image: trainer
      imageID: ""
      lastState: {}
      name: task
      ready: false
      restartCount: 0
      state:
        running:
          startedAt: null
    phase: Running
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/token: example-value
    creationTimestamp: "2026-12-22T16:21:18Z"
    deletionGracePeriodSeconds: 30
    deletionTimestamp: "2026-12-23T16:21:18Z"
    generation: 1
    name: pretrain-70b-0
    namespace: training
    resourceVersion: "210"
    uid: 99dfae74-147a-4fcf-9a96-b87668cfb969
  spec:
    containers:
    - env:
      - name: API_KEY
        value: example-value
      - name: IRIS_TASK_ID
        value: /research/pretrain-70b/0:3
      image: trainer
      imagePullPolicy: Always
      name: task
      resources:
        limits:
          nvidia.com/gpu: "8"
        requests:
          nvidia.com/gpu: "8"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: gpu-01
    preemptionPolicy: PreemptLowerPriority
    priority: 1000
    priorityClassName: production
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    containerStatuses:
    - image: trainer
      imageID: ""
      lastState: {}
      name: task
      ready: false
      restartCount: 0
      state:
        running:
          startedAt: null
    phase: Running
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/token: example-value
    creationTimestamp: "2026-12-24T12:21:18Z"
    deletionGracePeriodSeconds: 0
    deletionTimestamp: "2026-12-25T12:21:18Z"
    finalizers:
    - batch.kubernetes.io/job-tracking
    generation: 1
    name: tokenize-x7k2p
    namespace: training
    ownerReferences:
    - apiVersion: batch/v1
      controller: true
      kind: Job
      name: tokenize
      uid: deleted-job
    resourceVersion: "214"
    uid: 0d69a2ef-3c99-4db4-b1cf-b0b875c8f870
  spec:
    containers:
    - env:
      - name: API_KEY
        value: example-value
      image: trainer
      imagePullPolicy: Always
      name: task
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: cpu-01
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 0
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    containerStatuses:
    - image: trainer
      imageID: ""
      lastState: {}
      name: task
      ready: false
      restartCount: 0
      state:
        terminated:
          exitCode: 1
          finishedAt: null
          reason: Error
          startedAt: null
    phase: Failed
    qosClass: BestEffort
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-11-02T09:14:05Z"
    labels:
      topology.kubernetes.io/zone: zone-a
    name: cpu-01
    resourceVersion: "203"
    uid: edd5627d-5b63-4102-9d85-cd67529a024c
  spec: {}
  status:
    allocatable:
      pods: "110"
    capacity:
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-25T18:21:18Z"
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: boot-1
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-11-02T09:14:05Z"
    labels:
      topology.kubernetes.io/zone: zone-a
    name: gpu-01
    resourceVersion: "197"
    uid: fd2dd712-fc7b-4fba-a20e-1ec5f4bcc645
  spec: {}
  status:
    allocatable:
      nvidia.com/gpu: "8"
      pods: "110"
    capacity:
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-25T18:21:18Z"
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: boot-1
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-11-02T09:14:05Z"
    labels:
      topology.kubernetes.io/zone: zone-a
    name: gpu-02
    resourceVersion: "199"
    uid: 03d52768-c2d4-4241-baa7-b60f7ec801cf
  spec: {}
  status:
    allocatable:
      nvidia.com/gpu: "8"
      pods: "110"
    capacity:
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-25T18:21:18Z"
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: boot-1
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-11-02T09:14:05Z"
    labels:
      topology.kubernetes.io/zone: zone-a
    name: gpu-03
    resourceVersion: "207"
    uid: 34bb02d2-9cf8-4010-ba76-0cc4e7830f69
  spec:
    taints:
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
  status:
    allocatable:
      nvidia.com/gpu: "8"
      pods: "110"
    capacity:
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-25T18:21:18Z"
      lastTransitionTime: null
      status: Unknown
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: boot-1
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T18:21:16Z"
    labels:
      kubernetes.io/metadata.name: default
    name: default
    resourceVersion: "15"
    uid: 1388c75a-55da-4439-8d45-e76993a7cb70
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T18:21:16Z"
    labels:
      kubernetes.io/metadata.name: kube-node-lease
    name: kube-node-lease
    resourceVersion: "21"
    uid: 1045e4fb-3cd2-4981-88f0-3875bbf081a2
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T18:21:16Z"
    labels:
      kubernetes.io/metadata.name: kube-public
    name: kube-public
    resourceVersion: "7"
    uid: 2aa5ea7c-9623-46fd-884f-daa945b1ee19
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T18:21:16Z"
    labels:
      kubernetes.io/metadata.name: kube-system
    name: kube-system
    resourceVersion: "4"
    uid: 6ac1f80d-d860-4c20-88a6-74faa4d1bc12
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-25T18:21:18Z"
    labels:
      kubernetes.io/metadata.name: training
    name: training
    resourceVersion: "208"
    uid: 79f0cf0e-1e88-43bd-b893-e894cd90d2bf
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  count: 3
  eventTime: null
  firstTimestamp: null
  involvedObject:
    kind: Pod
    name: pretrain-70b-0
    namespace: training
    uid: 99dfae74-147a-4fcf-9a96-b87668cfb969
  kind: Event
  lastTimestamp: "2026-12-25T18:21:18Z"
  message: 'error killing pod: [failed to "KillContainer" for "task" with KillContainerError:
    "rpc error: code = DeadlineExceeded desc = context deadline exceeded", failed to
    "KillPodSandbox" for "99dfae74-147a-4fcf-9a96-b87668cfb969" with KillPodSandboxError:
    "rpc error: code = DeadlineExceeded desc = context deadline exceeded"]'
  metadata:
    creationTimestamp: "2026-12-25T18:21:18Z"
    name: event-0
    namespace: training
    resourceVersion: "211"
    uid: f4181c58-072b-4707-a894-e65728a3ceb4
  reason: FailedKillPod
  reportingComponent: ""
  reportingInstance: ""
  source: {}
  type: Warning
kind: List
metadata:
  resourceVersion: ""
---
apiVersion: batch/v1
items: []
kind: JobList
