---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: servicegroups.purelb.io
spec:
  group: purelb.io
  names:
    kind: ServiceGroup
    listKind: ServiceGroupList
    plural: servicegroups
    shortNames:
    - sg
    - sgs
    singular: servicegroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.announce
      name: Announce
      type: string
    - jsonPath: .status.ipam
      name: IPAM
      type: string
    - jsonPath: .status.allocatedIPv4
      name: Allocated-V4
      type: integer
    - jsonPath: .status.allocatedIPv6
      name: Allocated-V6
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.addresses
      name: Addresses
      priority: 1
      type: string
    - jsonPath: .status.availableIPv4
      name: Available-V4
      priority: 1
      type: integer
    - jsonPath: .status.availableIPv6
      name: Available-V6
      priority: 1
      type: integer
    - jsonPath: .spec.namespaces
      name: Namespaces
      priority: 1
      type: string
    - jsonPath: .spec.enforceNamespaces
      name: Enforced
      priority: 1
      type: boolean
    - jsonPath: .status.boundNamespaces
      name: Bound
      priority: 1
      type: string
    name: v2
    schema:
      openAPIV3Schema:
        description: |-
          ServiceGroup is a pool of addresses for LoadBalancer Services. A Service picks one with the
          purelb.io/service-group annotation, and gets the pool named "default" without it.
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
            description: Spec says where the addresses come from and how they are
              announced.
            properties:
              dhcp:
                description: DHCP leases an IPv4 address for each Service from the
                  LAN's DHCP server. It counts only in the install namespace.
                properties:
                  clusterName:
                    description: |-
                      ClusterName is part of each new lease's identity, and must differ between the clusters on one LAN.
                      The default is the UID of the namespace kube-system.
                    maxLength: 253
                    type: string
                  interface:
                    description: Interface is the link to ask on. The default is the
                      one with the nodes' default route.
                    maxLength: 15
                    type: string
                  useNodeMAC:
                    description: |-
                      UseNodeMAC asks with the node's MAC in place of the lease's own, as a switch that does DHCP snooping
                      may demand. The server must then tell its clients apart by their identifiers.
                    type: boolean
                type: object
              enforceNamespaces:
                description: |-
                  EnforceNamespaces keeps the listed namespaces to pools that list them, and keeps all others
                  out of this pool. Addresses that Services already hold stay.
                type: boolean
              local:
                description: Local holds addresses in a subnet of the nodes. One node
                  answers ARP and NDP for each.
                properties:
                  balancePools:
                    description: BalancePools takes each address from the range with
                      the fewest in use.
                    type: boolean
                  multiPool:
                    description: MultiPool gives each Service one address from every
                      range. It cannot be combined with balancePools.
                    type: boolean
                  skipIPv6DAD:
                    description: SkipIPv6DAD adds an IPv6 address without first waiting
                      to hear whether another host has it.
                    type: boolean
                  v4pool:
                    description: V4Pool is one IPv4 range, used after those in v4pools.
                    properties:
                      aggregation:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                          length from "/8", or "default" for the length of subnet. Local addresses have no route.
                        x-kubernetes-int-or-string: true
                      gateway:
                        description: |-
                          Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                          by the node's default route.
                        maxLength: 45
                        type: string
                      interface:
                        description: |-
                          Interface names the link that carries a local range. Every node that has the link may hold
                          its addresses, even without an address of its own there.
                        maxLength: 15
                        type: string
                      pool:
                        description: Pool is "first-last", one address, or a CIDR,
                          which runs from the address as written to the end of its
                          block.
                        type: string
                      subnet:
                        description: Subnet is the CIDR of the network that holds
                          the whole pool.
                        type: string
                    required:
                    - pool
                    - subnet
                    type: object
                  v4pools:
                    description: V4Pools lists IPv4 ranges, used in order.
                    items:
                      description: AddressPool is one range of addresses.
                      properties:
                        aggregation:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                            length from "/8", or "default" for the length of subnet. Local addresses have no route.
                          x-kubernetes-int-or-string: true
                        gateway:
                          description: |-
                            Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                            by the node's default route.
                          maxLength: 45
                          type: string
                        interface:
                          description: |-
                            Interface names the link that carries a local range. Every node that has the link may hold
                            its addresses, even without an address of its own there.
                          maxLength: 15
                          type: string
                        pool:
                          description: Pool is "first-last", one address, or a CIDR,
                            which runs from the address as written to the end of its
                            block.
                          type: string
                        subnet:
                          description: Subnet is the CIDR of the network that holds
                            the whole pool.
                          type: string
                      required:
                      - pool
                      - subnet
                      type: object
                    maxItems: 1024
                    type: array
                  v6pool:
                    description: V6Pool is one IPv6 range, used after those in v6pools.
                    properties:
                      aggregation:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                          length from "/8", or "default" for the length of subnet. Local addresses have no route.
                        x-kubernetes-int-or-string: true
                      gateway:
                        description: |-
                          Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                          by the node's default route.
                        maxLength: 45
                        type: string
                      interface:
                        description: |-
                          Interface names the link that carries a local range. Every node that has the link may hold
                          its addresses, even without an address of its own there.
                        maxLength: 15
                        type: string
                      pool:
                        description: Pool is "first-last", one address, or a CIDR,
                          which runs from the address as written to the end of its
                          block.
                        type: string
                      subnet:
                        description: Subnet is the CIDR of the network that holds
                          the whole pool.
                        type: string
                    required:
                    - pool
                    - subnet
                    type: object
                  v6pools:
                    description: V6Pools lists IPv6 ranges, used in order.
                    items:
                      description: AddressPool is one range of addresses.
                      properties:
                        aggregation:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                            length from "/8", or "default" for the length of subnet. Local addresses have no route.
                          x-kubernetes-int-or-string: true
                        gateway:
                          description: |-
                            Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                            by the node's default route.
                          maxLength: 45
                          type: string
                        interface:
                          description: |-
                            Interface names the link that carries a local range. Every node that has the link may hold
                            its addresses, even without an address of its own there.
                          maxLength: 15
                          type: string
                        pool:
                          description: Pool is "first-last", one address, or a CIDR,
                            which runs from the address as written to the end of its
                            block.
                          type: string
                        subnet:
                          description: Subnet is the CIDR of the network that holds
                            the whole pool.
                          type: string
                      required:
                      - pool
                      - subnet
                      type: object
                    maxItems: 1024
                    type: array
                type: object
              namespaceDefault:
                description: NamespaceDefault picks this pool where several list the
                  same namespace.
                type: boolean
              namespaces:
                description: Namespaces makes this the pool of the Services in these
                  namespaces that name no pool.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1024
                type: array
              netbox:
                description: Netbox takes addresses from a NetBox server. It counts
                  only in the install namespace.
                properties:
                  aggregation:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      Aggregation is the prefix length of the route for an address outside the nodes' subnets:
                      "/32", "/128" or another length from "/8", or "default" for the mask of its NetBox record.
                      Without it, each address is a host route.
                    x-kubernetes-int-or-string: true
                  caBundle:
                    description: CABundle holds the PEM certificates to trust for
                      url, in place of the system's.
                    maxLength: 262144
                    type: string
                  prefix:
                    description: |-
                      Prefix is a NetBox prefix in CIDR form, or one of each family joined by a comma. Records are
                      created in it as needed. Without it, the tenant's "reserved" records are used.
                    type: string
                  tenant:
                    description: Tenant is the slug of the tenant whose records are
                      used.
                    type: string
                  tokenSecretRef:
                    description: |-
                      TokenSecretRef names the API token, which is read again when it changes. Without it, the
                      controller's NETBOX_USER_TOKEN is used.
                    properties:
                      key:
                        description: Key is the key in the Secret's data. The default
                          is "user-token".
                        type: string
                      name:
                        description: Name is the name of the Secret.
                        type: string
                    required:
                    - name
                    type: object
                  url:
                    description: URL is the root of the NetBox site, with or without
                      /api.
                    type: string
                  vrf:
                    description: VRF is the name or route distinguisher of the NetBox
                      VRF that holds the records.
                    type: string
                required:
                - tenant
                - url
                type: object
              nodeAddresses:
                description: NodeAddresses serves Services on the nodes' own addresses,
                  and announces nothing. It counts only in the install namespace.
                properties:
                  allowPorts:
                    description: AllowPorts lets a Service have these ports although
                      nodes usually need them, as they do 22 for SSH.
                    items:
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    maxItems: 1000
                    type: array
                  nodeSelector:
                    description: NodeSelector picks the nodes by their labels. Without
                      it, all count.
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
                type: object
              remote:
                description: Remote holds routed addresses. Every eligible node puts
                  them on its dummy interface, for BGP to advertise.
                properties:
                  balancePools:
                    description: BalancePools takes each address from the range with
                      the fewest in use.
                    type: boolean
                  multiPool:
                    description: MultiPool gives each Service one address from every
                      range. It cannot be combined with balancePools.
                    type: boolean
                  v4pool:
                    description: V4Pool is one IPv4 range, used after those in v4pools.
                    properties:
                      aggregation:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                          length from "/8", or "default" for the length of subnet. Local addresses have no route.
                        x-kubernetes-int-or-string: true
                      gateway:
                        description: |-
                          Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                          by the node's default route.
                        maxLength: 45
                        type: string
                      interface:
                        description: |-
                          Interface names the link that carries a local range. Every node that has the link may hold
                          its addresses, even without an address of its own there.
                        maxLength: 15
                        type: string
                      pool:
                        description: Pool is "first-last", one address, or a CIDR,
                          which runs from the address as written to the end of its
                          block.
                        type: string
                      subnet:
                        description: Subnet is the CIDR of the network that holds
                          the whole pool.
                        type: string
                    required:
                    - pool
                    - subnet
                    type: object
                  v4pools:
                    description: V4Pools lists IPv4 ranges, used in order.
                    items:
                      description: AddressPool is one range of addresses.
                      properties:
                        aggregation:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                            length from "/8", or "default" for the length of subnet. Local addresses have no route.
                          x-kubernetes-int-or-string: true
                        gateway:
                          description: |-
                            Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                            by the node's default route.
                          maxLength: 45
                          type: string
                        interface:
                          description: |-
                            Interface names the link that carries a local range. Every node that has the link may hold
                            its addresses, even without an address of its own there.
                          maxLength: 15
                          type: string
                        pool:
                          description: Pool is "first-last", one address, or a CIDR,
                            which runs from the address as written to the end of its
                            block.
                          type: string
                        subnet:
                          description: Subnet is the CIDR of the network that holds
                            the whole pool.
                          type: string
                      required:
                      - pool
                      - subnet
                      type: object
                    maxItems: 1024
                    type: array
                  v6pool:
                    description: V6Pool is one IPv6 range, used after those in v6pools.
                    properties:
                      aggregation:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                          length from "/8", or "default" for the length of subnet. Local addresses have no route.
                        x-kubernetes-int-or-string: true
                      gateway:
                        description: |-
                          Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                          by the node's default route.
                        maxLength: 45
                        type: string
                      interface:
                        description: |-
                          Interface names the link that carries a local range. Every node that has the link may hold
                          its addresses, even without an address of its own there.
                        maxLength: 15
                        type: string
                      pool:
                        description: Pool is "first-last", one address, or a CIDR,
                          which runs from the address as written to the end of its
                          block.
                        type: string
                      subnet:
                        description: Subnet is the CIDR of the network that holds
                          the whole pool.
                        type: string
                    required:
                    - pool
                    - subnet
                    type: object
                  v6pools:
                    description: V6Pools lists IPv6 ranges, used in order.
                    items:
                      description: AddressPool is one range of addresses.
                      properties:
                        aggregation:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            Aggregation is the prefix length of a remote address's route: "/32", "/128" or another
                            length from "/8", or "default" for the length of subnet. Local addresses have no route.
                          x-kubernetes-int-or-string: true
                        gateway:
                          description: |-
                            Gateway is a router on that link. Replies to clients outside subnet go through it, and not
                            by the node's default route.
                          maxLength: 45
                          type: string
                        interface:
                          description: |-
                            Interface names the link that carries a local range. Every node that has the link may hold
                            its addresses, even without an address of its own there.
                          maxLength: 15
                          type: string
                        pool:
                          description: Pool is "first-last", one address, or a CIDR,
                            which runs from the address as written to the end of its
                            block.
                          type: string
                        subnet:
                          description: Subnet is the CIDR of the network that holds
                            the whole pool.
                          type: string
                      required:
                      - pool
                      - subnet
                      type: object
                    maxItems: 1024
                    type: array
                type: object
            type: object
            x-kubernetes-validations:
            - message: set exactly one of local, remote, netbox, dhcp and nodeAddresses
              rule: '[has(self.local), has(self.remote), has(self.netbox), has(self.dhcp),
                has(self.nodeAddresses)].filter(x, x).size() == 1'
            - message: namespaceDefault needs a list in namespaces
              rule: '!has(self.namespaceDefault) || !self.namespaceDefault || (has(self.namespaces)
                && self.namespaces.size() > 0)'
            - message: enforceNamespaces needs a list in namespaces
              rule: '!has(self.enforceNamespaces) || !self.enforceNamespaces || (has(self.namespaces)
                && self.namespaces.size() > 0)'
          status:
            description: Status is written by the controller.
            properties:
              addresses:
                description: Addresses lists the ranges in force.
                items:
                  type: string
                type: array
              allocatedCount:
                description: AllocatedCount is the number of addresses in use, of
                  both families.
                format: int64
                type: integer
              allocatedIPv4:
                description: AllocatedIPv4 is the number of IPv4 addresses in use.
                  A shared address counts once.
                format: int64
                type: integer
              allocatedIPv6:
                description: AllocatedIPv6 is the number of IPv6 addresses in use.
                  A shared address counts once.
                format: int64
                type: integer
              announce:
                description: Announce is Local, Remote, BySubnet for NetBox pools,
                  or None for the nodes' addresses.
                type: string
              availableIPv4:
                description: AvailableIPv4 is the number of free IPv4 addresses. It
                  is absent when unknown.
                format: int64
                type: integer
              availableIPv6:
                description: AvailableIPv6 is the number of free IPv6 addresses, at
                  most 2^63-1. It is absent when unknown.
                format: int64
                type: integer
              boundNamespaces:
                description: BoundNamespaces lists the namespaces whose Services get
                  this pool when they name none.
                items:
                  type: string
                type: array
              conditions:
                description: Conditions holds Ready. When it is False, its message
                  names the field and the fix.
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
              ipam:
                description: IPAM is Cluster, NetBox, DHCP or Nodes.
                type: string
              lastGoodSpec:
                description: LastGoodSpec is the newest valid spec. It stays in force,
                  also across restarts, while spec has an error.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
