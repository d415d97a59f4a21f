apiVersion: v1
items:
- apiVersion: purelb.io/v2
  kind: ServiceGroup
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v2","kind":"ServiceGroup","metadata":{"annotations":{},"name":"default","namespace":"purelb-system"},"spec":{"local":{"skipIPv6DAD":true,"v4pools":[{"pool":"192.168.1.128-192.168.1.199","subnet":"192.168.1.0/24"}],"v6pools":[{"pool":"2001:db8:1::1:0-2001:db8:1::1:ffff","subnet":"2001:db8:1::/64"}]}}}
    creationTimestamp: "2026-12-31T00:49:47Z"
    generation: 1
    name: default
    namespace: purelb-system
    resourceVersion: "382"
    uid: 2a2936b5-c41a-4998-93b8-78fc24a72c4e
  spec:
    local:
      skipIPv6DAD: true
      v4pools:
      - pool: 192.168.1.128-192.168.1.199
        subnet: 192.168.1.0/24
      v6pools:
      - pool: 2001:db8:1::1:0-2001:db8:1::1:ffff
        subnet: 2001:db8:1::/64
  status:
    addresses:
    - 192.168.1.128-192.168.1.199
    - 2001:db8:1::1:0-2001:db8:1::1:ffff
    allocatedCount: 4
    allocatedIPv4: 3
    allocatedIPv6: 1
    announce: Local
    availableIPv4: 69
    availableIPv6: 65535
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:52Z"
      message: In force
      observedGeneration: 1
      reason: Valid
      status: "True"
      type: Ready
    ipam: Cluster
    lastGoodSpec:
      local:
        skipIPv6DAD: true
        v4pools:
        - pool: 192.168.1.128-192.168.1.199
          subnet: 192.168.1.0/24
        v6pools:
        - pool: 2001:db8:1::1:0-2001:db8:1::1:ffff
          subnet: 2001:db8:1::/64
- apiVersion: purelb.io/v2
  kind: ServiceGroup
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v2","kind":"ServiceGroup","metadata":{"annotations":{},"name":"prefix","namespace":"purelb-system"},"spec":{"netbox":{"prefix":"198.51.100.0/28","tenant":"shop","url":"http://192.168.1.1:10001/"}}}
    creationTimestamp: "2026-12-31T00:49:47Z"
    generation: 1
    name: prefix
    namespace: purelb-system
    resourceVersion: "383"
    uid: c08dd9a9-dc59-4140-bea6-cfc3f190da70
  spec:
    netbox:
      prefix: 198.51.100.0/28
      tenant: shop
      url: http://192.168.1.1:10001/
  status:
    addresses:
    - 198.51.100.0/28
    allocatedCount: 1
    allocatedIPv4: 1
    allocatedIPv6: 0
    announce: BySubnet
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:54Z"
      message: In force
      observedGeneration: 1
      reason: Valid
      status: "True"
      type: Ready
    ipam: NetBox
    lastGoodSpec:
      netbox:
        prefix: 198.51.100.0/28
        tenant: shop
        url: http://192.168.1.1:10001/
- apiVersion: purelb.io/v2
  kind: ServiceGroup
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v2","kind":"ServiceGroup","metadata":{"annotations":{},"name":"reserved","namespace":"purelb-system"},"spec":{"netbox":{"tenant":"shop","url":"http://192.168.1.1:10001/"}}}
    creationTimestamp: "2026-12-31T00:49:47Z"
    generation: 1
    name: reserved
    namespace: purelb-system
    resourceVersion: "392"
    uid: 2cee03fb-a38a-43df-aef6-1d296e077457
  spec:
    netbox:
      tenant: shop
      url: http://192.168.1.1:10001/
  status:
    allocatedCount: 1
    allocatedIPv4: 1
    allocatedIPv6: 0
    announce: BySubnet
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:55Z"
      message: 'NetBox has no free address for tenant "shop": add records with that
        tenant and status reserved'
      observedGeneration: 1
      reason: PoolEmpty
      status: "False"
      type: Ready
    ipam: NetBox
    lastGoodSpec:
      netbox:
        tenant: shop
        url: http://192.168.1.1:10001/
