---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: addresspools.metallb.io
spec:
  group: metallb.io
  names:
    kind: AddressPool
    listKind: AddressPoolList
    plural: addresspools
    singular: addresspool
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AddressPool is a pool that announces itself. It has the fields
          of v1beta1.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says which addresses the pool has and how they are announced.
            properties:
              addresses:
                description: Addresses lists CIDR blocks and first-last ranges of
                  either family.
                items:
                  type: string
                type: array
              autoAssign:
                default: true
                description: |-
                  AutoAssign set to false keeps the pool for Services that name it or one
                  of its addresses.
                type: boolean
              bgpAdvertisements:
                description: |-
                  BGPAdvertisements lists the routes to send for each address in use. With
                  none, a bgp pool sends plain host routes.
                items:
                  description: RouteAttributes describes the route that stands for
                    an address.
                  properties:
                    aggregationLength:
                      description: AggregationLength is the prefix length of IPv4
                        routes; 32 if absent.
                      format: int64
                      maximum: 32
                      minimum: 1
                      type: integer
                    aggregationLengthV6:
                      description: AggregationLengthV6 is the prefix length of IPv6
                        routes; 128 if absent.
                      format: int64
                      maximum: 128
                      minimum: 1
                      type: integer
                    communities:
                      description: |-
                        Communities tags the route. Each is A:B, large:A:B:C, or an alias that a
                        Community object defines.
                      items:
                        type: string
                      type: array
                    localPref:
                      description: LocalPref is the LOCAL_PREF that iBGP peers see.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                  type: object
                type: array
              protocol:
                description: Protocol is layer2 (ARP and NDP) or bgp.
                enum:
                - layer2
                - bgp
                type: string
            required:
            - addresses
            - protocol
            type: object
          status:
            description: Status is always empty.
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
  - additionalPrinterColumns:
    - jsonPath: .spec.protocol
      name: Protocol
      type: string
    - jsonPath: .spec.addresses
      name: Addresses
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          AddressPool is MetalLB's older form of a pool. It announces itself from every
          node, and no advertisement object applies to it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says which addresses the pool has and how they are announced.
            properties:
              addresses:
                description: Addresses lists CIDR blocks and first-last ranges of
                  either family.
                items:
                  type: string
                type: array
              autoAssign:
                default: true
                description: |-
                  AutoAssign set to false keeps the pool for Services that name it or one
                  of its addresses.
                type: boolean
              bgpAdvertisements:
                description: |-
                  BGPAdvertisements lists the routes to send for each address in use. With
                  none, a bgp pool sends plain host routes.
                items:
                  description: RouteAttributes describes the route that stands for
                    an address.
                  properties:
                    aggregationLength:
                      description: AggregationLength is the prefix length of IPv4
                        routes; 32 if absent.
                      format: int64
                      maximum: 32
                      minimum: 1
                      type: integer
                    aggregationLengthV6:
                      description: AggregationLengthV6 is the prefix length of IPv6
                        routes; 128 if absent.
                      format: int64
                      maximum: 128
                      minimum: 1
                      type: integer
                    communities:
                      description: |-
                        Communities tags the route. Each is A:B, large:A:B:C, or an alias that a
                        Community object defines.
                      items:
                        type: string
                      type: array
                    localPref:
                      description: LocalPref is the LOCAL_PREF that iBGP peers see.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                  type: object
                type: array
              protocol:
                description: Protocol is layer2 (ARP and NDP) or bgp.
                enum:
                - layer2
                - bgp
                type: string
            required:
            - addresses
            - protocol
            type: object
          status:
            description: Status is always empty.
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
