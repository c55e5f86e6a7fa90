# Generated from the chart by `make generate`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stuck-pod-exporter
  namespace: "stuck-pod-exporter"
  labels:
    app.kubernetes.io/instance: "stuck-pod-exporter"
    app.kubernetes.io/name: "stuck-pod-exporter"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: stuck-pod-exporter
    app.kubernetes.io/name: stuck-pod-exporter
  name: stuck-pod-exporter:stuck-pod-exporter:pods
rules:
  - apiGroups: [""]
    resources: ["pods","events"]
    verbs: ["list","watch"]
  - apiGroups: ["batch"]
    resources: ["jobs"]
    verbs: ["get"]
  - apiGroups: ["resource.k8s.io"]
    resources: ["resourceclaims"]
    verbs: ["get"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: stuck-pod-exporter
    app.kubernetes.io/name: stuck-pod-exporter
  name: stuck-pod-exporter:stuck-pod-exporter:evidence
rules:
  - apiGroups: [""]
    resources: ["nodes","namespaces"]
    verbs: ["list","watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: stuck-pod-exporter
    app.kubernetes.io/name: stuck-pod-exporter
  name: stuck-pod-exporter:stuck-pod-exporter:pods
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stuck-pod-exporter:stuck-pod-exporter:pods
subjects:
  - kind: ServiceAccount
    name: stuck-pod-exporter
    namespace: stuck-pod-exporter
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: stuck-pod-exporter
    app.kubernetes.io/name: stuck-pod-exporter
  name: stuck-pod-exporter:stuck-pod-exporter:evidence
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stuck-pod-exporter:stuck-pod-exporter:evidence
subjects:
  - kind: ServiceAccount
    name: stuck-pod-exporter
    namespace: stuck-pod-exporter
---
apiVersion: v1
kind: Service
metadata:
  name: stuck-pod-exporter
  namespace: "stuck-pod-exporter"
  labels:
    app.kubernetes.io/instance: "stuck-pod-exporter"
    app.kubernetes.io/name: "stuck-pod-exporter"
spec:
  selector:
    app.kubernetes.io/name: stuck-pod-exporter
    app.kubernetes.io/instance: "stuck-pod-exporter"
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stuck-pod-exporter
  namespace: "stuck-pod-exporter"
  labels:
    app.kubernetes.io/instance: "stuck-pod-exporter"
    app.kubernetes.io/name: "stuck-pod-exporter"
  annotations:
    stuck-pod-exporter/warning: "Nobody will be paged: the ServiceMonitor or the PrometheusRule was left out, since Helm did not see the Prometheus operator. If it is there, as it may be under helm template or Argo CD, set serviceMonitor.enabled=true and prometheusRule.enabled=true, or pass --api-versions monitoring.coreos.com/v1. If not, use scrape.yaml and rules.yaml of deploy/prometheus."
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stuck-pod-exporter
      app.kubernetes.io/instance: "stuck-pod-exporter"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: stuck-pod-exporter
        app.kubernetes.io/name: stuck-pod-exporter
    spec:
      serviceAccountName: stuck-pod-exporter
      # A Service named stuck-pod-* would otherwise add STUCK_POD_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: exporter
          image: "stuck-pod-exporter:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [/stuck-pod-exporter]
          args:
            - --log-format=json
            - --threshold=2m
            - --object-threshold=10m
            - --max-pods=10000
            - --drill-namespace=stuck-pod-exporter
          env:
            - name: STUCK_POD_LISTEN_ADDRESS
              value: 0.0.0.0:8080
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
