---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bgppeers.metallb.io
spec:
  group: metallb.io
  names:
    kind: BGPPeer
    listKind: BGPPeerList
    plural: bgppeers
    singular: bgppeer
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          BGPPeer is a router that nodes open a BGP session to. This version has the
          fields of v1beta2, so that the API server converts it without a webhook.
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
            description: Spec describes the session.
            properties:
              bfdProfile:
                description: BFDProfile names the BFDProfile whose timers the session's
                  BFD uses.
                type: string
              connectTime:
                description: ConnectTime is the gap between attempts to connect, in
                  whole seconds.
                type: string
              disableMP:
                description: |-
                  DisableMP keeps each address family on a session of that family, which
                  is also the default.
                type: boolean
              dualStackAddressFamily:
                description: DualStackAddressFamily sends IPv4 and IPv6 routes over
                  this one session.
                type: boolean
              dynamicASN:
                description: |-
                  DynamicASN stands in for peerASN: internal is our own AS, and external
                  is any other.
                enum:
                - internal
                - external
                type: string
              ebgpMultiHop:
                description: EBGPMultiHop allows an eBGP router that is several hops
                  away.
                type: boolean
              enableGracefulRestart:
                description: |-
                  EnableGracefulRestart asks the router to keep our routes while an agent
                  restarts.
                type: boolean
              holdTime:
                description: |-
                  HoldTime is how long a silent session lives, such as 9s. If absent it is
                  three times keepaliveTime, or else 90s.
                type: string
              interface:
                description: |-
                  Interface is the link of an unnumbered session, which runs between IPv6
                  link-local addresses.
                type: string
              keepaliveTime:
                description: KeepaliveTime is the gap between keepalives; a third
                  of holdTime if absent.
                type: string
              localASN:
                description: LocalASN is shown to this router in place of myASN.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              myASN:
                description: MyASN is the nodes' AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              nodeSelectors:
                description: NodeSelectors lets only the nodes that match any of these
                  connect.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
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
                type: array
              password:
                description: Password is the TCP MD5 key, in the clear. Prefer passwordSecret.
                type: string
              passwordSecret:
                description: PasswordSecret names the Secret whose key "password"
                  is the TCP MD5 key.
                properties:
                  name:
                    description: Name is the Secret's name.
                    type: string
                  namespace:
                    description: Namespace, if given, must be the BGPPeer's own.
                    type: string
                type: object
              peerASN:
                description: PeerASN is the router's AS number. Set this or dynamicASN.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              peerAddress:
                description: PeerAddress is the router's address. Set this or interface.
                type: string
              peerPort:
                description: PeerPort is the router's TCP port; 179 if absent.
                format: int64
                maximum: 65535
                minimum: 0
                type: integer
              routerID:
                description: RouterID is the nodes' BGP identifier; each node's IPv4
                  address if absent.
                type: string
              sourceAddress:
                description: SourceAddress is the node's address to connect from.
                type: string
              vrf:
                description: VRF is the host VRF device that the session runs in.
                type: string
            required:
            - myASN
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
    - jsonPath: .spec.peerAddress
      name: Address
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      type: integer
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      type: boolean
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: BGPPeer is a router that nodes open a BGP session to.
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
            description: Spec describes the session.
            properties:
              bfdProfile:
                description: BFDProfile names the BFDProfile whose timers the session's
                  BFD uses.
                type: string
              connectTime:
                description: ConnectTime is the gap between attempts to connect, in
                  whole seconds.
                type: string
              disableMP:
                description: |-
                  DisableMP keeps each address family on a session of that family, which
                  is also the default.
                type: boolean
              dualStackAddressFamily:
                description: DualStackAddressFamily sends IPv4 and IPv6 routes over
                  this one session.
                type: boolean
              dynamicASN:
                description: |-
                  DynamicASN stands in for peerASN: internal is our own AS, and external
                  is any other.
                enum:
                - internal
                - external
                type: string
              ebgpMultiHop:
                description: EBGPMultiHop allows an eBGP router that is several hops
                  away.
                type: boolean
              enableGracefulRestart:
                description: |-
                  EnableGracefulRestart asks the router to keep our routes while an agent
                  restarts.
                type: boolean
              holdTime:
                description: |-
                  HoldTime is how long a silent session lives, such as 9s. If absent it is
                  three times keepaliveTime, or else 90s.
                type: string
              interface:
                description: |-
                  Interface is the link of an unnumbered session, which runs between IPv6
                  link-local addresses.
                type: string
              keepaliveTime:
                description: KeepaliveTime is the gap between keepalives; a third
                  of holdTime if absent.
                type: string
              localASN:
                description: LocalASN is shown to this router in place of myASN.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              myASN:
                description: MyASN is the nodes' AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              nodeSelectors:
                description: NodeSelectors lets only the nodes that match any of these
                  connect.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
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
                type: array
              password:
                description: Password is the TCP MD5 key, in the clear. Prefer passwordSecret.
                type: string
              passwordSecret:
                description: PasswordSecret names the Secret whose key "password"
                  is the TCP MD5 key.
                properties:
                  name:
                    description: Name is the Secret's name.
                    type: string
                  namespace:
                    description: Namespace, if given, must be the BGPPeer's own.
                    type: string
                type: object
              peerASN:
                description: PeerASN is the router's AS number. Set this or dynamicASN.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              peerAddress:
                description: PeerAddress is the router's address. Set this or interface.
                type: string
              peerPort:
                description: PeerPort is the router's TCP port; 179 if absent.
                format: int64
                maximum: 65535
                minimum: 0
                type: integer
              routerID:
                description: RouterID is the nodes' BGP identifier; each node's IPv4
                  address if absent.
                type: string
              sourceAddress:
                description: SourceAddress is the node's address to connect from.
                type: string
              vrf:
                description: VRF is the host VRF device that the session runs in.
                type: string
            required:
            - myASN
            type: object
          status:
            description: Status is always empty. BGPNodeStatus objects show the sessions.
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
