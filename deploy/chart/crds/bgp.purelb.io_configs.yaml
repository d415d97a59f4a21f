---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: configs.bgp.purelb.io
spec:
  group: bgp.purelb.io
  names:
    kind: BGPConfiguration
    listKind: BGPConfigurationList
    plural: configs
    shortNames:
    - bgpconfig
    - bgpconfiguration
    - bgpconfigurations
    singular: config
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.global.asn
      name: ASN
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.neighborCount
      name: Sessions
      type: integer
    - jsonPath: .status.establishedNeighbors
      name: Established
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          BGPConfiguration configures the BGP speaker of every node. Only the oldest
          one in the install namespace counts.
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
            description: Spec is the wanted configuration.
            properties:
              definedSets:
                description: DefinedSets are named lists for policies to match.
                items:
                  description: DefinedSet is a named list for policies to match.
                  properties:
                    list:
                      description: |-
                        List holds the members of any set but a prefix set: addresses or CIDRs,
                        AS path expressions, or communities.
                      items:
                        type: string
                      type: array
                    name:
                      description: Name is the name that conditions refer to.
                      type: string
                    prefixes:
                      description: Prefixes holds the members of a prefix set.
                      items:
                        description: Prefix matches the routes inside a range that
                          have certain lengths.
                        properties:
                          ipPrefix:
                            description: IPPrefix is the range, in CIDR form.
                            type: string
                          maskLengthMax:
                            description: MaskLengthMax is the longest length to match.
                              The default is maskLengthMin.
                            format: int64
                            type: integer
                          maskLengthMin:
                            description: MaskLengthMin is the shortest length to match.
                              The default is the range's own.
                            format: int64
                            type: integer
                        required:
                        - ipPrefix
                        type: object
                      type: array
                    type:
                      description: Type is prefix, neighbor, as-path or community.
                      type: string
                  required:
                  - name
                  - type
                  type: object
                type: array
              dynamicNeighbors:
                description: DynamicNeighbors are ranges from which sessions are accepted.
                items:
                  description: DynamicNeighbor accepts sessions from a range of addresses.
                  properties:
                    peerGroup:
                      description: PeerGroup names the group whose settings these
                        sessions get.
                      type: string
                    prefix:
                      description: Prefix is the range, in CIDR form.
                      type: string
                  required:
                  - peerGroup
                  - prefix
                  type: object
                type: array
              global:
                description: Global holds the settings of the speaker itself.
                properties:
                  applyPolicy:
                    description: ApplyPolicy applies to every peer, before the peer's
                      own policy.
                    properties:
                      exportPolicy:
                        description: ExportPolicy acts on the routes sent to peers.
                        properties:
                          defaultAction:
                            description: DefaultAction is accept (the default) or
                              reject, for routes that no statement decides.
                            type: string
                          name:
                            description: Name is a label.
                            type: string
                          policies:
                            description: Policies are the names of policy definitions,
                              which run in order.
                            items:
                              type: string
                            type: array
                        type: object
                      importPolicy:
                        description: ImportPolicy acts on the routes that peers send.
                        properties:
                          defaultAction:
                            description: DefaultAction is accept (the default) or
                              reject, for routes that no statement decides.
                            type: string
                          name:
                            description: Name is a label.
                            type: string
                          policies:
                            description: Policies are the names of policy definitions,
                              which run in order.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                  asn:
                    description: ASN is the local autonomous system number.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  bindToDevice:
                    description: BindToDevice accepts incoming sessions on this interface
                      only.
                    type: string
                  confederation:
                    description: Confederation makes the local AS a member of a BGP
                      confederation.
                    properties:
                      enabled:
                        description: Enabled turns the confederation on.
                        type: boolean
                      identifier:
                        description: Identifier is the AS number that peers outside
                          the confederation see.
                        format: int64
                        type: integer
                      memberAsList:
                        description: MemberAsList holds the other member ASes.
                        items:
                          format: int64
                          type: integer
                        type: array
                    type: object
                  defaultRouteDistance:
                    description: DefaultRouteDistance has no effect, and is named
                      in the Supported condition.
                    properties:
                      externalRouteDistance:
                        description: ExternalRouteDistance has no effect. Use the
                          metric of an export rule.
                        format: int64
                        type: integer
                      internalRouteDistance:
                        description: InternalRouteDistance has no effect. Use the
                          metric of an export rule.
                        format: int64
                        type: integer
                    type: object
                  families:
                    description: Families limits every session to these address families.
                      The default is all.
                    items:
                      type: string
                    type: array
                  gracefulRestart:
                    description: GracefulRestart applies to every peer that has no
                      setting of its own.
                    properties:
                      enabled:
                        description: |-
                          Enabled asks the peer to keep our routes while the agent restarts. The default
                          is true wherever outbidding or BFD would clear the routes of a node that has died.
                        type: boolean
                      helperOnly:
                        description: HelperOnly keeps the peer's routes while it restarts,
                          and asks nothing in return.
                        type: boolean
                      restartTime:
                        description: RestartTime is how many seconds the peer keeps
                          them, up to 4095. The default is the hold time.
                        format: int64
                        type: integer
                    type: object
                  listenAddresses:
                    description: ListenAddresses are the addresses to listen on. The
                      default is all.
                    items:
                      type: string
                    type: array
                  listenPort:
                    description: |-
                      ListenPort is the port for incoming sessions, 179 by default. A negative
                      port means that the speaker only dials out.
                    format: int32
                    type: integer
                  nodeStatus:
                    description: NodeStatus controls the BGPNodeStatus objects.
                    properties:
                      enabled:
                        description: Enabled says whether nodes write a BGPNodeStatus.
                          The default is true.
                        type: boolean
                      heartbeatSeconds:
                        description: HeartbeatSeconds is how often an unchanged status
                          is written. The default is 60.
                        format: int32
                        minimum: 10
                        type: integer
                    type: object
                  outbidding:
                    description: |-
                      Outbidding makes the nodes advertise a MED, and lower it when one of them dies, so that
                      the router stops using that node at once. The default is true. Turn it off if anything
                      outside this cluster advertises the same addresses from the same AS.
                    type: boolean
                  routeSelectionOptions:
                    description: RouteSelectionOptions tune the choice between learned
                      routes.
                    properties:
                      advertiseInactiveRoutes:
                        description: AdvertiseInactiveRoutes has no effect, and is
                          named in the Supported condition.
                        type: boolean
                      alwaysCompareMed:
                        description: AlwaysCompareMed compares MED between routes
                          from different ASes.
                        type: boolean
                    type: object
                  routerID:
                    description: |-
                      RouterID is an IPv4 address, ${NODE_IP}, ${NODE_IPV4}, ${NODE_EXTERNAL_IP}
                      or ${node.annotations['KEY']}. Empty means the Node's IPv4 InternalIP, or
                      else an address from routerIDPool.
                    type: string
                  routerIDPool:
                    description: |-
                      RouterIDPool is the IPv4 range, /24 or larger, into which the names of
                      nodes without an IPv4 address are hashed. The default is 10.255.0.0/16.
                    type: string
                  useMultiplePaths:
                    description: UseMultiplePaths makes netlinkExport install every
                      equal-cost next hop.
                    type: boolean
                required:
                - asn
                type: object
              neighbors:
                description: Neighbors are the routers to peer with.
                items:
                  description: Neighbor is one router to peer with.
                  properties:
                    afiSafis:
                      description: |-
                        AfiSafis are the address families to carry. The default is the family of
                        the peer's address, or both for an unnumbered peer.
                      items:
                        description: AfiSafi configures one address family of a session.
                        properties:
                          addPaths:
                            description: AddPaths allows several paths for one prefix
                              (RFC 7911).
                            properties:
                              receive:
                                description: Receive accepts several paths for one
                                  prefix.
                                type: boolean
                              sendMax:
                                description: SendMax is the most paths to send for
                                  one prefix, up to 255.
                                format: int64
                                type: integer
                            type: object
                          enabled:
                            description: Enabled says whether the session carries
                              the family.
                            type: boolean
                          family:
                            description: Family is ipv4-unicast, ipv6-unicast or l2vpn-evpn.
                            type: string
                          prefixLimit:
                            description: PrefixLimit caps the prefixes that the peer
                              may send.
                            properties:
                              maxPrefixes:
                                description: MaxPrefixes is the number beyond which
                                  the session is closed.
                                format: int64
                                type: integer
                              shutdownThresholdPct:
                                description: ShutdownThresholdPct is the percentage
                                  of the limit at which a warning is logged.
                                format: int64
                                type: integer
                            required:
                            - maxPrefixes
                            type: object
                        required:
                        - enabled
                        - family
                        type: object
                      type: array
                    applyPolicy:
                      description: ApplyPolicy filters and changes the routes of this
                        peer, after the global policy.
                      properties:
                        exportPolicy:
                          description: ExportPolicy acts on the routes sent to peers.
                          properties:
                            defaultAction:
                              description: DefaultAction is accept (the default) or
                                reject, for routes that no statement decides.
                              type: string
                            name:
                              description: Name is a label.
                              type: string
                            policies:
                              description: Policies are the names of policy definitions,
                                which run in order.
                              items:
                                type: string
                              type: array
                          type: object
                        importPolicy:
                          description: ImportPolicy acts on the routes that peers
                            send.
                          properties:
                            defaultAction:
                              description: DefaultAction is accept (the default) or
                                reject, for routes that no statement decides.
                              type: string
                            name:
                              description: Name is a label.
                              type: string
                            policies:
                              description: Policies are the names of policy definitions,
                                which run in order.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    bfd:
                      description: BFD lets both ends notice a dead path within a
                        fraction of a second. A neighbor's replaces its group's.
                      properties:
                        desiredMinimumTxInterval:
                          description: DesiredMinimumTxInterval is the shortest gap
                            between our packets, in microseconds. The default is 300000.
                          format: int64
                          type: integer
                        detectionMultiplier:
                          description: DetectionMultiplier is how many of our packets
                            the peer may miss. The default is 3.
                          format: int64
                          type: integer
                        enabled:
                          description: Enabled turns BFD on.
                          type: boolean
                        minimumTtl:
                          description: MinimumTTL is the lowest TTL that a multihop
                            session accepts. The default is any.
                          format: int64
                          type: integer
                        passiveMode:
                          description: PassiveMode leaves the first packet to the
                            peer.
                          type: boolean
                        requiredMinimumReceive:
                          description: RequiredMinimumReceive is the shortest gap
                            between the peer's packets, in microseconds. The default
                            is 300000.
                          format: int64
                          type: integer
                      type: object
                    config:
                      description: Config identifies the peer.
                      properties:
                        adminDown:
                          description: AdminDown keeps the session shut.
                          type: boolean
                        authPassword:
                          description: AuthPassword is the TCP MD5 password in clear.
                            Prefer authPasswordSecretRef.
                          type: string
                        authPasswordSecretRef:
                          description: |-
                            AuthPasswordSecretRef takes the TCP MD5 password from a Secret in this
                            object's namespace. It beats authPassword.
                          properties:
                            key:
                              description: Key is the key that holds the password.
                              type: string
                            name:
                              description: Name is the name of the Secret.
                              type: string
                            optional:
                              description: 'Optional has no effect: a session never
                                starts unsigned for want of its Secret.'
                              type: boolean
                          required:
                          - key
                          type: object
                        description:
                          description: Description is free text, shown in BGPNodeStatus.
                          type: string
                        localAsn:
                          description: LocalAsn is the AS number shown to the peer.
                            The default is global.asn.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        neighborAddress:
                          description: |-
                            NeighborAddress is the peer's address. A link-local one needs its
                            interface, as in fe80::1%eth0. ${GATEWAY} is the node's default gateway.
                          type: string
                        neighborInterface:
                          description: |-
                            NeighborInterface names a point-to-point link whose other end is the
                            peer, in place of an address (BGP unnumbered).
                          type: string
                        peerAsn:
                          description: PeerAsn is the peer's AS number. 0 takes the
                            group's, or else accepts any.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        peerGroup:
                          description: PeerGroup names the group that fills in the
                            settings left out here.
                          type: string
                        vrf:
                          description: 'Vrf is not supported: a neighbor that sets
                            it is left out.'
                          type: string
                      required:
                      - peerAsn
                      type: object
                    ebgpMultihop:
                      description: EbgpMultihop allows an external peer that is not
                        on a link of the node.
                      properties:
                        enabled:
                          description: Enabled turns multihop on.
                          type: boolean
                        multihopTtl:
                          description: MultihopTTL is the TTL of the session's packets.
                            The default is 255.
                          format: int64
                          type: integer
                      required:
                      - enabled
                      type: object
                    gracefulRestart:
                      description: GracefulRestart replaces global.gracefulRestart
                        for this peer.
                      properties:
                        enabled:
                          description: |-
                            Enabled asks the peer to keep our routes while the agent restarts. The default
                            is true wherever outbidding or BFD would clear the routes of a node that has died.
                          type: boolean
                        helperOnly:
                          description: HelperOnly keeps the peer's routes while it
                            restarts, and asks nothing in return.
                          type: boolean
                        restartTime:
                          description: RestartTime is how many seconds the peer keeps
                            them, up to 4095. The default is the hold time.
                          format: int64
                          type: integer
                      type: object
                    nodeSelector:
                      description: NodeSelector chooses the nodes that use this peer.
                        The default is all.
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
                    routeReflector:
                      description: RouteReflector makes the node a route reflector
                        for this peer.
                      properties:
                        routeReflectorClient:
                          description: RouteReflectorClient makes the peer a client
                            of this node.
                          type: boolean
                        routeReflectorClusterId:
                          description: RouteReflectorClusterID is an IPv4 address
                            or a number. Empty means the router ID.
                          type: string
                      required:
                      - routeReflectorClient
                      - routeReflectorClusterId
                      type: object
                    timers:
                      description: Timers are the session's timers.
                      properties:
                        config:
                          description: Config holds the timers.
                          properties:
                            connectRetry:
                              description: ConnectRetry is the wait between attempts
                                to connect. The default is 5.
                              format: int64
                              type: integer
                            holdTime:
                              description: HoldTime is the silence after which the
                                peer counts as dead. The default is 90.
                              format: int64
                              type: integer
                            keepaliveInterval:
                              description: KeepaliveInterval is the gap between keepalives.
                                The default is a third of holdTime.
                              format: int64
                              type: integer
                            minimumAdvertisementInterval:
                              description: MinimumAdvertisementInterval has no effect,
                                and is named in the Supported condition.
                              format: int64
                              type: integer
                          type: object
                      required:
                      - config
                      type: object
                    transport:
                      description: Transport sets how the TCP connection is made.
                      properties:
                        bindInterface:
                          description: BindInterface dials out through this interface
                            only.
                          type: string
                        localAddress:
                          description: LocalAddress is the source address.
                          type: string
                        passiveMode:
                          description: PassiveMode waits for the peer to connect.
                          type: boolean
                      type: object
                  required:
                  - config
                  type: object
                type: array
              netlinkExport:
                description: NetlinkExport installs learned routes in the kernel.
                properties:
                  dampeningInterval:
                    description: DampeningInterval is the delay, in milliseconds,
                      that absorbs flaps. The default is 100.
                    format: int64
                    type: integer
                  enabled:
                    description: Enabled turns the export on. Turning it off removes
                      the routes.
                    type: boolean
                  routeProtocol:
                    description: RouteProtocol is the kernel's protocol number for
                      the routes. The default is 186 (bgp).
                    format: int32
                    type: integer
                  rules:
                    description: Rules choose routes and tables. With none, every
                      route goes to the main table.
                    items:
                      description: ExportRule installs some learned routes in one
                        kernel table.
                      properties:
                        communityList:
                          description: |-
                            CommunityList chooses the routes that have any of these communities.
                            With neither list, every route is chosen.
                          items:
                            pattern: ^\d{1,5}:\d{1,5}$
                            type: string
                          type: array
                        largeCommunityList:
                          description: LargeCommunityList chooses the routes that
                            have any of these large communities.
                          items:
                            pattern: ^\d+:\d+:\d+$
                            type: string
                          type: array
                        metric:
                          description: Metric is the priority of the kernel route.
                            The default is 20.
                          format: int64
                          type: integer
                        name:
                          description: Name is a label.
                          type: string
                        tableId:
                          description: TableID is the kernel table. 0 is the main
                            table.
                          format: int32
                          type: integer
                        validateNexthop:
                          description: ValidateNexthop skips routes whose next hop
                            is unreachable. The default is true.
                          type: boolean
                        vrf:
                          description: 'Vrf is not supported: a rule that sets it
                            is left out. Use tableId.'
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                type: object
              netlinkImport:
                description: |-
                  NetlinkImport chooses the addresses to advertise. Without it, the
                  addresses of remote pools are advertised.
                properties:
                  enabled:
                    description: Enabled must be true for anything to be advertised.
                    type: boolean
                  interfaceList:
                    description: InterfaceList holds names, or globs such as eth*.
                      Empty means the addresses of remote pools.
                    items:
                      type: string
                    type: array
                  vrf:
                    description: 'Vrf is not supported: with it, nothing is imported.'
                    type: string
                type: object
              peerGroups:
                description: PeerGroups hold settings that neighbors and dynamic neighbors
                  share.
                items:
                  description: PeerGroup holds settings that several peers share.
                  properties:
                    afiSafis:
                      description: |-
                        AfiSafis are the address families to carry. The default is the family of
                        the peer's address, or both for an unnumbered peer.
                      items:
                        description: AfiSafi configures one address family of a session.
                        properties:
                          addPaths:
                            description: AddPaths allows several paths for one prefix
                              (RFC 7911).
                            properties:
                              receive:
                                description: Receive accepts several paths for one
                                  prefix.
                                type: boolean
                              sendMax:
                                description: SendMax is the most paths to send for
                                  one prefix, up to 255.
                                format: int64
                                type: integer
                            type: object
                          enabled:
                            description: Enabled says whether the session carries
                              the family.
                            type: boolean
                          family:
                            description: Family is ipv4-unicast, ipv6-unicast or l2vpn-evpn.
                            type: string
                          prefixLimit:
                            description: PrefixLimit caps the prefixes that the peer
                              may send.
                            properties:
                              maxPrefixes:
                                description: MaxPrefixes is the number beyond which
                                  the session is closed.
                                format: int64
                                type: integer
                              shutdownThresholdPct:
                                description: ShutdownThresholdPct is the percentage
                                  of the limit at which a warning is logged.
                                format: int64
                                type: integer
                            required:
                            - maxPrefixes
                            type: object
                        required:
                        - enabled
                        - family
                        type: object
                      type: array
                    applyPolicy:
                      description: ApplyPolicy filters and changes the routes of this
                        peer, after the global policy.
                      properties:
                        exportPolicy:
                          description: ExportPolicy acts on the routes sent to peers.
                          properties:
                            defaultAction:
                              description: DefaultAction is accept (the default) or
                                reject, for routes that no statement decides.
                              type: string
                            name:
                              description: Name is a label.
                              type: string
                            policies:
                              description: Policies are the names of policy definitions,
                                which run in order.
                              items:
                                type: string
                              type: array
                          type: object
                        importPolicy:
                          description: ImportPolicy acts on the routes that peers
                            send.
                          properties:
                            defaultAction:
                              description: DefaultAction is accept (the default) or
                                reject, for routes that no statement decides.
                              type: string
                            name:
                              description: Name is a label.
                              type: string
                            policies:
                              description: Policies are the names of policy definitions,
                                which run in order.
                              items:
                                type: string
                              type: array
                          type: object
                      type: object
                    bfd:
                      description: BFD lets both ends notice a dead path within a
                        fraction of a second. A neighbor's replaces its group's.
                      properties:
                        desiredMinimumTxInterval:
                          description: DesiredMinimumTxInterval is the shortest gap
                            between our packets, in microseconds. The default is 300000.
                          format: int64
                          type: integer
                        detectionMultiplier:
                          description: DetectionMultiplier is how many of our packets
                            the peer may miss. The default is 3.
                          format: int64
                          type: integer
                        enabled:
                          description: Enabled turns BFD on.
                          type: boolean
                        minimumTtl:
                          description: MinimumTTL is the lowest TTL that a multihop
                            session accepts. The default is any.
                          format: int64
                          type: integer
                        passiveMode:
                          description: PassiveMode leaves the first packet to the
                            peer.
                          type: boolean
                        requiredMinimumReceive:
                          description: RequiredMinimumReceive is the shortest gap
                            between the peer's packets, in microseconds. The default
                            is 300000.
                          format: int64
                          type: integer
                      type: object
                    config:
                      description: Config names the group.
                      properties:
                        authPassword:
                          description: AuthPassword is the TCP MD5 password in clear.
                            Prefer authPasswordSecretRef.
                          type: string
                        authPasswordSecretRef:
                          description: |-
                            AuthPasswordSecretRef takes the TCP MD5 password from a Secret in this
                            object's namespace. It beats authPassword.
                          properties:
                            key:
                              description: Key is the key that holds the password.
                              type: string
                            name:
                              description: Name is the name of the Secret.
                              type: string
                            optional:
                              description: 'Optional has no effect: a session never
                                starts unsigned for want of its Secret.'
                              type: boolean
                          required:
                          - key
                          type: object
                        description:
                          description: Description is free text, shown in BGPNodeStatus.
                          type: string
                        localAsn:
                          description: LocalAsn is the AS number shown to the peer.
                            The default is global.asn.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        peerAsn:
                          description: PeerAsn is the AS number of the members. 0
                            accepts any.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        peerGroupName:
                          description: PeerGroupName is the name that peers refer
                            to.
                          type: string
                      required:
                      - peerGroupName
                      type: object
                    nodeSelector:
                      description: NodeSelector chooses the nodes that use this peer.
                        The default is all.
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
                    timers:
                      description: Timers are the session's timers.
                      properties:
                        config:
                          description: Config holds the timers.
                          properties:
                            connectRetry:
                              description: ConnectRetry is the wait between attempts
                                to connect. The default is 5.
                              format: int64
                              type: integer
                            holdTime:
                              description: HoldTime is the silence after which the
                                peer counts as dead. The default is 90.
                              format: int64
                              type: integer
                            keepaliveInterval:
                              description: KeepaliveInterval is the gap between keepalives.
                                The default is a third of holdTime.
                              format: int64
                              type: integer
                            minimumAdvertisementInterval:
                              description: MinimumAdvertisementInterval has no effect,
                                and is named in the Supported condition.
                              format: int64
                              type: integer
                          type: object
                      required:
                      - config
                      type: object
                    transport:
                      description: Transport sets how the TCP connection is made.
                      properties:
                        bindInterface:
                          description: BindInterface dials out through this interface
                            only.
                          type: string
                        localAddress:
                          description: LocalAddress is the source address.
                          type: string
                        passiveMode:
                          description: PassiveMode waits for the peer to connect.
                          type: boolean
                      type: object
                  required:
                  - config
                  type: object
                type: array
              policyDefinitions:
                description: PolicyDefinitions are named policies. They act only where
                  an applyPolicy lists them.
                items:
                  description: PolicyDefinition is a named list of statements.
                  properties:
                    name:
                      description: Name is the name that applyPolicy refers to.
                      type: string
                    statements:
                      description: Statements run in order, until one accepts or rejects
                        the route.
                      items:
                        description: Statement acts on the routes that meet all of
                          its conditions.
                        properties:
                          actions:
                            description: Actions say what happens to a matching route.
                            properties:
                              asPrepend:
                                description: AsPrepend lengthens the route's AS path.
                                properties:
                                  asn:
                                    description: Asn is the AS number to prepend.
                                    format: int64
                                    type: integer
                                  repeat:
                                    description: Repeat is how many times, up to 255.
                                      0 prepends nothing.
                                    format: int64
                                    type: integer
                                required:
                                - asn
                                type: object
                              community:
                                description: Community changes the route's communities.
                                properties:
                                  communities:
                                    description: Communities are written as in 64600:10.
                                    items:
                                      type: string
                                    type: array
                                  type:
                                    description: Type is add, remove or replace.
                                    type: string
                                required:
                                - communities
                                - type
                                type: object
                              localPref:
                                description: LocalPref sets the local preference.
                                  0 leaves it unchanged.
                                format: int64
                                type: integer
                              med:
                                description: Med changes the route's multi-exit discriminator.
                                properties:
                                  type:
                                    description: Type is mod, which adds the value,
                                      or replace.
                                    type: string
                                  value:
                                    description: Value is the amount.
                                    format: int64
                                    type: integer
                                required:
                                - type
                                - value
                                type: object
                              routeAction:
                                description: RouteAction is accept, reject, or none
                                  to go on to the next statement.
                                type: string
                            required:
                            - routeAction
                            type: object
                          conditions:
                            description: Conditions must all hold. With none, every
                              route matches.
                            properties:
                              asPathSet:
                                description: AsPathSet tests the route's AS path.
                                properties:
                                  match:
                                    description: Match is any (the default), invert
                                      or, for AS paths and communities, all.
                                    type: string
                                  name:
                                    description: Name is the name of the set.
                                    type: string
                                required:
                                - name
                                type: object
                              communitySet:
                                description: CommunitySet tests the route's communities.
                                properties:
                                  match:
                                    description: Match is any (the default), invert
                                      or, for AS paths and communities, all.
                                    type: string
                                  name:
                                    description: Name is the name of the set.
                                    type: string
                                required:
                                - name
                                type: object
                              neighborSet:
                                description: NeighborSet tests the peer that the route
                                  comes from or goes to.
                                properties:
                                  match:
                                    description: Match is any (the default), invert
                                      or, for AS paths and communities, all.
                                    type: string
                                  name:
                                    description: Name is the name of the set.
                                    type: string
                                required:
                                - name
                                type: object
                              prefixSet:
                                description: PrefixSet tests the route's prefix.
                                properties:
                                  match:
                                    description: Match is any (the default), invert
                                      or, for AS paths and communities, all.
                                    type: string
                                  name:
                                    description: Name is the name of the set.
                                    type: string
                                required:
                                - name
                                type: object
                              rpkiResult:
                                description: RpkiResult is valid, invalid or not-found.
                                  There is no RPKI server, so every route is not-found.
                                type: string
                            type: object
                          name:
                            description: Name is a label.
                            type: string
                        required:
                        - actions
                        - conditions
                        - name
                        type: object
                      type: array
                  required:
                  - name
                  - statements
                  type: object
                type: array
              vrfs:
                description: VRFs are not supported, and are named in the Supported
                  condition.
                items:
                  description: VRF is accepted so that existing objects apply, and
                    has no effect.
                  properties:
                    exportRt:
                      description: ExportRt holds the route targets to export.
                      items:
                        type: string
                      type: array
                    importRt:
                      description: ImportRt holds the route targets to import.
                      items:
                        type: string
                      type: array
                    name:
                      description: Name is the name of the VRF.
                      type: string
                    netlinkExport:
                      description: NetlinkExport chooses the kernel VRF that gets
                        the routes.
                      properties:
                        communityList:
                          description: |-
                            CommunityList chooses the routes that have any of these communities.
                            With neither list, every route is chosen.
                          items:
                            pattern: ^\d{1,5}:\d{1,5}$
                            type: string
                          type: array
                        enabled:
                          description: Enabled turns the export on.
                          type: boolean
                        largeCommunityList:
                          description: LargeCommunityList chooses the routes that
                            have any of these large communities.
                          items:
                            pattern: ^\d+:\d+:\d+$
                            type: string
                          type: array
                        linuxTableId:
                          description: LinuxTableID is the kernel table.
                          format: int32
                          type: integer
                        linuxVrf:
                          description: LinuxVrf is the kernel VRF device.
                          type: string
                        metric:
                          description: Metric is the priority of the kernel route.
                            The default is 20.
                          format: int64
                          type: integer
                        validateNexthop:
                          description: ValidateNexthop skips routes whose next hop
                            is unreachable. The default is true.
                          type: boolean
                      type: object
                    netlinkImport:
                      description: NetlinkImport chooses the interfaces to import
                        into the VRF.
                      properties:
                        enabled:
                          description: Enabled turns the import on.
                          type: boolean
                        interfaceList:
                          description: InterfaceList holds names or globs.
                          items:
                            type: string
                          type: array
                      type: object
                    rd:
                      description: Rd is the route distinguisher.
                      type: string
                  required:
                  - name
                  type: object
                type: array
            required:
            - global
            type: object
          status:
            description: Status says whether the configuration is in force. The controller
              writes it.
            properties:
              conditions:
                description: Conditions are Ready, RouterIDResolved and Supported.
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
              establishedNeighbors:
                description: EstablishedNeighbors is how many of those sessions are
                  up.
                type: integer
              lastGoodSpec:
                description: |-
                  LastGoodSpec is the newest valid spec, without clear passwords. It stays in
                  force, also across restarts, while spec has an error.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              lastReconcileTime:
                description: LastReconcileTime is when this status last changed.
                format: date-time
                type: string
              message:
                description: Message repeats the message of the Ready condition.
                type: string
              neighborCount:
                description: NeighborCount is the number of sessions that all nodes
                  report together.
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              routerIDResolutionTime:
                description: RouterIDResolutionTime is when RouterIDResolved became
                  true.
                format: date-time
                type: string
              routerIDSource:
                description: |-
                  RouterIDSource is explicit, template, node-ipv4 or hash-from-node-name;
                  a list of them if the nodes differ.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
