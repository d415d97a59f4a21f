apiVersion: v1
items:
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    annotations:
      purelb.io/process: '{"version":1,"release":"devel","options":{"namespace":"purelb-system","serveClassless":true,"metallb":{"watch":true,"namespace":"metallb-system"}}}'
    creationTimestamp: "2026-12-31T00:49:50Z"
    name: purelb-controller
    namespace: purelb-system
    resourceVersion: "423"
    uid: abd43107-9989-403e-9529-e9176f34d5e7
  spec:
    acquireTime: "2026-12-31T00:49:50.718507Z"
    holderIdentity: node-b_FLEUNMY7
    leaseDurationSeconds: 10
    renewTime: "2026-12-31T00:50:05.856627Z"
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    annotations:
      purelb.io/instance: LY5BQOURYIQS3MDQNMLAFGMSMQ
      purelb.io/process: '{"version":1,"release":"devel","options":{"namespace":"purelb-system","serveClassless":true,"metallb":{"watch":true,"namespace":"metallb-system"}}}'
      purelb.io/subnets: 192.168.1.0/24,192.168.2.0/24,2001:db8:1::/64,2001:db8:2::/64
      purelb.io/wire: '{"version":1,"instance":"LY5BQOURYIQS3MDQNMLAFGMSMQ","subnets":[{"subnet":"192.168.1.0/24","address":"192.168.1.11","mac":"02:00:00:00:00:0b","link":"eth0","mode":"Wire"},{"subnet":"2001:db8:1::/64","address":"2001:db8:1::11","mac":"02:00:00:00:00:0b","link":"eth0","mode":"Wire"},{"subnet":"192.168.2.0/24","address":"192.168.2.11","mac":"02:00:00:01:01:0b","link":"eth1","mode":"Wire"},{"subnet":"2001:db8:2::/64","address":"2001:db8:2::11","mac":"02:00:00:01:01:0b","link":"eth1","mode":"Wire"}]}'
    creationTimestamp: "2026-12-31T00:49:51Z"
    labels:
      app.kubernetes.io/component: lbnodeagent
      app.kubernetes.io/name: purelb
    name: purelb-node-node-a
    namespace: purelb-system
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: node-a
      uid: e4dd828f-9879-477f-aeb8-bcf65d16cfcd
    resourceVersion: "424"
    uid: 5c0a930d-ef92-482b-a3aa-f123cbcd7788
  spec:
    holderIdentity: node-a
    leaseDurationSeconds: 30
    renewTime: "2026-12-31T00:50:06.025405Z"
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    annotations:
      purelb.io/instance: DXT3ASOKKDWVGRLF4JMEVAIXMZ
      purelb.io/process: '{"version":1,"release":"devel","options":{"namespace":"purelb-system","serveClassless":true,"metallb":{"watch":true,"namespace":"metallb-system"}}}'
      purelb.io/subnets: 192.168.1.0/24,2001:db8:1::/64
      purelb.io/wire: '{"version":1,"instance":"DXT3ASOKKDWVGRLF4JMEVAIXMZ","subnets":[{"subnet":"192.168.1.0/24","address":"192.168.1.12","mac":"02:00:00:00:00:0c","link":"eth0","mode":"Wire"},{"subnet":"2001:db8:1::/64","address":"2001:db8:1::12","mac":"02:00:00:00:00:0c","link":"eth0","mode":"Wire"}],"unplugged":[{"subnet":"192.168.2.0/24","address":"192.168.2.12","mac":"02:00:00:01:01:0c","link":"eth1"},{"subnet":"2001:db8:2::/64","address":"2001:db8:2::12","mac":"02:00:00:01:01:0c","link":"eth1"}],"otherMACs":["02:00:00:01:01:0c"]}'
    creationTimestamp: "2026-12-31T00:49:51Z"
    labels:
      app.kubernetes.io/component: lbnodeagent
      app.kubernetes.io/name: purelb
    name: purelb-node-node-b
    namespace: purelb-system
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: node-b
      uid: 238584e0-9c43-4ee7-9ae4-6cad68e2f101
    resourceVersion: "401"
    uid: 765cc8ba-e647-45f0-9eef-328495f3e98d
  spec:
    holderIdentity: node-b
    leaseDurationSeconds: 30
    renewTime: "2026-12-31T00:49:56.931608Z"
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    annotations:
      purelb.io/instance: KTPQ2WFBAJACWIDSYYXW33OSUI
      purelb.io/process: '{"version":1,"release":"devel","options":{"namespace":"purelb-system","serveClassless":true,"metallb":{"watch":true,"namespace":"metallb-system"}}}'
      purelb.io/subnets: 192.168.1.0/24,192.168.2.0/24,2001:db8:1::/64,2001:db8:2::/64
      purelb.io/wire: '{"version":1,"instance":"KTPQ2WFBAJACWIDSYYXW33OSUI","drained":true,"subnets":[{"subnet":"192.168.1.0/24","address":"192.168.1.13","mac":"02:00:00:00:00:0d","link":"eth0","mode":"Wire"},{"subnet":"2001:db8:1::/64","address":"2001:db8:1::13","mac":"02:00:00:00:00:0d","link":"eth0","mode":"Wire"},{"subnet":"192.168.2.0/24","address":"192.168.2.13","mac":"02:00:00:01:01:0d","link":"eth1","mode":"Wire"},{"subnet":"2001:db8:2::/64","address":"2001:db8:2::13","mac":"02:00:00:01:01:0d","link":"eth1","mode":"Wire"}]}'
    creationTimestamp: "2026-12-31T00:49:51Z"
    labels:
      app.kubernetes.io/component: lbnodeagent
      app.kubernetes.io/name: purelb
    name: purelb-node-node-c
    namespace: purelb-system
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: node-c
      uid: 16a9e9fc-b9ff-4432-a4ea-5416cae8a929
    resourceVersion: "398"
    uid: b935e6fb-d290-4c58-aa5e-cf20985a34ea
  spec:
    holderIdentity: node-c
    leaseDurationSeconds: 30
    renewTime: "2026-12-31T00:49:56.840531Z"
kind: List
metadata:
  resourceVersion: ""
