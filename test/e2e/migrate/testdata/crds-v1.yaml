# The shape of the CRDs of PureLB v0.13.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicegroups.purelb.io
  labels: {app: purelb}
spec:
  group: purelb.io
  names: {kind: ServiceGroup, plural: servicegroups, shortNames: [sg, sgs]}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          status: {type: object}
          spec:
            type: object
            properties:
              local:
                type: object
                properties:
                  pool: {type: string}
                  subnet: {type: string}
                  aggregation: {type: string}
                  v4pool: &pool
                    type: object
                    required: [pool, subnet, aggregation]
                    properties: {pool: {type: string}, subnet: {type: string}, aggregation: {type: string}}
                  v6pool: *pool
                  v4pools: {type: array, items: *pool}
                  v6pools: {type: array, items: *pool}
              netbox:
                type: object
                required: [url, tenant, aggregation]
                properties: {url: {type: string}, tenant: {type: string}, aggregation: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lbnodeagents.purelb.io
  labels: {app: purelb}
spec:
  group: purelb.io
  names: {kind: LBNodeAgent, plural: lbnodeagents, shortNames: [lbna, lbnas]}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          status: {type: object}
          spec:
            type: object
            required: [local]
            properties:
              local:
                type: object
                properties:
                  localint: {type: string, default: default}
                  extlbint: {type: string, default: kube-lb0}
                  sendgarp: {type: boolean, default: false}
