{{- $roles := .Values.pluginRoles }}
{{- if or $roles.enabled $roles.readers $roles.recoverers }}
{{- /* Nothing here reads a Secret or a ConfigMap, so `explain` cannot count every kind in a namespace. */}}
{{- $reading := list
  (list "" "pods nodes namespaces events persistentvolumeclaims persistentvolumes" "get list watch")
  (list "" "services" "get")
  (list "batch" "jobs" "get list")
  (list "apps" "statefulsets" "get")
  (list "apps" "deployments" "list")
  (list "monitoring.coreos.com" "prometheuses prometheusrules servicemonitors" "list")
  (list "policy" "poddisruptionbudgets" "list")
  (list "discovery.k8s.io" "endpointslices" "list")
  (list "resource.k8s.io" "resourceclaims resourceslices" "get list")
  (list "node.k8s.io" "runtimeclasses" "get")
  (list "kueue.x-k8s.io" "workloads" "get list")
  (list "storage.k8s.io" "csinodes volumeattachments" "get list")
  (list "snapshot.storage.k8s.io" "volumesnapshots" "list")
  (list "admissionregistration.k8s.io" "mutatingwebhookconfigurations validatingwebhookconfigurations" "list")
  (list "apiregistration.k8s.io" "apiservices" "list")
  (list "apiextensions.k8s.io" "customresourcedefinitions" "get")
}}
{{- if .Values.agent.enabled }}
{{- /* That is how the plugin finds the agent's namespace. */}}
{{- $reading = append $reading (list "rbac.authorization.k8s.io" "clusterrolebindings" "list") }}
{{- end }}
{{- $changing := list (list "" "pods" "patch delete") (list "" "pods/eviction events" "create") (list "" "nodes" "patch") }}
{{- range $role, $rules := dict "reader" $reading "recoverer" (concat $reading $changing) }}
{{- $this := dict "root" $ "program" $role "unbound" true "subjects" (get $roles (printf "%ss" $role)) }}
{{- $name := include "stuck.name" $this }}
{{- include "stuck.grant" (merge (dict "name" $name "rules" $rules) $this) }}
{{- $leases := list (list "coordination.k8s.io" "leases" "get list") }}
{{- include "stuck.grant" (merge (dict "name" $name "namespace" "kube-node-lease" "rules" $leases) $this) }}
{{- if or $.Values.agent.enabled (eq $role "recoverer") }}
{{- /* For the agent's reports, and for doctor to ask the exporter. */}}
{{- $asking := list (list "apps" "daemonsets" "list") (list "" "pods" "list") (list "" "pods/proxy" "get") }}
{{- include "stuck.grant" (merge (dict "name" $name "namespace" $.Release.Namespace "rules" $asking) $this) }}
{{- end }}
{{- /* The namespace that stands in for `default` may not exist. */}}
{{- if and (eq $role "recoverer") (or $.Values.drillNamespace (ne $.Release.Namespace "default")) }}
{{- $drill := dict "name" (print $name "-drill") "namespace" (include "stuck.drillNamespace" $) "rules" (list (list "" "pods" "create")) }}
{{- include "stuck.grant" (merge $drill $this) }}
{{- end }}
{{- end }}
{{- end }}
