{{- $values := .Values }}
{{- $labels := include "stuck.monitoringLabels" . | fromJson }}
{{- $exporter := dict "root" $ "program" "exporter" }}
{{- if include "stuck.enabled" (dict "root" $ "switch" $values.serviceMonitor.enabled) }}
{{- $scraper := dict "root" $ "program" "scraper" }}
{{- if and $values.authFilter.enabled (not $values.serviceMonitor.tokenSecretName) }}
{{- /* A Prometheus can be set to refuse a ServiceMonitor that asks for its own token, which may do far more. */}}
{{- include "stuck.grant" (merge (dict "purpose" "metrics" "rules" (list (list "" "/metrics" "get"))) $scraper) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stuck.metadata" $scraper | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "stuck.metadata" $scraper | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "stuck.name" $scraper }}
{{- end }}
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
      authorization:
        credentials: {name: {{ $values.serviceMonitor.tokenSecretName | default (include "stuck.name" $scraper) | quote }}, key: token}
      {{- end }}
      {{- if or $values.clusterName (eq . "agent") $values.serviceMonitor.relabelings }}
      # The program labels its own series; this labels `up` too.
      relabelings:
        {{- with $values.clusterName }}
        - {action: replace, targetLabel: cluster, replacement: {{ quote . }}}
        {{- end }}
        {{- if eq . "agent" }}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        {{- end }}
        {{- range $values.serviceMonitor.relabelings }}
        - {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- with $values.serviceMonitor.metricRelabelings }}
      metricRelabelings: {{ toJson . }}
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
{{- $alerts := list }}
{{- range $group.rules }}{{ if .alert }}{{ $alerts = append $alerts .alert }}{{ end }}{{ end }}
{{- range $name, $_ := $values.prometheusRule.alerts }}
{{- if not (has $name $alerts) }}{{ fail (printf "prometheusRule.alerts: there is no alert %s, only %s" $name (uniq $alerts | join ", ")) }}{{ end }}
{{- end }}
{{- $kept := list }}
{{- range $rule := $group.rules }}
{{- $settings := get $values.prometheusRule.alerts ($rule.alert | default "") | default dict }}
{{- if hasKey $settings "for" }}{{ $_ := set $rule "for" (regexReplaceAll "^([0-9]+)$" (toString $settings.for) "${1}s") }}{{ end }}
{{- range $key, $value := merge (pick $settings "severity") (include "stuck.strings" $settings.labels | fromJson) }}
{{- $_ := set $rule.labels $key $value }}
{{- end }}
{{- if dig "enabled" true $settings }}{{ $kept = append $kept $rule }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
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

{{- with $values.grafanaDashboard }}
{{- if .enabled }}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
metadata:
  {{- include "stuck.metadata" $exporter | nindent 2 }}
spec:
  instanceSelector:
    matchLabels: {{ include "stuck.strings" .instanceLabels }}
  allowCrossNamespaceImport: {{ .allowCrossNamespaceImport }}
  {{- with .folder }}
  folder: {{ quote . }}
  {{- end }}
  json: |
    {{- include "stuck.file" (dict "root" $ "path" "files/stuck-pods.json") | nindent 4 }}
{{- end }}
{{- end }}
