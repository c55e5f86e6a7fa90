{{/* `helm upgrade --reuse-values` puts the installed chart's values in place of values.yaml, which a template cannot
     read. So these repeat what values.yaml has gained since 0.1.0, unless a template takes its absence for empty. */}}
{{- define "stuck.laterValues" -}}
objectThreshold: 10m
pluginRoles: {enabled: false}
prometheusRule: {alerts: {}}
grafanaDashboard: {enabled: false, instanceLabels: {}, allowCrossNamespaceImport: true}
agent:
  enabled: false
  inspectProcesses: true
  startSpread: 30s
  resources: {requests: {cpu: 2m, memory: 16Mi}, limits: {memory: 64Mi}}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
{{- end }}

{{/* Adds them to .Values if a whole section is missing. Otherwise a missing key is one that the user set to null. */}}
{{- define "stuck.defaults" -}}
{{- $later := include "stuck.laterValues" . | fromYaml -}}
{{- range $section, $_ := $later -}}
{{- if not (hasKey $.Values $section) }}{{ include "stuck.fill" (list $.Values $later) }}{{ end -}}
{{- end -}}
{{- end }}

{{/* Takes (list MAP DEFAULTS). `merge` would overwrite a false. */}}
{{- define "stuck.fill" -}}
{{- $map := first . -}}
{{- range $key, $default := last . -}}
{{- if not (hasKey $map $key) }}{{ $_ := set $map $key $default -}}
{{- else if and (kindIs "map" $default) (kindIs "map" (get $map $key)) }}{{ include "stuck.fill" (list (get $map $key) $default) -}}
{{- end -}}
{{- end -}}
{{- end }}
