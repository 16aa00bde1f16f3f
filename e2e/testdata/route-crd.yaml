# Just enough of OpenShift's Route API for the tests, the demo and the benchmark.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routes.route.openshift.io
spec:
  group: route.openshift.io
  scope: Namespaced
  names: {kind: Route, plural: routes}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                tls:
                  type: object
                  required: [termination]
                  properties:
                    termination: {type: string, enum: [edge, reencrypt, passthrough]}
                    certificate: {type: string}
                    key: {type: string}
                    caCertificate: {type: string}
                    destinationCACertificate: {type: string}
                    externalCertificate:
                      type: object
                      properties:
                        name: {type: string}
                  x-kubernetes-validations:
                    - rule: "self.termination == 'reencrypt' || !has(self.destinationCACertificate)"
                    - rule: "self.termination != 'passthrough' || !has(self.certificate)"
                    - rule: "!(has(self.certificate) && has(self.externalCertificate))"
