# The shape of the CRDs of PureLB v0.15 and v0.16: v2, with fewer fields and no status subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicegroups.purelb.io
spec:
  group: purelb.io
  names: {kind: ServiceGroup, plural: servicegroups, shortNames: [sg, sgs]}
  scope: Namespaced
  versions:
  - name: v2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          status:
            type: object
            properties: {allocatedCount: {type: integer}}
          spec:
            type: object
            properties:
              local: &pools
                type: object
                properties:
                  v4pool: &pool
                    type: object
                    required: [pool, subnet]
                    properties: {pool: {type: string}, subnet: {type: string}, aggregation: {type: string}}
                  v6pool: *pool
                  v4pools: {type: array, items: *pool}
                  v6pools: {type: array, items: *pool}
                  multiPool: {type: boolean, default: false}
                  balancePools: {type: boolean, default: false}
              remote: *pools
              netbox:
                type: object
                required: [url, tenant]
                properties: {url: {type: string}, tenant: {type: string}, aggregation: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lbnodeagents.purelb.io
spec:
  group: purelb.io
  names: {kind: LBNodeAgent, plural: lbnodeagents, shortNames: [lbna, lbnas]}
  scope: Namespaced
  versions:
  - name: v2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          status:
            type: object
            properties: {activeLeases: {type: integer}}
          spec:
            type: object
            properties:
              local:
                type: object
                properties:
                  localInterface: {type: string, default: default}
                  dummyInterface: {type: string, default: kube-lb0}
