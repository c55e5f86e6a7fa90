{{/* Templates that take a "program" expect (dict "root" $ "program" "exporter"), or another program's name. */}}

{{- define "stuck.name" -}}
{{- $base := printf "stuck-pod-%s" .program -}}
{{- $room := min 44 (sub 62 (len $base)) | int -}}
{{- if eq .root.Release.Name .root.Chart.Name }}{{ $base }}{{ else }}{{ printf "%s-%s" (.root.Release.Name | trunc $room) $base }}{{ end -}}
{{- end }}

{{- define "stuck.labels" -}}
app.kubernetes.io/name: stuck-pod-{{ .program }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- end }}

{{/* Whoever can make a pod there can page, and in `default` that is often anyone. */}}
{{- define "stuck.drillNamespace" -}}
{{ .Values.drillNamespace | default (eq .Release.Namespace "default" | ternary "stuck-pod-exporter" .Release.Namespace) }}
{{- end }}

{{- define "stuck.metadata" -}}
name: {{ include "stuck.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- range $key, $value := merge (include "stuck.labels" . | fromYaml) (.labels | default dict) }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
{{- end }}

{{/* As JSON: the map with each value as a string, which Kubernetes and Prometheus demand of labels. */}}
{{- define "stuck.strings" -}}
{{- $strings := dict -}}
{{- range $key, $value := . }}{{ if not (kindIs "invalid" $value) }}
{{- $_ := set $strings $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}{{ end -}}
{{ toJson $strings }}
{{- end }}

{{- define "stuck.podMetadata" -}}
labels:
  {{- merge (include "stuck.labels" . | fromYaml) (include "stuck.strings" .root.Values.extraPodLabels | fromJson) | toYaml | nindent 2 }}
{{- with .root.Values.podAnnotations }}
annotations: {{ include "stuck.strings" . }}
{{- end }}
{{- end }}

{{- define "stuck.image" -}}
{{- $image := .Values.image -}}
"{{ $image.repository }}{{ with $image.digest }}@{{ . }}{{ else }}:{{ $image.tag | default $.Chart.AppVersion }}{{ end }}"
{{- end }}

{{/* A JSON list of the programs that are deployed. */}}
{{- define "stuck.programs" -}}
["exporter"{{ range list "releaser" "quarantine" "agent" }}{{ if (get $.Values .).enabled }}, {{ quote . }}{{ end }}{{ end }}]
{{- end }}

{{/* Not empty if "switch" is true, or is auto on a cluster with the Prometheus operator. */}}
{{- define "stuck.enabled" -}}
{{- $switch := toString .switch -}}
{{- if or (eq $switch "true") (and (eq $switch "auto") (.root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}yes{{ end -}}
{{- end }}

{{/* Not empty if the cluster has ValidatingAdmissionPolicies. `helm template` knows the kinds of an API only if it is told. */}}
{{- define "stuck.hasPolicies" -}}
{{- $apis := .Capabilities.APIVersions -}}
{{- $knowsKinds := $apis.Has "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration" -}}
{{- $hasKind := $apis.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" -}}
{{- if and (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) (or $hasKind (not $knowsKinds)) }}yes{{ end -}}
{{- end }}

{{/* As JSON. */}}
{{- define "stuck.monitoringLabels" -}}
{{- $labels := deepCopy .Values.monitoringLabels -}}
{{- if and (not $labels) (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") -}}
{{- range (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items -}}
{{- $labels = merge $labels (dig "spec" "serviceMonitorSelector" "matchLabels" dict .) (dig "spec" "ruleSelector" "matchLabels" dict .) -}}
{{- end -}}
{{- end -}}
{{ $labels | default (dict "release" "kube-prometheus-stack") | toJson }}
{{- end }}

{{/* One of the chart's files, with its runbook links pointed at this release. */}}
{{- define "stuck.file" -}}
{{- $values := .root.Values -}}
{{- $name := include "stuck.name" (dict "root" .root "program" "exporter") -}}
{{- $own := printf "%s://%s.%s.svc:8080/runbook" (empty $values.tls.secretName | ternary "http" "https") $name .root.Release.Namespace -}}
{{ .root.Files.Get .path | replace "http://stuck-pod-exporter.stuck-pod-exporter.svc:8080/runbook" ($values.runbookUrl | default $own) }}
{{- end }}

{{/* Grants "rules" in "namespace", or cluster-wide, to "subjects" or else to the program.
     With "unbound" and no subjects it only defines the role. "name" replaces the role's usual name.
     A rule is (list GROUP "RESOURCES OR PATHS" "VERBS" NAME...). */}}
{{- define "stuck.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $name := .name | default (printf "%s:%s:%s" .root.Release.Namespace (include "stuck.name" .) .purpose) -}}
{{- $metadata := dict "name" $name "labels" (include "stuck.labels" . | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "stuck.name" .) "namespace" .root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range .rules }}
  {{- if hasPrefix "/" (index . 1) }}
  - nonResourceURLs: {{ splitList " " (index . 1) | toJson }}
  {{- else }}
  - apiGroups: [{{ index . 0 | quote }}]
    resources: {{ splitList " " (index . 1) | toJson }}
  {{- end }}
    verbs: {{ splitList " " (index . 2) | toJson }}
    {{- with slice . 3 }}
    resourceNames: {{ toJson . }}
    {{- end }}
  {{- end }}
{{- if or .subjects (not .unbound) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- toYaml (.subjects | default (list $account)) | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes `extraEnv`, and adds the address to listen on unless that has one. */}}
{{- define "stuck.env" -}}
{{- $address := dict "name" "STUCK_POD_LISTEN_ADDRESS" "value" "0.0.0.0:8080" }}
{{- $own := list $address }}
{{- range . }}
{{- if eq .name $address.name }}{{ $own = list }}{{ end }}
{{- end }}
{{- concat $own (default list .) | toYaml }}
{{- end }}

{{/* Says which parts `auto` has left out, if any, and how to get them. */}}
{{- define "stuck.leftOut" -}}
{{- $switches := list }}
{{- range list "serviceMonitor" "prometheusRule" }}
{{- $switch := (get $.Values .).enabled }}
{{- if and (eq (toString $switch) "auto") (not (include "stuck.enabled" (dict "root" $ "switch" $switch))) }}
{{- $switches = append $switches (printf "%s.enabled=true" .) }}
{{- end }}
{{- end }}
{{- with $switches -}}
Nobody will be paged: the ServiceMonitor or the PrometheusRule was left out, since Helm did not see the Prometheus operator. If it is there, as it may be under helm template or Argo CD, set {{ join " and " . }}, or pass --api-versions monitoring.coreos.com/v1. If not, use scrape.yaml and rules.yaml of deploy/prometheus.
{{- end }}
{{- end }}