- apiVersion: purelb.io/v2
  kind: ServiceGroup
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v2","kind":"ServiceGroup","metadata":{"annotations":{},"name":"routed","namespace":"purelb-system"},"spec":{"enforceNamespaces":false,"namespaces":["default"],"remote":{"v4pools":[{"aggregation":"/25","pool":"203.0.113.10-203.0.113.200","subnet":"203.0.113.0/24"}],"v6pools":[{"aggregation":"/128","pool":"2001:db8:aa::10-2001:db8:aa::ff","subnet":"2001:db8:aa::/64"}]}}}
    creationTimestamp: "2026-12-31T00:49:47Z"
    generation: 2
    name: routed
    namespace: purelb-system
    resourceVersion: "409"
    uid: 034402a4-ee34-40f2-872e-d916d4a2125a
  spec:
    enforceNamespaces: false
    namespaces:
    - default
    remote:
      v4pools:
      - aggregation: /25
        pool: 203.0.113.200-203.0.113.10
        subnet: 203.0.113.0/24
      v6pools:
      - aggregation: /128
        pool: 2001:db8:aa::10-2001:db8:aa::ff
        subnet: 2001:db8:aa::/64
  status:
    addresses:
    - 203.0.113.10-203.0.113.200
    - 2001:db8:aa::10-2001:db8:aa::ff
    allocatedCount: 2
    allocatedIPv4: 1
    allocatedIPv6: 1
    announce: Remote
    availableIPv4: 190
    availableIPv6: 239
    boundNamespaces:
    - default
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:58Z"
      message: 'spec.remote.v4pools[0].pool: "203.0.113.200-203.0.113.10" runs backwards;
        write 203.0.113.10-203.0.113.200. The last good version stays in force'
      observedGeneration: 2
      reason: Invalid
      status: "False"
      type: Ready
    ipam: Cluster
    lastGoodSpec:
      namespaces:
      - default
      remote:
        v4pools:
        - aggregation: /25
          pool: 203.0.113.10-203.0.113.200
          subnet: 203.0.113.0/24
        v6pools:
        - aggregation: /128
          pool: 2001:db8:aa::10-2001:db8:aa::ff
          subnet: 2001:db8:aa::/64
