{{- /* The quarantine's condition rests on a FailedKillPod event, and nothing in an event proves who wrote it. */}}
{{- if and .Values.quarantine.enabled .Values.quarantine.apply (include "stuck.hasPolicies" .) }}
{{- $this := dict "root" $ "program" "quarantine" }}
{{- $name := printf "%s.%s-events" .Release.Namespace (include "stuck.name" $this) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "stuck.labels" $this | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: ["", events.k8s.io], apiVersions: [v1], resources: [events], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: failed-kill
      expression: >-
        object.?reason.orValue("") == "FailedKillPod" || oldObject != null && oldObject.?reason.orValue("") == "FailedKillPod"
  validations:
    - expression: >-
        "system:nodes" in request.userInfo.?groups.orValue([])
        || authorizer.group("").resource("nodes").subresource("status").check("patch").allowed()
      reason: Forbidden
      message: Only a kubelet may report FailedKillPod, since that can have its node rebooted.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "stuck.labels" $this | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
