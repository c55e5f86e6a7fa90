{{- $values := .Values }}
{{- $scheme := empty $values.tls.secretName | ternary "HTTP" "HTTPS" }}
{{- range $program := include "stuck.programs" . | fromJsonArray }}
{{- $this := dict "root" $ "program" $program }}
{{- $own := eq $program "exporter" | ternary $values (get $values $program) }}
{{- $replicas := int $own.replicas }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stuck.metadata" $this | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stuck.metadata" $this | nindent 2 }}
spec:
  {{- if eq $program "agent" }}
  # Only for Prometheus to find the agents, so no node needs rules for thousands of endpoints.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "stuck.labels" $this | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
{{- if ne $program "agent" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stuck.metadata" $this | nindent 2 }}
  {{- with eq $program "exporter" | ternary (include "stuck.leftOut" $) "" }}
  annotations:
    stuck-pod-exporter/warning: {{ quote . }}
  {{- end }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels:
      {{- include "stuck.labels" $this | nindent 6 }}
  template:
    metadata:
      {{- include "stuck.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ include "stuck.name" $this }}
      # A Service named stuck-pod-* would otherwise add STUCK_POD_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: {{ $program }}
          image: {{ include "stuck.image" $ }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [/stuck-pod-{{ $program }}]
          args:
            - --log-format={{ $values.logFormat }}
            {{- $flags := dict "cluster-name" $values.clusterName "namespaces" $values.namespaces "namespaces-denylist" $values.namespacesDenylist "gpu-resources" $values.gpuResources "gpu-drivers" $values.gpuDrivers }}
            {{- if eq $program "exporter" }}
            {{- $_ := set $flags "pod-labels" $values.podLabels }}
            {{- $_ := set $flags "kinds" $values.kinds }}
            - --threshold={{ $values.threshold }}
            - --object-threshold={{ $values.objectThreshold }}
            - --max-pods={{ int $values.maxPods }}
            - --drill-namespace={{ include "stuck.drillNamespace" $ }}
            {{- else }}
            {{- if eq $program "quarantine" }}
            - --threshold={{ $values.threshold }}
            - --max-nodes={{ $own.maxNodes }}
            {{- else }}
            - --delay={{ $values.releaser.delay }}
            - --max-releases-per-minute={{ int $values.releaser.maxReleasesPerMinute }}
            - --max-unreachable-percent={{ int $values.releaser.maxUnreachablePercent }}
            - --unreachable-nodes-floor={{ int $values.releaser.unreachableNodesFloor }}
            {{- end }}
            - --lease-name={{ include "stuck.name" $this }}
            - --lease-namespace={{ $.Release.Namespace }}
            {{- if $own.apply }}
            - --apply
            {{- end }}
            {{- end }}
            {{- range $flag, $value := $flags }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag (join "," $value) | quote }}
            {{- end }}
            {{- end }}
            {{- if $values.tls.secretName }}
            - --tls-cert-file=/tls/tls.crt
            - --tls-key-file=/tls/tls.key
            {{- end }}
            {{- if $values.authFilter.enabled }}
            - --auth-filter
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "stuck.env" $own.extraEnv | nindent 12 }}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- with $values.tls.secretName }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ quote . }}
      {{- end }}
      {{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
      {{- with $values.topologySpreadConstraints | default (gt $replicas 1 | ternary (list $overNodes) list) }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" (include "stuck.labels" $this | fromYaml))) | toJson }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := merge (dict "imagePullSecrets" $values.image.pullSecrets) (pick $values "priorityClassName" "nodeSelector" "tolerations" "affinity") }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stuck.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "stuck.labels" $this | nindent 6 }}
{{- end }}
{{- end }}
{{- if $values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stuck.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "stuck.labels" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: http
      from:
        {{- toYaml $values.networkPolicy.from | nindent 8 }}
{{- end }}
{{- end }}
