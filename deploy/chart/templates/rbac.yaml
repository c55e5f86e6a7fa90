{{- $exporter := dict "root" $ "program" "exporter" }}
{{- $releaser := dict "root" $ "program" "releaser" }}
{{- $scopes := .Values.namespaces | default (list "") }}
{{- $kinds := .Values.kinds | default list }}

{{- range $scopes }}
{{- $rules := list (list "" "pods events" "list watch") (list "batch" "jobs" "get") (list "resource.k8s.io" "resourceclaims" "get") }}
{{- range $kind, $group := dict "persistentvolumeclaims" "" "resourceclaims" "resource.k8s.io" }}
{{- if has $kind $kinds }}{{ $rules = append $rules (list $group $kind "list watch") }}{{ end }}
{{- end }}
{{- include "stuck.grant" (merge (dict "purpose" "pods" "namespace" . "rules" $rules) $exporter) }}
{{- end }}
{{- $volumes := list }}
{{- range $kind, $group := dict "persistentvolumes" "" "volumeattachments" "storage.k8s.io" }}
{{- if has $kind $kinds }}{{ $volumes = append $volumes (list $group $kind "list watch") }}{{ end }}
{{- end }}
{{- with $volumes }}
{{- include "stuck.grant" (merge (dict "purpose" "volumes" "rules" .) $exporter) }}
{{- end }}
{{- if or (not .Values.namespaces) .Values.rbac.clusterEvidence }}
{{- include "stuck.grant" (merge (dict "purpose" "evidence" "rules" (list (list "" "nodes namespaces" "list watch"))) $exporter) }}
{{- end }}

{{- if .Values.authFilter.enabled }}
{{- if not .Values.tls.secretName }}{{ fail "authFilter.enabled needs tls.secretName, or tokens would travel in clear text" }}{{ end }}
{{- $rules := list (list "authentication.k8s.io" "tokenreviews" "create") (list "authorization.k8s.io" "subjectaccessreviews" "create") }}
{{- range include "stuck.programs" . | fromJsonArray }}
{{- include "stuck.grant" (dict "root" $ "program" . "purpose" "auth" "rules" $rules) }}
{{- end }}
{{- with .Values.authFilter.readers }}
{{- include "stuck.grant" (merge (dict "purpose" "reader" "subjects" . "rules" (list (list "" "/metrics" "get"))) $exporter) }}
{{- end }}
{{- end }}

{{- if .Values.releaser.enabled }}
{{- include "stuck.grant" (merge (dict "purpose" "nodes" "rules" (list (list "" "nodes" "get list watch"))) $releaser) }}
{{- $rules := list (list "" "pods" "list watch") }}
{{- if .Values.releaser.apply }}
{{- $rules = list (list "" "pods" "list watch delete") (list "" "pods/status" "patch") (list "" "events" "create") }}
{{- end }}
{{- range $scopes }}
{{- include "stuck.grant" (merge (dict "purpose" "pods" "namespace" . "rules" $rules) $releaser) }}
{{- end }}
{{- end }}

{{- if .Values.quarantine.enabled }}
{{- $quarantine := dict "root" $ "program" "quarantine" }}
{{- $rules := list (list "" "nodes" "get list watch") }}
{{- if .Values.quarantine.apply }}{{ $rules = append $rules (list "" "nodes nodes/status" "patch") }}{{ end }}
{{- include "stuck.grant" (merge (dict "purpose" "nodes" "rules" $rules) $quarantine) }}
{{- $rules = list (list "" "pods events" "list watch") (list "resource.k8s.io" "resourceclaims" "get") }}
{{- range $scopes }}
{{- include "stuck.grant" (merge (dict "purpose" "pods" "namespace" . "rules" $rules) $quarantine) }}
{{- end }}
{{- end }}

{{- range $program, $own := pick .Values "releaser" "quarantine" }}
{{- if and $own.enabled $own.apply }}
{{- $this := dict "root" $ "program" $program }}
{{- $lease := list (list "coordination.k8s.io" "leases" "create") (list "coordination.k8s.io" "leases" "get update" (include "stuck.name" $this)) }}
{{- include "stuck.grant" (merge (dict "purpose" "lease" "namespace" $.Release.Namespace "rules" $lease) $this) }}
{{- end }}
{{- end }}
