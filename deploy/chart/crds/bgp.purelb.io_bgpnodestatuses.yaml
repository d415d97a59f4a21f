---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bgpnodestatuses.bgp.purelb.io
spec:
  group: bgp.purelb.io
  names:
    kind: BGPNodeStatus
    listKind: BGPNodeStatusList
    plural: bgpnodestatuses
    shortNames:
    - bgpns
    singular: bgpnodestatus
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.routerID
      name: RouterID
      type: string
    - jsonPath: .status.healthy
      name: Healthy
      type: boolean
    - jsonPath: .status.neighborCount
      name: Neighbors
      type: integer
    - jsonPath: .status.lastUpdated
      name: LastUpdated
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          BGPNodeStatus reports the BGP speaker of the Node with the same name. A node
          without peers has none.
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
            description: Spec is empty.
            type: object
          status:
            description: Status is the node's report.
            properties:
              asn:
                description: ASN is the local AS number.
                format: int64
                type: integer
              conditions:
                description: Conditions are Ready, Configured, Listening and Outbidding.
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
              healthy:
                description: |-
                  Healthy is true when every session that should be up is, and all routes
                  are advertised and installed.
                type: boolean
              heartbeatSeconds:
                description: HeartbeatSeconds is the longest gap between writes while
                  the agent runs.
                format: int32
                type: integer
              lastUpdated:
                description: LastUpdated is when the node wrote this status, by its
                  own clock.
                format: date-time
                type: string
              neighborCount:
                description: NeighborCount is the length of neighbors.
                type: integer
              neighbors:
                description: Neighbors are the node's sessions.
                items:
                  description: NeighborStatus is the state of one session.
                  properties:
                    address:
                      description: Address is the peer's address, or the interface
                        of an unnumbered peer not yet found.
                      type: string
                    adminDown:
                      description: AdminDown is true for a session that is shut on
                        purpose.
                      type: boolean
                    bfd:
                      description: BFD is set if BFD is on for the peer.
                      properties:
                        detectionMilliseconds:
                          description: DetectionMilliseconds is how long the peer
                            may be silent while the session is up.
                          format: int64
                          type: integer
                        lastError:
                          description: LastError says why the session is not up.
                          type: string
                        multihop:
                          description: Multihop is true for a session on UDP port
                            4784, and false for one on 3784.
                          type: boolean
                        state:
                          description: State is Down, Init or Up.
                          type: string
                      required:
                      - state
                      type: object
                    description:
                      description: Description is the neighbor's description.
                      type: string
                    gracefulRestart:
                      description: GracefulRestart is true if the node asks the peer
                        to keep its routes while the agent restarts.
                      type: boolean
                    lastError:
                      description: LastError says why the session is down, or why
                        it does not carry every route.
                      type: string
                    localASN:
                      description: LocalASN is the AS number shown to the peer.
                      format: int64
                      type: integer
                    peerASN:
                      description: PeerASN is the peer's AS number.
                      format: int64
                      type: integer
                    prefixesReceived:
                      description: PrefixesReceived is the number of routes that the
                        peer sent.
                      format: int64
                      type: integer
                    prefixesSent:
                      description: PrefixesSent is the number of routes advertised
                        to the peer.
                      format: int64
                      type: integer
                    selector:
                      description: Selector is the node selector that chose this node.
                        Empty means all nodes.
                      type: string
                    sessionUpSince:
                      description: SessionUpSince is when the session came up.
                      format: date-time
                      type: string
                    state:
                      description: State is Idle, Connect, Active, OpenSent, OpenConfirm,
                        Established or Unknown.
                      type: string
                  required:
                  - address
                  - localASN
                  - peerASN
                  - prefixesReceived
                  - prefixesSent
                  - state
                  type: object
                type: array
              netlinkExport:
                description: NetlinkExport lists the learned routes meant for the
                  kernel.
                properties:
                  enabled:
                    description: Enabled says whether netlinkExport is on.
                    type: boolean
                  exportedRoutes:
                    description: ExportedRoutes holds at most 500 routes, failed ones
                      first.
                    items:
                      description: ExportedRoute is a learned route meant for the
                        kernel.
                      properties:
                        installed:
                          description: Installed says whether the kernel has the route.
                          type: boolean
                        metric:
                          description: Metric is the route's priority.
                          format: int64
                          type: integer
                        prefix:
                          description: Prefix is the destination.
                          type: string
                        reason:
                          description: Reason says why it does not.
                          type: string
                        table:
                          description: Table is main, default, local or a number.
                          type: string
                      required:
                      - installed
                      - metric
                      - prefix
                      - table
                      type: object
                    type: array
                  protocol:
                    description: Protocol is the kernel's protocol number for the
                      routes.
                    format: int32
                    type: integer
                  rules:
                    description: Rules are the export rules in force.
                    items:
                      description: ExportRuleStatus is an export rule in force.
                      properties:
                        metric:
                          description: Metric is the priority of its routes.
                          format: int64
                          type: integer
                        name:
                          description: Name is the rule's name.
                          type: string
                        tableID:
                          description: TableID is the kernel table of its routes.
                          format: int32
                          type: integer
                      required:
                      - metric
                      - name
                      - tableID
                      type: object
                    type: array
                  totalExported:
                    description: TotalExported is the number of routes installed.
                    type: integer
                  truncated:
                    description: Truncated is true when exportedRoutes leaves some
                      out.
                    type: boolean
                required:
                - enabled
                - protocol
                - totalExported
                type: object
              netlinkImport:
                description: NetlinkImport lists the addresses that the node advertises.
                properties:
                  enabled:
                    description: Enabled is false when netlinkImport turns advertising
                      off.
                    type: boolean
                  importedAddresses:
                    description: ImportedAddresses holds at most 500 addresses.
                    items:
                      description: ImportedAddress is an address that should be advertised.
                      properties:
                        address:
                          description: Address is the address with its prefix length.
                          type: string
                        inRIB:
                          description: InRIB says whether the speaker has a route
                            for it.
                          type: boolean
                        interface:
                          description: Interface is where the address is.
                          type: string
                      required:
                      - address
                      - inRIB
                      - interface
                      type: object
                    type: array
                  interfaces:
                    description: Interfaces are the interfaces imported from.
                    items:
                      description: InterfaceStatus describes an interface that addresses
                        are imported from.
                      properties:
                        exists:
                          description: Exists says whether the node has the interface.
                          type: boolean
                        name:
                          description: Name is the interface, or a pattern that matches
                            none.
                          type: string
                        operState:
                          description: OperState is up or down.
                          type: string
                      required:
                      - exists
                      - name
                      - operState
                      type: object
                    type: array
                  totalImported:
                    description: TotalImported is the number of addresses.
                    type: integer
                  truncated:
                    description: Truncated is true when importedAddresses leaves some
                      out.
                    type: boolean
                  vrf:
                    description: Vrf is filled only by k8gobgp.
                    type: string
                required:
                - enabled
                - totalImported
                type: object
              nodeName:
                description: NodeName is the name of the Node.
                type: string
              rib:
                description: RIB lists the routes that the speaker has.
                properties:
                  localRouteCount:
                    description: LocalRouteCount is the number of routes that the
                      node originates.
                    type: integer
                  localRoutes:
                    description: LocalRoutes holds at most 500 routes.
                    items:
                      description: Route is one BGP route.
                      properties:
                        advertisedTo:
                          description: AdvertisedTo holds the peers that a local route
                            is sent to.
                          items:
                            type: string
                          type: array
                        communities:
                          description: Communities are the route's communities, before
                            any export policy.
                          items:
                            type: string
                          type: array
                        fromPeer:
                          description: FromPeer is the peer that sent a received route.
                          type: string
                        nextHop:
                          description: 'NextHop is the next hop; 0.0.0.0 or :: for
                            a local route.'
                          type: string
                        prefix:
                          description: Prefix is the destination.
                          type: string
                      required:
                      - nextHop
                      - prefix
                      type: object
                    type: array
                  receivedRouteCount:
                    description: ReceivedRouteCount is the number of prefixes whose
                      best route is a learned one.
                    type: integer
                  receivedRoutes:
                    description: ReceivedRoutes holds at most 100 best routes.
                    items:
                      description: Route is one BGP route.
                      properties:
                        advertisedTo:
                          description: AdvertisedTo holds the peers that a local route
                            is sent to.
                          items:
                            type: string
                          type: array
                        communities:
                          description: Communities are the route's communities, before
                            any export policy.
                          items:
                            type: string
                          type: array
                        fromPeer:
                          description: FromPeer is the peer that sent a received route.
                          type: string
                        nextHop:
                          description: 'NextHop is the next hop; 0.0.0.0 or :: for
                            a local route.'
                          type: string
                        prefix:
                          description: Prefix is the destination.
                          type: string
                      required:
                      - nextHop
                      - prefix
                      type: object
                    type: array
                  truncated:
                    description: Truncated is true when a list leaves some routes
                      out.
                    type: boolean
                required:
                - localRouteCount
                - receivedRouteCount
                type: object
              routerID:
                description: RouterID is the speaker's BGP identifier.
                type: string
              routerIDSource:
                description: RouterIDSource is explicit, template, node-ipv4 or hash-from-node-name.
                type: string
              vrfs:
                description: VRFs is filled only by k8gobgp.
                items:
                  description: VRFStatus describes a VRF of k8gobgp.
                  properties:
                    exportedRouteCount:
                      description: ExportedRouteCount is the number of routes exported
                        from it.
                      type: integer
                    importedRouteCount:
                      description: ImportedRouteCount is the number of routes imported
                        into it.
                      type: integer
                    name:
                      description: Name is the name of the VRF.
                      type: string
                    rd:
                      description: Rd is its route distinguisher.
                      type: string
                  required:
                  - exportedRouteCount
                  - importedRouteCount
                  - name
                  - rd
                  type: object
                type: array
            required:
            - neighborCount
            - nodeName
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