- apiVersion: purelb.io/v2
  kind: LBNodeAgent
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v2","kind":"LBNodeAgent","metadata":{"annotations":{},"name":"default","namespace":"purelb-system"},"spec":{"local":{"addressConfig":{"dummyInterface":{"noPrefixRoute":true,"preferredLifetime":500,"validLifetime":600},"localInterface":{"noPrefixRoute":true,"preferredLifetime":120,"validLifetime":240}},"dummyInterface":"lb-routed","failover":{"probeInterval":"150ms"},"garpConfig":{"count":2,"enabled":true,"initialDelay":"20ms","interval":"700ms"},"localInterface":"^eth[01]$"}}}
    creationTimestamp: "2026-12-31T00:49:47Z"
    generation: 2
    name: default
    namespace: purelb-system
    resourceVersion: "411"
    uid: 6f55e738-1443-4588-bdd1-f905f9d82a24
  spec:
    local:
      addressConfig:
        dummyInterface:
          noPrefixRoute: true
          preferredLifetime: 500
          validLifetime: 600
        localInterface:
          noPrefixRoute: true
          preferredLifetime: 120
          validLifetime: 240
      dummyInterface: lb-routed
      failover:
        probeInterval: 150ms
      garpConfig:
        count: 2
        enabled: true
        initialDelay: 20ms
        interval: 700ms
      localInterface: ^eth[01$
  status:
    activeLeases: 3
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:58Z"
      message: 'spec.local.localInterface: "^eth[01$" is not a valid pattern; write
        "default", or a Go regular expression such as "^eth[0-9]+$". The last good
        version stays in force'
      observedGeneration: 2
      reason: Invalid
      status: "False"
      type: Ready
    - lastTransitionTime: "2026-12-31T00:49:52Z"
      message: No node goes by Leases alone
      observedGeneration: 2
      reason: Probing
      status: "True"
      type: FastFailover
    lastGoodSpec:
      local:
        addressConfig:
          dummyInterface:
            noPrefixRoute: true
            preferredLifetime: 500
            validLifetime: 600
          localInterface:
            noPrefixRoute: true
            preferredLifetime: 120
            validLifetime: 240
        dummyInterface: lb-routed
        failover:
          probeInterval: 150ms
        garpConfig:
          count: 2
          enabled: true
          initialDelay: 20ms
          interval: 700ms
        localInterface: ^eth[01]$
- apiVersion: bgp.purelb.io/v1
  kind: BGPConfiguration
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"bgp.purelb.io/v1","kind":"BGPConfiguration","metadata":{"annotations":{},"name":"default","namespace":"purelb-system"},"spec":{"definedSets":[{"name":"vips","prefixes":[{"ipPrefix":"203.0.113.0/24","maskLengthMax":32,"maskLengthMin":25}],"type":"prefix"},{"list":["192.168.1.0/28"],"name":"routers","type":"neighbor"},{"list":["^64700$"],"name":"upstream","type":"as-path"},{"list":["64700:1"],"name":"tags","type":"community"}],"dynamicNeighbors":[{"peerGroup":"racks","prefix":"192.168.1.32/28"}],"global":{"applyPolicy":{"importPolicy":{"defaultAction":"reject","policies":["learned"]}},"asn":64600,"gracefulRestart":{"enabled":true,"restartTime":45},"nodeStatus":{"heartbeatSeconds":30},"routeSelectionOptions":{"alwaysCompareMed":true},"useMultiplePaths":true},"neighbors":[{"afiSafis":[{"addPaths":{"receive":true,"sendMax":2},"enabled":true,"family":"ipv4-unicast","prefixLimit":{"maxPrefixes":1000,"shutdownThresholdPct":80}},{"enabled":true,"family":"ipv6-unicast"}],"applyPolicy":{"exportPolicy":{"policies":["vips-out"]}},"config":{"authPasswordSecretRef":{"key":"key","name":"md5"},"description":"top of rack","neighborAddress":"192.168.1.1","peerAsn":64700},"nodeSelector":{"matchLabels":{"kubernetes.io/os":"linux"}},"timers":{"config":{"connectRetry":2,"holdTime":30,"keepaliveInterval":7}}}],"netlinkExport":{"dampeningInterval":50,"enabled":true,"routeProtocol":187,"rules":[{"communityList":["64700:1"],"metric":30,"name":"tagged","tableId":100}]},"peerGroups":[{"config":{"peerAsn":64600,"peerGroupName":"racks"}}],"policyDefinitions":[{"name":"learned","statements":[{"actions":{"localPref":200,"routeAction":"accept"},"conditions":{"asPathSet":{"match":"all","name":"upstream"},"communitySet":{"name":"tags"},"neighborSet":{"name":"routers"}},"name":"prefer"}]},{"name":"vips-out","statements":[{"actions":{"asPrepend":{"asn":64600,"repeat":2},"community":{"communities":["64600:10"],"type":"add"},"med":{"type":"mod","value":5},"routeAction":"accept"},"conditions":{"prefixSet":{"name":"vips"}},"name":"tag"}]}]}}
    creationTimestamp: "2026-12-31T00:49:49Z"
    generation: 2
    name: default
    namespace: purelb-system
    resourceVersion: "417"
    uid: 8db4bb99-e44b-434f-9e4a-a22ac1475c1a
  spec:
    definedSets:
    - name: vips
      prefixes:
      - ipPrefix: 203.0.113.0/24
        maskLengthMax: 32
        maskLengthMin: 25
      type: prefix
    - list:
      - 192.168.1.0/28
      name: routers
      type: neighbor
    - list:
      - ^64700$
      name: upstream
      type: as-path
    - list:
      - "64700:1"
      name: tags
      type: community
    dynamicNeighbors:
    - peerGroup: racks
      prefix: 192.168.1.32/28
    global:
      applyPolicy:
        importPolicy:
          defaultAction: reject
          policies:
          - learned
      asn: 64600
      gracefulRestart:
        enabled: true
        restartTime: 45
      nodeStatus:
        heartbeatSeconds: 30
      routeSelectionOptions:
        alwaysCompareMed: true
      useMultiplePaths: true
    neighbors:
    - afiSafis:
      - addPaths:
          receive: true
          sendMax: 2
        enabled: true
        family: ipv4-unicast
        prefixLimit:
          maxPrefixes: 1000
          shutdownThresholdPct: 80
      - enabled: true
        family: ipv6-unicast
      applyPolicy:
        exportPolicy:
          policies:
          - missing
      config:
        authPasswordSecretRef:
          key: key
          name: md5
        description: top of rack
        neighborAddress: 192.168.1.1
        peerAsn: 64700
      nodeSelector:
        matchLabels:
          kubernetes.io/os: linux
      timers:
        config:
          connectRetry: 2
          holdTime: 30
          keepaliveInterval: 7
    netlinkExport:
      dampeningInterval: 50
      enabled: true
      routeProtocol: 187
      rules:
      - communityList:
        - "64700:1"
        metric: 30
        name: tagged
        tableId: 100
    peerGroups:
    - config:
        peerAsn: 64600
        peerGroupName: racks
    policyDefinitions:
    - name: learned
      statements:
      - actions:
          localPref: 200
          routeAction: accept
        conditions:
          asPathSet:
            match: all
            name: upstream
          communitySet:
            name: tags
          neighborSet:
            name: routers
        name: prefer
    - name: vips-out
      statements:
      - actions:
          asPrepend:
            asn: 64600
            repeat: 2
          community:
            communities:
            - "64600:10"
            type: add
          med:
            type: mod
            value: 5
          routeAction: accept
        conditions:
          prefixSet:
            name: vips
        name: tag
  status:
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:59Z"
      message: 'spec.neighbors[0].applyPolicy.exportPolicy.policies[0]: there is no
        policy "missing"; add it to spec.policyDefinitions, or correct the name. The
        last good version stays in force'
      observedGeneration: 2
      reason: ConfigurationInvalid
      status: "False"
      type: Ready
    - lastTransitionTime: "2026-12-31T00:49:53Z"
      message: Every field has its effect
      observedGeneration: 2
      reason: AllFieldsHonoured
      status: "True"
      type: Supported
    - lastTransitionTime: "2026-12-31T00:49:53Z"
      message: Every node with a peer has a router ID
      observedGeneration: 2
      reason: Resolved
      status: "True"
      type: RouterIDResolved
    establishedNeighbors: 2
    lastGoodSpec:
      definedSets:
      - name: vips
        prefixes:
        - ipPrefix: 203.0.113.0/24
          maskLengthMax: 32
          maskLengthMin: 25
        type: prefix
      - list:
        - 192.168.1.0/28
        name: routers
        type: neighbor
      - list:
        - ^64700$
        name: upstream
        type: as-path
      - list:
        - "64700:1"
        name: tags
        type: community
      dynamicNeighbors:
      - peerGroup: racks
        prefix: 192.168.1.32/28
      global:
        applyPolicy:
          importPolicy:
            defaultAction: reject
            policies:
            - learned
        asn: 64600
        gracefulRestart:
          enabled: true
          restartTime: 45
        nodeStatus:
          heartbeatSeconds: 30
        routeSelectionOptions:
          alwaysCompareMed: true
        useMultiplePaths: true
      neighbors:
      - afiSafis:
        - addPaths:
            receive: true
            sendMax: 2
          enabled: true
          family: ipv4-unicast
          prefixLimit:
            maxPrefixes: 1000
            shutdownThresholdPct: 80
        - enabled: true
          family: ipv6-unicast
        applyPolicy:
          exportPolicy:
            policies:
            - vips-out
        config:
          authPasswordSecretRef:
            key: key
            name: md5
          description: top of rack
          neighborAddress: 192.168.1.1
          peerAsn: 64700
        nodeSelector:
          matchLabels:
            kubernetes.io/os: linux
        timers:
          config:
            connectRetry: 2
            holdTime: 30
            keepaliveInterval: 7
      netlinkExport:
        dampeningInterval: 50
        enabled: true
        routeProtocol: 187
        rules:
        - communityList:
          - "64700:1"
          metric: 30
          name: tagged
          tableId: 100
      peerGroups:
      - config:
          peerAsn: 64600
          peerGroupName: racks
      policyDefinitions:
      - name: learned
        statements:
        - actions:
            localPref: 200
            routeAction: accept
          conditions:
            asPathSet:
              match: all
              name: upstream
            communitySet:
              name: tags
            neighborSet:
              name: routers
          name: prefer
      - name: vips-out
        statements:
        - actions:
            asPrepend:
              asn: 64600
              repeat: 2
            community:
              communities:
              - "64600:10"
              type: add
            med:
              type: mod
              value: 5
            routeAction: accept
          conditions:
            prefixSet:
              name: vips
          name: tag
    lastReconcileTime: "2026-12-31T00:49:59Z"
    message: 'spec.neighbors[0].applyPolicy.exportPolicy.policies[0]: there is no
      policy "missing"; add it to spec.policyDefinitions, or correct the name. The
      last good version stays in force'
    neighborCount: 6
    observedGeneration: 2
    routerIDResolutionTime: "2026-12-31T00:49:53Z"
    routerIDSource: node-ipv4
