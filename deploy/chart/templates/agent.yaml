{{- if .Values.agent.enabled }}
{{- $values := .Values }}
{{- $agent := .Values.agent }}
{{- $this := dict "root" $ "program" "agent" }}
{{- $scheme := empty $values.tls.secretName | ternary "HTTP" "HTTPS" }}
{{- /* Whatever `namespaces` says: a pod that the agent could not see would be a ghost. */}}
{{- include "stuck.grant" (merge (dict "purpose" "pods" "rules" (list (list "" "pods" "list watch"))) $this) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "stuck.metadata" $this | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "stuck.labels" $this | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      # With the default of 1, a single dead node would hold up every upgrade.
      maxUnavailable: 10%
  template:
    metadata:
      {{- include "stuck.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ include "stuck.name" $this }}
      enableServiceLinks: false
      hostPID: true
      securityContext:
        # A container's user has capabilities only as root.
        runAsNonRoot: {{ not $agent.inspectProcesses }}
        runAsUser: {{ $agent.inspectProcesses | ternary 0 65532 }}
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: {{ include "stuck.image" $ }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [/stuck-pod-agent]
          args:
            - --log-format={{ $values.logFormat }}
            - --threshold={{ $values.threshold }}
            - --start-spread={{ $agent.startSpread }}
            - --cgroup-root=/host/cgroup
            {{- range $flag, $value := dict "cluster-name" $values.clusterName "device-files" $agent.deviceFiles }}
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
            {{- if $agent.openReports }}
            - --open-reports
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: STUCK_POD_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- include "stuck.env" $agent.extraEnv | nindent 12 }}
          ports:
            - name: http
              containerPort: 8080
          # No liveness probe: a sick node may be unable to start the agent again.
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- if $agent.inspectProcesses }}
              add: [SYS_PTRACE, DAC_READ_SEARCH]
              {{- end }}
          volumeMounts:
            - name: cgroup
              mountPath: /host/cgroup
              readOnly: true
              {{- if semverCompare ">=1.31-0" $.Capabilities.KubeVersion.Version }}
              # Under cgroup v1 each controller is a mount of its own.
              recursiveReadOnly: IfPossible
              {{- end }}
            {{- if $values.tls.secretName }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- with $values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
      {{- range $key, $value := merge (dict "imagePullSecrets" $values.image.pullSecrets) (pick $agent "priorityClassName" "nodeSelector" "tolerations" "affinity") }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
{{- end }}
