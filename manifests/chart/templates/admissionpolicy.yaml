{{- if not (include "keyferry.whyNoPolicy" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "keyferry.metadata" (dict "root" . "clusterScoped" true) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A write to one of these subresources can change annotations too.
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize, services, services/status]
      - apiGroups: [route.openshift.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [routes, routes/status]
  variables:
    - name: dialects
      expression: {{ include "keyferry.policyDialects" . | quote }}
    # The annotations that make keyferry act on Secrets for this kind of object.
    - name: annotations
      expression: >-
        request.kind.kind == 'Namespace' ? ['keyferry.io/grant-pull', 'keyferry.io/grant-inject', 'keyferry.io/accept-from'] :
        request.kind.kind == 'Route' ? ['keyferry.io/tls-from', 'keyferry.io/destination-ca-from'] + ('cert-utils' in variables.dialects ?
        ['cert-utils-operator.redhat-cop.io/certs-from-secret', 'cert-utils-operator.redhat-cop.io/destinationCA-from-secret'] : []) :
        ['keyferry.io/serving-cert'] + ('openshift' in variables.dialects ?
        ['service.beta.openshift.io/serving-cert-secret-name', 'service.alpha.openshift.io/serving-cert-secret-name'] : [])
    - name: labels
      expression: >-
        request.kind.kind == 'Service' && 'syn' in variables.dialects ? ['service.syn.tools/serving-cert-secret-name'] : []
    # Those that this request sets or changes. Anyone who may edit the object may keep or remove them.
    - name: changed
      expression: >-
        variables.annotations.filter(key, object.metadata.?annotations[?key].hasValue() &&
        (oldObject == null || object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])) +
        variables.labels.filter(key, object.metadata.?labels[?key].hasValue() &&
        (oldObject == null || object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]))
    - name: creating
      expression: variables.changed.filter(key, request.kind.kind == 'Service' || key == 'keyferry.io/accept-from')
    - name: reading
      expression: variables.changed.filter(key, !(key in variables.creating))
    - name: home
      expression: "request.kind.kind == 'Namespace' ? object.metadata.name : request.namespace"
  validations:
    - expression: >-
        variables.reading == [] || authorizer.group('').resource('secrets').namespace(variables.home).check('get').allowed()
      messageExpression: >-
        variables.reading[0] + ' makes keyferry read Secrets in ' + variables.home + ', so setting it takes the right to get Secrets there'
      reason: Forbidden
    - expression: >-
        variables.creating == [] || authorizer.group('').resource('secrets').namespace(variables.home).check('create').allowed()
      messageExpression: >-
        variables.creating[0] + ' makes keyferry create Secrets in ' + variables.home + ', so setting it takes the right to create Secrets there'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "keyferry.metadata" (dict "root" . "clusterScoped" true) | nindent 2 }}
spec:
  policyName: {{ include "keyferry.fullname" . | quote }}
  validationActions: [Deny]
{{- end }}
