{{- $guard := .Values.forceDeleteGuard }}
{{- /* YAML reads a bare `off` as false. */}}
{{- if has $guard.mode (list "warn" "deny") }}
{{- $api := "admissionregistration.k8s.io/v1" }}
{{- if not (include "stuck.hasPolicies" .) }}
{{- fail "forceDeleteGuard needs the ValidatingAdmissionPolicy API of Kubernetes 1.30 or later, which this cluster lacks: set forceDeleteGuard.mode to off" }}
{{- end }}
{{- $this := dict "root" $ "program" "force-delete-guard" }}
{{- $name := printf "%s.%s" .Release.Namespace (include "stuck.name" $this) }}
{{- $globs := .Values.gpuResources | default (splitList "," "nvidia.com/gpu,nvidia.com/gpu.shared,nvidia.com/pgpu,nvidia.com/mig-*,amd.com/gpu,amd.com/?px_nps*,gpu.intel.com/i915,gpu.intel.com/xe,habana.ai/gaudi,aws.amazon.com/neuron,aws.amazon.com/neuroncore,aws.amazon.com/neurondevice,google.com/tpu,cloud-tpus.google.com/*") }}
{{- $gpus := join "," $globs | nospace | regexQuoteMeta | replace "\\*" ".*" | replace "\\?" "." | replace "," "|" | printf "^(%s)$" }}
{{- $users := list "system:kube-controller-manager" "system:serviceaccount:kube-system:pod-garbage-collector" }}
{{- range $fencer := list "self-node-remediation" "fence-agents-remediation" }}
{{- range list $fencer "operators" "openshift-operators" "openshift-workload-availability" }}
{{- $users = append $users (printf "system:serviceaccount:%s:%s-controller-manager" . $fencer) }}
{{- end }}
{{- end }}
---
apiVersion: {{ $api }}
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "stuck.labels" $this | nindent 4 }}
spec:
  # A fault of the policy must never stop a deletion.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    # The grace period has been defaulted by now, so an ordinary delete of a pod whose own is 0 looks forced.
    - name: forced
      expression: >-
        has(request.options.gracePeriodSeconds) && request.options.gracePeriodSeconds == 0
        && oldObject.spec.?terminationGracePeriodSeconds.orValue(30) != 0
    - name: may-be-running
      expression: >-
        oldObject.spec.?nodeName.orValue("") != "" && !(oldObject.?status.?phase.orValue("") in ["Succeeded", "Failed"])
    - name: has-devices
      expression: >-
        size(oldObject.spec.?resourceClaims.orValue([])) > 0
        || (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).exists(container,
        container.?resources.?limits.orValue({}).exists(name,
        name.matches({{ toJson $gpus }}) && string(container.resources.limits[name]) != "0"))
    - name: no-exempt-user
      expression: >-
        !(request.userInfo.username in {{ concat $users ($guard.exemptUsers | default list) | toJson }})
        && !request.userInfo.?groups.orValue([]).exists(group, group in {{ prepend ($guard.exemptGroups | default list) "system:nodes" | toJson }})
    - name: no-exempt-pod
      expression: >-
        oldObject.metadata.?annotations[?"stuck-pod-exporter/force-delete"].orValue("").trim() == ""
        && !["kueue.x-k8s.io/safe-to-forcefully-delete", "kueue.x-k8s.io/safe-to-forcefully-terminate"].exists(key,
        oldObject.metadata.?annotations[?key].orValue("") == "true")
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        A force delete hides this pod's process, and its GPUs are handed out again. Run kubectl stuck explain on it first.
        With proof that it has ended, annotate the pod with stuck-pod-exporter/force-delete=REFERENCE.
      messageExpression: >-
        "A force delete hides the process of " + string(oldObject.metadata.name) + ", and its GPUs are handed out again. First run: kubectl stuck explain "
        + string(oldObject.metadata.name) + " -n " + string(oldObject.metadata.namespace)
        + ". With proof that it has ended, annotate the pod with stuck-pod-exporter/force-delete=REFERENCE."
  # The audit log of a deletecollection would not name the pod.
  auditAnnotations:
    - key: pod
      valueExpression: string(oldObject.metadata.namespace) + "/" + string(oldObject.metadata.name)
---
apiVersion: {{ $api }}
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "stuck.labels" $this | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [{{ title $guard.mode }}, Audit]
  {{- with .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end }}