- apiVersion: bgp.purelb.io/v1
  kind: BGPNodeStatus
  metadata:
    creationTimestamp: "2026-12-31T00:49:51Z"
    generation: 1
    name: node-a
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: node-a
      uid: e4dd828f-9879-477f-aeb8-bcf65d16cfcd
    resourceVersion: "396"
    uid: fdf01b8c-1c27-4699-a4ad-34705e0843ed
  spec: {}
  status:
    asn: 64600
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:51Z"
      message: 'peer 192.168.1.60: the peer is unreachable: it is down, or an external
        peer more than one hop away without multihop'
      reason: Degraded
      status: "False"
      type: Ready
    - lastTransitionTime: "2026-12-31T00:49:51Z"
      message: listening on port 179
      reason: Listening
      status: "True"
      type: Listening
    - lastTransitionTime: "2026-12-31T00:49:51Z"
      message: ""
      reason: Applied
      status: "True"
      type: Configured
    healthy: false
    heartbeatSeconds: 30
    lastUpdated: "2026-12-31T00:49:56Z"
    neighborCount: 2
    neighbors:
    - address: 192.168.1.1
      description: top of rack
      localASN: 64600
      peerASN: 64700
      prefixesReceived: 1
      prefixesSent: 4
      selector: kubernetes.io/os=linux
      sessionUpSince: "2026-12-31T00:49:52Z"
      state: Established
    - address: 192.168.1.60
      description: BGPPeer metallb-system/core
      lastError: 'the peer is unreachable: it is down, or an external peer more than
        one hop away without multihop'
      localASN: 64600
      peerASN: 64600
      prefixesReceived: 0
      prefixesSent: 0
      state: Active
    netlinkExport:
      enabled: true
      exportedRoutes:
      - installed: true
        metric: 30
        prefix: 10.9.0.0/16
        table: "100"
      protocol: 187
      rules:
      - metric: 30
        name: tagged
        tableID: 100
      totalExported: 1
    netlinkImport:
      enabled: true
      importedAddresses:
      - address: 192.0.2.10/32
        inRIB: true
        interface: lb-routed
      - address: 192.168.1.240/32
        inRIB: true
        interface: lb-routed
      - address: 198.51.100.1/32
        inRIB: true
        interface: lb-routed
      - address: 203.0.113.10/25
        inRIB: true
        interface: lb-routed
      - address: 2001:db8:aa::10/128
        inRIB: true
        interface: lb-routed
      interfaces:
      - exists: true
        name: lb-routed
        operState: up
      totalImported: 5
    nodeName: node-a
    rib:
      localRouteCount: 5
      localRoutes:
      - advertisedTo:
        - 192.168.1.1
        nextHop: 0.0.0.0
        prefix: 192.0.2.10/32
      - communities:
        - "64600:1:2"
        - "64600:24"
        nextHop: 0.0.0.0
        prefix: 192.168.1.240/32
      - advertisedTo:
        - 192.168.1.1
        nextHop: 0.0.0.0
        prefix: 198.51.100.1/32
      - advertisedTo:
        - 192.168.1.1
        nextHop: 0.0.0.0
        prefix: 203.0.113.0/25
      - advertisedTo:
        - 192.168.1.1
        nextHop: '::'
        prefix: 2001:db8:aa::10/128
      receivedRouteCount: 1
      receivedRoutes:
      - communities:
        - "64700:1"
        fromPeer: 192.168.1.1
        nextHop: 192.168.1.1
        prefix: 10.9.0.0/16
    routerID: 192.168.1.11
    routerIDSource: node-ipv4
