apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-31T00:49:45Z"
    labels:
      kubernetes.io/hostname: node-a
      kubernetes.io/os: linux
    name: node-a
    resourceVersion: "201"
    uid: e4dd828f-9879-477f-aeb8-bcf65d16cfcd
  spec:
    podCIDR: 10.244.1.0/24
    podCIDRs:
    - 10.244.1.0/24
    - fd00:244:0:1::/64
  status:
    addresses:
    - address: 192.168.1.11
      type: InternalIP
    - address: 2001:db8:1::11
      type: InternalIP
    - address: node-a
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-31T00:49:45Z"
      lastTransitionTime: "2026-12-31T00:49:45Z"
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-31T00:49:45Z"
    labels:
      kubernetes.io/hostname: node-b
      kubernetes.io/os: linux
    name: node-b
    resourceVersion: "202"
    uid: 238584e0-9c43-4ee7-9ae4-6cad68e2f101
  spec:
    podCIDR: 10.244.2.0/24
    podCIDRs:
    - 10.244.2.0/24
    - fd00:244:0:2::/64
  status:
    addresses:
    - address: 192.168.1.12
      type: InternalIP
    - address: 2001:db8:1::12
      type: InternalIP
    - address: node-b
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-31T00:49:45Z"
      lastTransitionTime: "2026-12-31T00:49:45Z"
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      purelb.io/drained: "true"
    creationTimestamp: "2026-12-31T00:49:45Z"
    labels:
      kubernetes.io/hostname: node-c
      kubernetes.io/os: linux
      node.kubernetes.io/exclude-from-external-load-balancers: ""
    name: node-c
    resourceVersion: "405"
    uid: 16a9e9fc-b9ff-4432-a4ea-5416cae8a929
  spec:
    podCIDR: 10.244.3.0/24
    podCIDRs:
    - 10.244.3.0/24
    - fd00:244:0:3::/64
  status:
    addresses:
    - address: 192.168.1.13
      type: InternalIP
    - address: 2001:db8:1::13
      type: InternalIP
    - address: node-c
      type: Hostname
    conditions:
    - lastHeartbeatTime: "2026-12-31T00:49:57Z"
      lastTransitionTime: "2026-12-31T00:49:57Z"
      status: "False"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
kind: List
metadata:
  resourceVersion: ""
