---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: metallbconfigs.kaas.mirantis.com
spec:
  group: kaas.mirantis.com
  names:
    kind: MetalLBConfig
    listKind: MetalLBConfigList
    plural: metallbconfigs
    singular: metallbconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.sigs\.k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.updateResult.success
      name: Updated
      type: boolean
    - jsonPath: .status.propagateResult.success
      name: Propagated
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MetalLBConfig holds the MetalLB objects of the cluster that its label
          cluster.sigs.k8s.io/cluster-name names. It also needs the label
          kaas.mirantis.com/provider. Deleting it leaves those objects in place.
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
            description: Spec lists the objects that the target cluster should have.
            properties:
              addressPools:
                description: AddressPools become AddressPool objects.
                items:
                  description: MetalLBAddressPool is the template of an AddressPool.
                  properties:
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are the object's labels.
                      type: object
                    name:
                      description: Name is the object's name.
                      type: string
                    spec:
                      description: Spec is the object's spec.
                      properties:
                        addresses:
                          description: Addresses lists CIDR blocks and first-last
                            ranges of either family.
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
                            description: RouteAttributes describes the route that
                              stands for an address.
                            properties:
                              aggregationLength:
                                description: AggregationLength is the prefix length
                                  of IPv4 routes; 32 if absent.
                                format: int64
                                maximum: 32
                                minimum: 1
                                type: integer
                              aggregationLengthV6:
                                description: AggregationLengthV6 is the prefix length
                                  of IPv6 routes; 128 if absent.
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
                                description: LocalPref is the LOCAL_PREF that iBGP
                                  peers see.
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
                  required:
                  - name
                  - spec
                  type: object
                type: array
              bfdProfiles:
                description: 'BFDProfiles is not propagated: a config that sets it
                  is refused.'
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              bgpAdvertisements:
                description: 'BGPAdvertisements is not propagated: a config that sets
                  it is refused.'
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              bgpPeers:
                description: 'BGPPeers is not propagated: a config that sets it is
                  refused.'
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              communities:
                description: 'Communities is not propagated: a config that sets it
                  is refused.'
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              ipAddressPools:
                description: IPAddressPools become IPAddressPool objects.
                items:
                  description: MetalLBIPAddressPool is the template of an IPAddressPool.
                  properties:
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are the object's labels.
                      type: object
                    name:
                      description: Name is the object's name.
                      type: string
                    spec:
                      description: Spec is the object's spec.
                      properties:
                        addresses:
                          description: |-
                            Addresses lists CIDR blocks and first-last ranges of either family, in
                            the order of use. A block includes its first and last address.
                          items:
                            type: string
                          type: array
                        autoAssign:
                          default: true
                          description: |-
                            AutoAssign set to false keeps the pool for Services that name it or one
                            of its addresses.
                          type: boolean
                        avoidBuggyIPs:
                          default: false
                          description: AvoidBuggyIPs leaves out the IPv4 addresses
                            that end in .0 or .255.
                          type: boolean
                        serviceAllocation:
                          description: |-
                            ServiceAllocation limits the pool to some Services, and has it tried
                            before the pools without this field.
                          properties:
                            namespaceSelectors:
                              description: NamespaceSelectors also admits the namespaces
                                that match any of these.
                              items:
                                description: |-
                                  A label selector is a label query over a set of resources. The result of matchLabels and
                                  matchExpressions are ANDed. An empty label selector matches all objects. A null
                                  label selector matches no objects.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              type: array
                            namespaces:
                              description: Namespaces admits the Services of these
                                namespaces.
                              items:
                                type: string
                              type: array
                            priority:
                              description: |-
                                Priority orders the pools that admit a Service: 1 is tried first, and 0
                                or no value last.
                              format: int64
                              type: integer
                            serviceSelectors:
                              description: ServiceSelectors admits only the Services
                                that match any of these.
                              items:
                                description: |-
                                  A label selector is a label query over a set of resources. The result of matchLabels and
                                  matchExpressions are ANDed. An empty label selector matches all objects. A null
                                  label selector matches no objects.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              type: array
                          type: object
                      required:
                      - addresses
                      type: object
                  required:
                  - name
                  - spec
                  type: object
                type: array
              l2Advertisements:
                description: L2Advertisements become L2Advertisement objects.
                items:
                  description: MetalLBL2Advertisement is the template of an L2Advertisement.
                  properties:
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are the object's labels.
                      type: object
                    name:
                      description: Name is the object's name.
                      type: string
                    spec:
                      description: Spec is the object's spec. Without one, the object
                        covers every pool.
                      properties:
                        interfaces:
                          description: Interfaces limits the announcement to links
                            with exactly these names.
                          items:
                            type: string
                          type: array
                        ipAddressPoolSelectors:
                          description: IPAddressPoolSelectors adds the pools whose
                            labels match any of these.
                          items:
                            description: |-
                              A label selector is a label query over a set of resources. The result of matchLabels and
                              matchExpressions are ANDed. An empty label selector matches all objects. A null
                              label selector matches no objects.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
                                      type: string
                                    operator:
                                      description: |-
                                        operator represents a key's relationship to a set of values.
                                        Valid operators are In, NotIn, Exists and DoesNotExist.
                                      type: string
                                    values:
                                      description: |-
                                        values is an array of string values. If the operator is In or NotIn,
                                        the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                        the values array must be empty. This array is replaced during a strategic
                                        merge patch.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: |-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                  map is equivalent to an element of matchExpressions, whose key field is "key", the
                                  operator is "In", and the values array contains only "value". The requirements are ANDed.
                                type: object
                            type: object
                            x-kubernetes-map-type: atomic
                          type: array
                        ipAddressPools:
                          description: IPAddressPools names the pools to announce.
                          items:
                            type: string
                          type: array
                        nodeSelectors:
                          description: NodeSelectors lets only the nodes that match
                            any of these announce.
                          items:
                            description: |-
                              A label selector is a label query over a set of resources. The result of matchLabels and
                              matchExpressions are ANDed. An empty label selector matches all objects. A null
                              label selector matches no objects.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
                                      type: string
                                    operator:
                                      description: |-
                                        operator represents a key's relationship to a set of values.
                                        Valid operators are In, NotIn, Exists and DoesNotExist.
                                      type: string
                                    values:
                                      description: |-
                                        values is an array of string values. If the operator is In or NotIn,
                                        the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                        the values array must be empty. This array is replaced during a strategic
                                        merge patch.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: |-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                  map is equivalent to an element of matchExpressions, whose key field is "key", the
                                  operator is "In", and the values array contains only "value". The requirements are ANDed.
                                type: object
                            type: object
                            x-kubernetes-map-type: atomic
                          type: array
                        preferredNodeSelectors:
                          description: |-
                            PreferredNodeSelectors ranks the eligible nodes: the one whose matching
                            weights have the highest sum goes first.
                          items:
                            description: PreferredNodeSelector gives some nodes a
                              better rank.
                            properties:
                              preference:
                                description: Preference selects the nodes.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              weight:
                                description: Weight is added to the score of each
                                  matching node.
                                format: int64
                                maximum: 100
                                minimum: 1
                                type: integer
                            required:
                            - preference
                            - weight
                            type: object
                          type: array
                        serviceSelectors:
                          description: ServiceSelectors covers only the Services that
                            match any of these.
                          items:
                            description: |-
                              A label selector is a label query over a set of resources. The result of matchLabels and
                              matchExpressions are ANDed. An empty label selector matches all objects. A null
                              label selector matches no objects.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
                                      type: string
                                    operator:
                                      description: |-
                                        operator represents a key's relationship to a set of values.
                                        Valid operators are In, NotIn, Exists and DoesNotExist.
                                      type: string
                                    values:
                                      description: |-
                                        values is an array of string values. If the operator is In or NotIn,
                                        the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                        the values array must be empty. This array is replaced during a strategic
                                        merge patch.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: |-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                  map is equivalent to an element of matchExpressions, whose key field is "key", the
                                  operator is "In", and the values array contains only "value". The requirements are ANDed.
                                type: object
                            type: object
                            x-kubernetes-map-type: atomic
                          type: array
                      type: object
                  required:
                  - name
                  type: object
                type: array
              templateName:
                description: 'TemplateName is not supported: a config that sets it
                  is refused.'
                type: string
            type: object
          status:
            description: Status says whether it has them.
            properties:
              objects:
                description: Objects is the last spec that was valid.
                properties:
                  addressPools:
                    description: AddressPools become AddressPool objects.
                    items:
                      description: MetalLBAddressPool is the template of an AddressPool.
                      properties:
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels are the object's labels.
                          type: object
                        name:
                          description: Name is the object's name.
                          type: string
                        spec:
                          description: Spec is the object's spec.
                          properties:
                            addresses:
                              description: Addresses lists CIDR blocks and first-last
                                ranges of either family.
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
                                description: RouteAttributes describes the route that
                                  stands for an address.
                                properties:
                                  aggregationLength:
                                    description: AggregationLength is the prefix length
                                      of IPv4 routes; 32 if absent.
                                    format: int64
                                    maximum: 32
                                    minimum: 1
                                    type: integer
                                  aggregationLengthV6:
                                    description: AggregationLengthV6 is the prefix
                                      length of IPv6 routes; 128 if absent.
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
                                    description: LocalPref is the LOCAL_PREF that
                                      iBGP peers see.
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
                      required:
                      - name
                      - spec
                      type: object
                    type: array
                  ipAddressPools:
                    description: IPAddressPools become IPAddressPool objects.
                    items:
                      description: MetalLBIPAddressPool is the template of an IPAddressPool.
                      properties:
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels are the object's labels.
                          type: object
                        name:
                          description: Name is the object's name.
                          type: string
                        spec:
                          description: Spec is the object's spec.
                          properties:
                            addresses:
                              description: |-
                                Addresses lists CIDR blocks and first-last ranges of either family, in
                                the order of use. A block includes its first and last address.
                              items:
                                type: string
                              type: array
                            autoAssign:
                              default: true
                              description: |-
                                AutoAssign set to false keeps the pool for Services that name it or one
                                of its addresses.
                              type: boolean
                            avoidBuggyIPs:
                              default: false
                              description: AvoidBuggyIPs leaves out the IPv4 addresses
                                that end in .0 or .255.
                              type: boolean
                            serviceAllocation:
                              description: |-
                                ServiceAllocation limits the pool to some Services, and has it tried
                                before the pools without this field.
                              properties:
                                namespaceSelectors:
                                  description: NamespaceSelectors also admits the
                                    namespaces that match any of these.
                                  items:
                                    description: |-
                                      A label selector is a label query over a set of resources. The result of matchLabels and
                                      matchExpressions are ANDed. An empty label selector matches all objects. A null
                                      label selector matches no objects.
                                    properties:
                                      matchExpressions:
                                        description: matchExpressions is a list of
                                          label selector requirements. The requirements
                                          are ANDed.
                                        items:
                                          description: |-
                                            A label selector requirement is a selector that contains values, a key, and an operator that
                                            relates the key and values.
                                          properties:
                                            key:
                                              description: key is the label key that
                                                the selector applies to.
                                              type: string
                                            operator:
                                              description: |-
                                                operator represents a key's relationship to a set of values.
                                                Valid operators are In, NotIn, Exists and DoesNotExist.
                                              type: string
                                            values:
                                              description: |-
                                                values is an array of string values. If the operator is In or NotIn,
                                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                the values array must be empty. This array is replaced during a strategic
                                                merge patch.
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-list-type: atomic
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        description: |-
                                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  type: array
                                namespaces:
                                  description: Namespaces admits the Services of these
                                    namespaces.
                                  items:
                                    type: string
                                  type: array
                                priority:
                                  description: |-
                                    Priority orders the pools that admit a Service: 1 is tried first, and 0
                                    or no value last.
                                  format: int64
                                  type: integer
                                serviceSelectors:
                                  description: ServiceSelectors admits only the Services
                                    that match any of these.
                                  items:
                                    description: |-
                                      A label selector is a label query over a set of resources. The result of matchLabels and
                                      matchExpressions are ANDed. An empty label selector matches all objects. A null
                                      label selector matches no objects.
                                    properties:
                                      matchExpressions:
                                        description: matchExpressions is a list of
                                          label selector requirements. The requirements
                                          are ANDed.
                                        items:
                                          description: |-
                                            A label selector requirement is a selector that contains values, a key, and an operator that
                                            relates the key and values.
                                          properties:
                                            key:
                                              description: key is the label key that
                                                the selector applies to.
                                              type: string
                                            operator:
                                              description: |-
                                                operator represents a key's relationship to a set of values.
                                                Valid operators are In, NotIn, Exists and DoesNotExist.
                                              type: string
                                            values:
                                              description: |-
                                                values is an array of string values. If the operator is In or NotIn,
                                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                the values array must be empty. This array is replaced during a strategic
                                                merge patch.
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-list-type: atomic
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        description: |-
                                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  type: array
                              type: object
                          required:
                          - addresses
                          type: object
                      required:
                      - name
                      - spec
                      type: object
                    type: array
                  l2Advertisements:
                    description: L2Advertisements become L2Advertisement objects.
                    items:
                      description: MetalLBL2Advertisement is the template of an L2Advertisement.
                      properties:
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels are the object's labels.
                          type: object
                        name:
                          description: Name is the object's name.
                          type: string
                        spec:
                          description: Spec is the object's spec. Without one, the
                            object covers every pool.
                          properties:
                            interfaces:
                              description: Interfaces limits the announcement to links
                                with exactly these names.
                              items:
                                type: string
                              type: array
                            ipAddressPoolSelectors:
                              description: IPAddressPoolSelectors adds the pools whose
                                labels match any of these.
                              items:
                                description: |-
                                  A label selector is a label query over a set of resources. The result of matchLabels and
                                  matchExpressions are ANDed. An empty label selector matches all objects. A null
                                  label selector matches no objects.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              type: array
                            ipAddressPools:
                              description: IPAddressPools names the pools to announce.
                              items:
                                type: string
                              type: array
                            nodeSelectors:
                              description: NodeSelectors lets only the nodes that
                                match any of these announce.
                              items:
                                description: |-
                                  A label selector is a label query over a set of resources. The result of matchLabels and
                                  matchExpressions are ANDed. An empty label selector matches all objects. A null
                                  label selector matches no objects.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              type: array
                            preferredNodeSelectors:
                              description: |-
                                PreferredNodeSelectors ranks the eligible nodes: the one whose matching
                                weights have the highest sum goes first.
                              items:
                                description: PreferredNodeSelector gives some nodes
                                  a better rank.
                                properties:
                                  preference:
                                    description: Preference selects the nodes.
                                    properties:
                                      matchExpressions:
                                        description: matchExpressions is a list of
                                          label selector requirements. The requirements
                                          are ANDed.
                                        items:
                                          description: |-
                                            A label selector requirement is a selector that contains values, a key, and an operator that
                                            relates the key and values.
                                          properties:
                                            key:
                                              description: key is the label key that
                                                the selector applies to.
                                              type: string
                                            operator:
                                              description: |-
                                                operator represents a key's relationship to a set of values.
                                                Valid operators are In, NotIn, Exists and DoesNotExist.
                                              type: string
                                            values:
                                              description: |-
                                                values is an array of string values. If the operator is In or NotIn,
                                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                the values array must be empty. This array is replaced during a strategic
                                                merge patch.
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-list-type: atomic
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        description: |-
                                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  weight:
                                    description: Weight is added to the score of each
                                      matching node.
                                    format: int64
                                    maximum: 100
                                    minimum: 1
                                    type: integer
                                required:
                                - preference
                                - weight
                                type: object
                              type: array
                            serviceSelectors:
                              description: ServiceSelectors covers only the Services
                                that match any of these.
                              items:
                                description: |-
                                  A label selector is a label query over a set of resources. The result of matchLabels and
                                  matchExpressions are ANDed. An empty label selector matches all objects. A null
                                  label selector matches no objects.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              type: array
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                type: object
              propagateResult:
                description: PropagateResult says whether the target cluster matches
                  objects.
                properties:
                  message:
                    description: Message gives the cause of a failure.
                    type: string
                  success:
                    description: Success is true if the stage did its work.
                    type: boolean
                  time:
                    description: Time is when the stage last changed something or
                      had a new outcome.
                    format: date-time
                    type: string
                required:
                - success
                type: object
              updateResult:
                description: UpdateResult says whether objects matches the current
                  spec.
                properties:
                  message:
                    description: Message gives the cause of a failure.
                    type: string
                  success:
                    description: Success is true if the stage did its work.
                    type: boolean
                  time:
                    description: Time is when the stage last changed something or
                      had a new outcome.
                    format: date-time
                    type: string
                required:
                - success
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