- apiVersion: bgp.purelb.io/v1
  kind: BGPNodeStatus
  metadata:
    creationTimestamp: "2026-12-31T00:49:52Z"
    generation: 1
    name: node-b
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: node-b
      uid: 238584e0-9c43-4ee7-9ae4-6cad68e2f101
    resourceVersion: "403"
    uid: bbbcb7f4-031d-42a9-82c3-168e5fc9ca8c
  spec: {}
  status:
    asn: 64600
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:52Z"
      message: 'peer 192.168.1.60: the peer is unreachable: it is down, or an external
        peer more than one hop away without multihop'
      reason: Degraded
      status: "False"
      type: Ready
    - lastTransitionTime: "2026-12-31T00:49:52Z"
      message: listening on port 179
      reason: Listening
      status: "True"
      type: Listening
    - lastTransitionTime: "2026-12-31T00:49:52Z"
      message: ""
      reason: Applied
      status: "True"
      type: Configured
    healthy: false
    heartbeatSeconds: 30
    lastUpdated: "2026-12-31T00:49:57Z"
    neighborCount: 2
    neighbors:
    - address: 192.168.1.1
      description: top of rack
      localASN: 64600
      peerASN: 64700
      prefixesReceived: 1
      prefixesSent: 4
      selector: kubernetes.io/os=linux
      sessionUpSince: "2026-12-31T00:49:52Z"
      state: Established
    - address: 192.168.1.60
      description: BGPPeer metallb-system/core
      lastError: 'the peer is unreachable: it is down, or an external peer more than
        one hop away without multihop'
      localASN: 64600
      peerASN: 64600
      prefixesReceived: 0
      prefixesSent: 0
      state: Active
    netlinkExport:
      enabled: true
      exportedRoutes:
      - installed: true
        metric: 30
        prefix: 10.9.0.0/16
        table: "100"
      protocol: 187
      rules:
      - metric: 30
        name: tagged
        tableID: 100
      totalExported: 1
    netlinkImport:
      enabled: true
      importedAddresses:
      - address: 192.0.2.10/32
        inRIB: true
        interface: lb-routed
      - address: 192.168.1.240/32
        inRIB: true
        interface: lb-routed
      - address: 198.51.100.1/32
        inRIB: true
        interface: lb-routed
      - address: 203.0.113.10/25
        inRIB: true
        interface: lb-routed
      - address: 2001:db8:aa::10/128
        inRIB: true
        interface: lb-routed
      interfaces:
      - exists: true
        name: lb-routed
        operState: up
      totalImported: 5
    nodeName: node-b
    rib:
      localRouteCount: 5
      localRoutes:
      - advertisedTo:
        - 192.168.1.1
        nextHop: 0.0.0.0
        prefix: 192.0.2.10/32
      - communities:
        - "64600:1:2"
        - "64600:24"
        nextHop: 0.0.0.0
        prefix: 192.168.1.240/32
      - advertisedTo:
        - 192.168.1.1
        nextHop: 0.0.0.0
        prefix: 198.51.100.1/32
      - advertisedTo:
        - 192.168.1.1
        nextHop: 0.0.0.0
        prefix: 203.0.113.0/25
      - advertisedTo:
        - 192.168.1.1
        nextHop: '::'
        prefix: 2001:db8:aa::10/128
      receivedRouteCount: 1
      receivedRoutes:
      - communities:
        - "64700:1"
        fromPeer: 192.168.1.1
        nextHop: 192.168.1.1
        prefix: 10.9.0.0/16
    routerID: 192.168.1.12
    routerIDSource: node-ipv4
