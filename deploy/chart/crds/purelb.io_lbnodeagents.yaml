---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: lbnodeagents.purelb.io
spec:
  group: purelb.io
  names:
    kind: LBNodeAgent
    listKind: LBNodeAgentList
    plural: lbnodeagents
    shortNames:
    - lbna
    - lbnas
    singular: lbnodeagent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.activeLeases
      name: Nodes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v2
    schema:
      openAPIV3Schema:
        description: |-
          LBNodeAgent sets how nodes announce addresses. It counts only in the install namespace. A node
          that none selects uses the defaults.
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
            description: Spec holds the settings and the nodes that they apply to.
            properties:
              local:
                description: Local holds the settings.
                properties:
                  addressConfig:
                    description: AddressConfig sets the lifetimes and flags of the
                      addresses.
                    properties:
                      dummyInterface:
                        description: DummyInterface applies to remote addresses. The
                          defaults are permanent, with a prefix route.
                        properties:
                          noPrefixRoute:
                            description: NoPrefixRoute keeps the kernel from adding
                              a route for the address.
                            type: boolean
                          preferredLifetime:
                            description: |-
                              PreferredLifetime is in seconds, and at most validLifetime. The default is 0 for local addresses, which
                              keeps other programs from taking one for the node's own, and validLifetime for remote ones. Local IPv6
                              addresses always get 0.
                            format: int64
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          validLifetime:
                            description: ValidLifetime is how many seconds an address
                              outlives its agent. 0 is permanent, and 1 to 59 count
                              as 60.
                            format: int64
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                        type: object
                      localInterface:
                        description: LocalInterface applies to local addresses. The
                          defaults are 300 seconds and no prefix route.
                        properties:
                          noPrefixRoute:
                            description: NoPrefixRoute keeps the kernel from adding
                              a route for the address.
                            type: boolean
                          preferredLifetime:
                            description: |-
                              PreferredLifetime is in seconds, and at most validLifetime. The default is 0 for local addresses, which
                              keeps other programs from taking one for the node's own, and validLifetime for remote ones. Local IPv6
                              addresses always get 0.
                            format: int64
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          validLifetime:
                            description: ValidLifetime is how many seconds an address
                              outlives its agent. 0 is permanent, and 1 to 59 count
                              as 60.
                            format: int64
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                        type: object
                    type: object
                  dummyInterface:
                    default: kube-lb0
                    description: DummyInterface names the interface for remote addresses.
                      It is created if missing.
                    maxLength: 15
                    type: string
                  failover:
                    description: Failover tunes how a dead node is noticed.
                    properties:
                      maxARPRate:
                        description: |-
                          MaxARPRate caps the ARP and neighbour discovery frames that a node sends on each link in a second.
                          Without it a node stays under 15, except for one frame for each address in a failover of more than eight.
                        format: int32
                        minimum: 3
                        type: integer
                      probeInterval:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          ProbeInterval is how often a node probes each peer, from "10ms" to "10s". By default it is 60ms
                          where connections are kept through a move, and otherwise 100ms. With 0 there are no probes, and the nodes' Leases alone decide.
                        x-kubernetes-int-or-string: true
                    type: object
                  garpConfig:
                    description: GARPConfig tunes gratuitous ARP and unsolicited neighbour
                      advertisements, which are on without it.
                    properties:
                      count:
                        description: Count is the number of rounds. The default is
                          3.
                        format: int32
                        maximum: 10
                        minimum: 1
                        type: integer
                      enabled:
                        description: Enabled turns the announcements on. The default
                          is true.
                        type: boolean
                      initialDelay:
                        description: InitialDelay is the wait before the first round,
                          such as "100ms". Without it there is none.
                        pattern: ^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))*)$
                        type: string
                      interval:
                        description: Interval is the gap between rounds. The default
                          is "500ms".
                        pattern: ^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))*)$
                        type: string
                      verifyBeforeSend:
                        description: |-
                          VerifyBeforeSend stops the rounds once the node has lost the address. They always do, so false
                          has no effect, and gets a warning.
                        type: boolean
                    type: object
                  interfaces:
                    description: Interfaces lists more interfaces for local addresses,
                      by exact name.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                  keepConnections:
                    description: |-
                      KeepConnections lets TCP connections survive a move, by passing their packets on to the node
                      that first took them. The default is true.
                    type: boolean
                  localInterface:
                    default: default
                    description: |-
                      LocalInterface is "default" for the interfaces with a default route, or a Go regular
                      expression that may match any part of an interface's name.
                    maxLength: 1024
                    type: string
                type: object
              nodeSelector:
                description: |-
                  NodeSelector limits the settings to some nodes. An object with a selector beats one
                  without; after that, the first by name wins.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
            type: object
          status:
            description: Status is written by the controller.
            properties:
              activeLeases:
                description: ActiveLeases is the number of nodes with a live Lease
                  that use these settings.
                format: int32
                type: integer
              conditions:
                description: |-
                  Conditions holds Ready, whose message names the field and the fix when it is False, and
                  FastFailover, which is False while a node goes by Leases alone.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastGoodSpec:
                description: LastGoodSpec is the newest valid spec. It stays in force,
                  also across restarts, while spec has an error.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
