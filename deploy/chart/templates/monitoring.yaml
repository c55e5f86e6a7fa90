{{- $values := .Values }}
{{- $labels := include "stuck.monitoringLabels" . | fromJson }}
{{- $exporter := dict "root" $ "program" "exporter" }}
{{- if include "stuck.enabled" (dict "root" $ "switch" $values.serviceMonitor.enabled) }}
{{- range include "stuck.programs" . | fromJsonArray }}
{{- $this := dict "root" $ "program" . "labels" $labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "stuck.metadata" $this | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "stuck.labels" $this | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $values.serviceMonitor.interval }}
      honorLabels: true
      {{- with $values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ include "stuck.name" $this }}.{{ $.Release.Namespace }}.svc
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
      {{- if $values.authFilter.enabled }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      {{- if or $values.clusterName (eq . "agent") }}
      # The program labels its own series; this labels `up` too.
      relabelings:
        {{- with $values.clusterName }}
        - {action: replace, targetLabel: cluster, replacement: {{ quote . }}}
        {{- end }}
        {{- if eq . "agent" }}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}

{{- if include "stuck.enabled" (dict "root" $ "switch" $values.prometheusRule.enabled) }}
{{- $rules := include "stuck.file" (dict "root" $ "path" "files/rules.yaml") | fromYaml }}
{{- $group := first $rules.groups }}
{{- with $namespace := $values.prometheusRule.alertNamespace }}
{{- range $group.rules }}
{{- if .alert }}{{ $_ := set .labels "namespace" (printf "{{ or $labels.namespace %q }}" $namespace) }}{{ end }}
{{- end }}
{{- end }}
{{- range $values.prometheusRule.expectedClusters }}
{{- $_ := set $group "rules" (prepend $group.rules (dict "record" "stuck:expected_cluster" "expr" "vector(1)" "labels" (dict "cluster" .))) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "stuck.metadata" (merge (dict "labels" $labels) $exporter) | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}

{{- if include "stuck.enabled" (dict "root" $ "switch" $values.dashboard.enabled) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stuck.metadata" (merge (dict "labels" $values.dashboard.labels) $exporter) | nindent 2 }}
data:
  stuck-pods.json: |
    {{- include "stuck.file" (dict "root" $ "path" "files/stuck-pods.json") | nindent 4 }}
{{- end }}
