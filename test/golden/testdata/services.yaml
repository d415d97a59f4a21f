apiVersion: v1
items:
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/addresses: 192.168.1.150
      purelb.io/allocated-by: PureLB
      purelb.io/allocated-from: default
      purelb.io/allocation: '{"v":1,"addresses":["192.168.1.150"],"request":"192.168.1.150"}'
      purelb.io/allow-shared-ip: pair
      purelb.io/announcing-IPv4: node-b,eth0,192.168.1.150
      purelb.io/pool-type: local
      purelb.io/service-group: default
      purelb.io/skip-ipv6-dad: "true"
    creationTimestamp: "2026-12-31T00:49:52Z"
    name: asked
    namespace: default
    resourceVersion: "400"
    uid: db18ba55-5f73-4bbc-bb2f-fe5d201204a9
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.32.29
    clusterIPs:
    - 10.96.32.29
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 28667
      port: 80
      protocol: TCP
      targetPort: 8080
    - name: echo
      nodePort: 22116
      port: 7
      protocol: TCP
      targetPort: 8007
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 192.168.1.150
        ipMode: VIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/allocated-by: PureLB
      purelb.io/allocated-from: default
      purelb.io/allocation: '{"v":1,"addresses":["192.168.1.129"],"request":"pool=default"}'
      purelb.io/allow-local: "true"
      purelb.io/announcing-IPv4: node-a,eth0,192.168.1.129
      purelb.io/pool-type: local
      purelb.io/service-group: default
      purelb.io/skip-ipv6-dad: "true"
    creationTimestamp: "2026-12-31T00:49:52Z"
    name: local
    namespace: default
    resourceVersion: "312"
    uid: 29cf1a00-fbcb-48f9-ba08-94f197be0678
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.62.151
    clusterIPs:
    - 10.96.62.151
    externalTrafficPolicy: Local
    healthCheckNodePort: 21484
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 26199
      port: 80
      protocol: TCP
      targetPort: 8080
    - name: echo
      nodePort: 25892
      port: 7
      protocol: TCP
      targetPort: 8007
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 192.168.1.129
        ipMode: VIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      metallb.io/address-pool: both
      metallb.io/ip-allocated-from-pool: both
      purelb.io/allocated-by: PureLB
      purelb.io/allocated-from: both
      purelb.io/allocation: '{"v":1,"addresses":["192.168.1.240"],"request":"pool=both"}'
      purelb.io/announcing-IPv4: node-a,eth0,192.168.1.240
      purelb.io/pool-type: local
    creationTimestamp: "2026-12-31T00:49:53Z"
    name: metallb
    namespace: default
    resourceVersion: "374"
    uid: 84fd242c-c311-46ca-8ff8-0260e431af42
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.73.225
    clusterIPs:
    - 10.96.73.225
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 32447
      port: 80
      protocol: TCP
      targetPort: 8080
    - name: echo
      nodePort: 27829
      port: 7
      protocol: TCP
      targetPort: 8007
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 192.168.1.240
        ipMode: VIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/allocated-by: PureLB
      purelb.io/allocated-from: prefix
      purelb.io/allocation: '{"v":1,"addresses":["198.51.100.1"],"request":"pool=prefix","netbox":{"198.51.100.1/28":6}}'
      purelb.io/pool-type: remote
      purelb.io/service-group: prefix
    creationTimestamp: "2026-12-31T00:49:53Z"
    finalizers:
    - purelb.io/netbox
    name: netbox-created
    namespace: default
    resourceVersion: "358"
    uid: 185c4659-d88e-4461-a6f9-f1708ee7f3b6
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.74.206
    clusterIPs:
    - 10.96.74.206
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 20656
      port: 80
      protocol: TCP
      targetPort: 8080
    - name: echo
      nodePort: 24575
      port: 7
      protocol: TCP
      targetPort: 8007
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 198.51.100.1
        ipMode: VIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/allocated-by: PureLB
      purelb.io/allocated-from: reserved
      purelb.io/allocation: '{"v":1,"addresses":["192.0.2.10"],"request":"pool=reserved","netbox":{"192.0.2.10/24":2}}'
      purelb.io/pool-type: remote
      purelb.io/service-group: reserved
    creationTimestamp: "2026-12-31T00:49:53Z"
    finalizers:
    - purelb.io/netbox
    name: netbox-reserved
    namespace: default
    resourceVersion: "347"
    uid: e79e453c-8396-4f98-8d9a-d8123db0689e
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.109.4
    clusterIPs:
    - 10.96.109.4
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 22143
      port: 80
      protocol: TCP
      targetPort: 8080
    - name: echo
      nodePort: 20198
      port: 7
      protocol: TCP
      targetPort: 8007
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 192.0.2.10
        ipMode: VIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/allocated-by: PureLB
      purelb.io/allocated-from: routed
      purelb.io/allocation: '{"v":1,"addresses":["203.0.113.10","2001:db8:aa::10"],"request":"pool=routed","routes":["203.0.113.10/25"]}'
      purelb.io/pool-type: remote
      purelb.io/service-group: routed
    creationTimestamp: "2026-12-31T00:49:52Z"
    name: routed
    namespace: default
    resourceVersion: "331"
    uid: b5278e38-59d0-400a-ab4e-4382e6bfb4e3
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.55.198
    clusterIPs:
    - 10.96.55.198
    - fd00:96::9a29
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    - IPv6
    ipFamilyPolicy: RequireDualStack
    ports:
    - name: http
      nodePort: 24008
      port: 80
      protocol: TCP
      targetPort: 8080
    - name: echo
      nodePort: 24816
      port: 7
      protocol: TCP
      targetPort: 8007
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 203.0.113.10
        ipMode: VIP
      - ip: 2001:db8:aa::10
        ipMode: VIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/allocated-by: PureLB
      purelb.io/allocated-from: default
      purelb.io/allocation: '{"v":1,"addresses":["192.168.1.128","2001:db8:1::1:0"],"request":"pool=default"}'
      purelb.io/announcing-IPv4: node-b,eth0,192.168.1.128
      purelb.io/announcing-IPv6: node-a,eth0,2001:db8:1::1:0
      purelb.io/pool-type: local
      purelb.io/service-group: default
      purelb.io/skip-ipv6-dad: "true"
    creationTimestamp: "2026-12-31T00:49:50Z"
    name: web
    namespace: default
    resourceVersion: "292"
    uid: 28c974ae-e1e1-43ba-be3e-076c3aadfa0e
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.153.49
    clusterIPs:
    - 10.96.153.49
    - fd00:96::e:9f5c
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    - IPv6
    ipFamilyPolicy: RequireDualStack
    ports:
    - name: http
      nodePort: 22745
      port: 80
      protocol: TCP
      targetPort: 8080
    - name: echo
      nodePort: 26154
      port: 7
      protocol: TCP
      targetPort: 8007
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 192.168.1.128
        ipMode: VIP
      - ip: 2001:db8:1::1:0
        ipMode: VIP
kind: List
metadata:
  resourceVersion: ""