- apiVersion: bgp.purelb.io/v1
  kind: BGPNodeStatus
  metadata:
    creationTimestamp: "2026-12-31T00:49:51Z"
    generation: 1
    name: node-c
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: node-c
      uid: 16a9e9fc-b9ff-4432-a4ea-5416cae8a929
    resourceVersion: "402"
    uid: 18c01ac0-e951-4c81-8166-c7f9c71655f4
  spec: {}
  status:
    asn: 64600
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:51Z"
      message: 'peer 192.168.1.60: the peer is unreachable: it is down, or an external
        peer more than one hop away without multihop'
      reason: Degraded
      status: "False"
      type: Ready
    - lastTransitionTime: "2026-12-31T00:49:51Z"
      message: listening on port 179
      reason: Listening
      status: "True"
      type: Listening
    - lastTransitionTime: "2026-12-31T00:49:51Z"
      message: ""
      reason: Applied
      status: "True"
      type: Configured
    healthy: false
    heartbeatSeconds: 30
    lastUpdated: "2026-12-31T00:49:56Z"
    neighborCount: 2
    neighbors:
    - address: 192.168.1.1
      description: top of rack
      localASN: 64600
      peerASN: 64700
      prefixesReceived: 1
      prefixesSent: 0
      selector: kubernetes.io/os=linux
      sessionUpSince: "2026-12-31T00:49:51Z"
      state: Established
    - address: 192.168.1.60
      description: BGPPeer metallb-system/core
      lastError: 'the peer is unreachable: it is down, or an external peer more than
        one hop away without multihop'
      localASN: 64600
      peerASN: 64600
      prefixesReceived: 0
      prefixesSent: 0
      state: Active
    netlinkExport:
      enabled: true
      exportedRoutes:
      - installed: true
        metric: 30
        prefix: 10.9.0.0/16
        table: "100"
      protocol: 187
      rules:
      - metric: 30
        name: tagged
        tableID: 100
      totalExported: 1
    netlinkImport:
      enabled: true
      totalImported: 0
    nodeName: node-c
    rib:
      localRouteCount: 0
      receivedRouteCount: 1
      receivedRoutes:
      - communities:
        - "64700:1"
        fromPeer: 192.168.1.1
        nextHop: 192.168.1.1
        prefix: 10.9.0.0/16
    routerID: 192.168.1.13
    routerIDSource: node-ipv4
- apiVersion: metallb.io/v1beta1
  kind: IPAddressPool
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"metallb.io/v1beta1","kind":"IPAddressPool","metadata":{"annotations":{},"name":"both","namespace":"metallb-system"},"spec":{"addresses":["192.168.1.240/30"],"autoAssign":false}}
      purelb.io/last-good-spec: '{"addresses":["192.168.1.240/30"],"autoAssign":false,"avoidBuggyIPs":false}'
    creationTimestamp: "2026-12-31T00:49:49Z"
    generation: 2
    name: both
    namespace: metallb-system
    resourceVersion: "419"
    uid: 495018c9-cf34-4091-b58a-4fade9134dc3
  spec:
    addresses:
    - 192.168.1.243-192.168.1.240
    autoAssign: false
    avoidBuggyIPs: false
  status:
    assignedIPv4: 1
    assignedIPv6: 0
    availableIPv4: 3
    availableIPv6: 0
    conditions:
    - lastTransitionTime: "2026-12-31T00:49:59Z"
      message: 'spec.addresses[0]: "192.168.1.243-192.168.1.240" runs backwards; write
        192.168.1.240-192.168.1.243. The last good version stays in force'
      observedGeneration: 2
      reason: Invalid
      status: "False"
      type: Ready
- apiVersion: metallb.io/v1beta1
  kind: L2Advertisement
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"metallb.io/v1beta1","kind":"L2Advertisement","metadata":{"annotations":{},"name":"both","namespace":"metallb-system"},"spec":{"ipAddressPools":["both"]}}
    creationTimestamp: "2026-12-31T00:49:49Z"
    generation: 1
    name: both
    namespace: metallb-system
    resourceVersion: "267"
    uid: da26e77b-7c75-4e70-96c8-5204594b9a1f
  spec:
    ipAddressPools:
    - both
- apiVersion: metallb.io/v1beta2
  kind: BGPPeer
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"metallb.io/v1beta2","kind":"BGPPeer","metadata":{"annotations":{},"name":"core","namespace":"metallb-system"},"spec":{"myASN":64600,"peerASN":64600,"peerAddress":"192.168.1.60","peerPort":1179}}
    creationTimestamp: "2026-12-31T00:49:49Z"
    generation: 1
    name: core
    namespace: metallb-system
    resourceVersion: "268"
    uid: ef721119-0d04-40ca-bf80-68cbdce9486f
  spec:
    myASN: 64600
    peerASN: 64600
    peerAddress: 192.168.1.60
    peerPort: 1179
- apiVersion: metallb.io/v1beta1
  kind: BGPAdvertisement
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"metallb.io/v1beta1","kind":"BGPAdvertisement","metadata":{"annotations":{},"name":"both","namespace":"metallb-system"},"spec":{"communities":["64600:24","large:64600:1:2"],"ipAddressPools":["both"],"localPref":250,"peers":["core"]}}
    creationTimestamp: "2026-12-31T00:49:50Z"
    generation: 1
    name: both
    namespace: metallb-system
    resourceVersion: "269"
    uid: a4c9198c-431b-404b-93b7-c2455244132c
  spec:
    communities:
    - "64600:24"
    - large:64600:1:2
    ipAddressPools:
    - both
    localPref: 250
    peers:
    - core
kind: List
metadata:
  resourceVersion: ""
