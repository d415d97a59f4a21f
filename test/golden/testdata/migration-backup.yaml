cluster: ef33d522-e9ec-4bf3-9813-d5afa2880ba7
crds:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"annotations":{},"labels":{"app":"purelb"},"name":"lbnodeagents.purelb.io"},"spec":{"group":"purelb.io","names":{"kind":"LBNodeAgent","plural":"lbnodeagents","shortNames":["lbna","lbnas"]},"scope":"Namespaced","versions":[{"name":"v1","schema":{"openAPIV3Schema":{"properties":{"spec":{"properties":{"local":{"properties":{"extlbint":{"default":"kube-lb0","type":"string"},"localint":{"default":"default","type":"string"},"sendgarp":{"default":false,"type":"boolean"}},"type":"object"}},"required":["local"],"type":"object"},"status":{"type":"object"}},"required":["spec"],"type":"object"}},"served":true,"storage":true}]}}
    creationTimestamp: "2026-12-31T00:50:59Z"
    generation: 1
    labels:
      app: purelb
    name: lbnodeagents.purelb.io
    resourceVersion: "210"
    uid: bb016926-257b-4e06-ba29-6c65f498aa06
  spec:
    conversion:
      strategy: None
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
    - name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                local:
                  properties:
                    extlbint:
                      default: kube-lb0
                      type: string
                    localint:
                      default: default
                      type: string
                    sendgarp:
                      default: false
                      type: boolean
                  type: object
              required:
              - local
              type: object
            status:
              type: object
          required:
          - spec
          type: object
      served: true
      storage: true
  status:
    acceptedNames:
      kind: LBNodeAgent
      listKind: LBNodeAgentList
      plural: lbnodeagents
      shortNames:
      - lbna
      - lbnas
      singular: lbnodeagent
    conditions:
    - lastTransitionTime: "2026-12-31T00:50:59Z"
      message: no conflicts found
      reason: NoConflicts
      status: "True"
      type: NamesAccepted
    - lastTransitionTime: "2026-12-31T00:50:59Z"
      message: the initial names have been accepted
      reason: InitialNamesAccepted
      status: "True"
      type: Established
    storedVersions:
    - v1
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"annotations":{},"labels":{"app":"purelb"},"name":"servicegroups.purelb.io"},"spec":{"group":"purelb.io","names":{"kind":"ServiceGroup","plural":"servicegroups","shortNames":["sg","sgs"]},"scope":"Namespaced","versions":[{"name":"v1","schema":{"openAPIV3Schema":{"properties":{"spec":{"properties":{"local":{"properties":{"aggregation":{"type":"string"},"pool":{"type":"string"},"subnet":{"type":"string"},"v4pool":{"properties":{"aggregation":{"type":"string"},"pool":{"type":"string"},"subnet":{"type":"string"}},"required":["pool","subnet","aggregation"],"type":"object"},"v4pools":{"items":{"properties":{"aggregation":{"type":"string"},"pool":{"type":"string"},"subnet":{"type":"string"}},"required":["pool","subnet","aggregation"],"type":"object"},"type":"array"},"v6pool":{"properties":{"aggregation":{"type":"string"},"pool":{"type":"string"},"subnet":{"type":"string"}},"required":["pool","subnet","aggregation"],"type":"object"},"v6pools":{"items":{"properties":{"aggregation":{"type":"string"},"pool":{"type":"string"},"subnet":{"type":"string"}},"required":["pool","subnet","aggregation"],"type":"object"},"type":"array"}},"type":"object"},"netbox":{"properties":{"aggregation":{"type":"string"},"tenant":{"type":"string"},"url":{"type":"string"}},"required":["url","tenant","aggregation"],"type":"object"}},"type":"object"},"status":{"type":"object"}},"required":["spec"],"type":"object"}},"served":true,"storage":true}]}}
    creationTimestamp: "2026-12-31T00:50:59Z"
    generation: 1
    labels:
      app: purelb
    name: servicegroups.purelb.io
    resourceVersion: "207"
    uid: 3c8f1364-8cc4-4662-8f8c-6b5c3a525ac6
  spec:
    conversion:
      strategy: None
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
    - name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                local:
                  properties:
                    aggregation:
                      type: string
                    pool:
                      type: string
                    subnet:
                      type: string
                    v4pool:
                      properties:
                        aggregation:
                          type: string
                        pool:
                          type: string
                        subnet:
                          type: string
                      required:
                      - pool
                      - subnet
                      - aggregation
                      type: object
                    v4pools:
                      items:
                        properties:
                          aggregation:
                            type: string
                          pool:
                            type: string
                          subnet:
                            type: string
                        required:
                        - pool
                        - subnet
                        - aggregation
                        type: object
                      type: array
                    v6pool:
                      properties:
                        aggregation:
                          type: string
                        pool:
                          type: string
                        subnet:
                          type: string
                      required:
                      - pool
                      - subnet
                      - aggregation
                      type: object
                    v6pools:
                      items:
                        properties:
                          aggregation:
                            type: string
                          pool:
                            type: string
                          subnet:
                            type: string
                        required:
                        - pool
                        - subnet
                        - aggregation
                        type: object
                      type: array
                  type: object
                netbox:
                  properties:
                    aggregation:
                      type: string
                    tenant:
                      type: string
                    url:
                      type: string
                  required:
                  - url
                  - tenant
                  - aggregation
                  type: object
              type: object
            status:
              type: object
          required:
          - spec
          type: object
      served: true
      storage: true
  status:
    acceptedNames:
      kind: ServiceGroup
      listKind: ServiceGroupList
      plural: servicegroups
      shortNames:
      - sg
      - sgs
      singular: servicegroup
    conditions:
    - lastTransitionTime: "2026-12-31T00:50:59Z"
      message: no conflicts found
      reason: NoConflicts
      status: "True"
      type: NamesAccepted
    - lastTransitionTime: "2026-12-31T00:50:59Z"
      message: the initial names have been accepted
      reason: InitialNamesAccepted
      status: "True"
      type: Established
    storedVersions:
    - v1
created: "2026-12-31T00:51:01Z"
installed:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"apps/v1","kind":"Deployment","metadata":{"annotations":{},"labels":{"app":"purelb"},"name":"allocator","namespace":"purelb"},"spec":{"selector":{"matchLabels":{"app":"purelb","component":"allocator"}},"template":{"metadata":{"labels":{"app":"purelb","component":"allocator"}},"spec":{"containers":[{"env":[{"name":"DEFAULT_ANNOUNCER","value":"PureLB"}],"image":"localhost/old:1","name":"allocator"}]}}}}
    creationTimestamp: "2026-12-31T00:50:59Z"
    generation: 1
    labels:
      app: purelb
    name: allocator
    namespace: purelb
    resourceVersion: "214"
    uid: 2966bbdf-13d6-4361-816a-c87651897adc
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: purelb
        component: allocator
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: purelb
          component: allocator
      spec:
        containers:
        - env:
          - name: DEFAULT_ANNOUNCER
            value: PureLB
          image: localhost/old:1
          imagePullPolicy: IfNotPresent
          name: allocator
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status: {}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    annotations:
      deprecated.daemonset.template.generation: "1"
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"apps/v1","kind":"DaemonSet","metadata":{"annotations":{},"labels":{"app":"purelb"},"name":"lbnodeagent","namespace":"purelb"},"spec":{"selector":{"matchLabels":{"app":"purelb","component":"lbnodeagent"}},"template":{"metadata":{"labels":{"app":"purelb","component":"lbnodeagent"}},"spec":{"containers":[{"image":"localhost/old:1","name":"lbnodeagent"}]}}}}
    creationTimestamp: "2026-12-31T00:50:59Z"
    generation: 1
    labels:
      app: purelb
    name: lbnodeagent
    namespace: purelb
    resourceVersion: "215"
    uid: 3eddbfea-7fe6-46b9-a52c-293692a5dbed
  spec:
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: purelb
        component: lbnodeagent
    template:
      metadata:
        labels:
          app: purelb
          component: lbnodeagent
      spec:
        containers:
        - image: localhost/old:1
          imagePullPolicy: IfNotPresent
          name: lbnodeagent
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
    updateStrategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  status:
    currentNumberScheduled: 0
    desiredNumberScheduled: 0
    numberMisscheduled: 0
    numberReady: 0
kind: PureLBMigrationBackup
objects:
- apiVersion: purelb.io/v1
  kind: LBNodeAgent
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v1","kind":"LBNodeAgent","metadata":{"annotations":{},"name":"default","namespace":"purelb"},"spec":{"local":{"localint":"^eth0$","sendgarp":true}}}
    creationTimestamp: "2026-12-31T00:51:01Z"
    generation: 1
    name: default
    namespace: purelb
    resourceVersion: "220"
    uid: 48873894-f6e4-4bb6-9e3c-596f8dffed49
  spec:
    local:
      extlbint: kube-lb0
      localint: ^eth0$
      sendgarp: true
- apiVersion: purelb.io/v1
  kind: ServiceGroup
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v1","kind":"ServiceGroup","metadata":{"annotations":{},"name":"routed","namespace":"default"},"spec":{"local":{"aggregation":"default","pool":"172.31.0.1-172.31.0.100","subnet":"172.31.0.0/24"}}}
    creationTimestamp: "2026-12-31T00:51:01Z"
    generation: 1
    name: routed
    namespace: default
    resourceVersion: "219"
    uid: b0e5e1c9-3e0b-459c-b0d7-1ed415841831
  spec:
    local:
      aggregation: default
      pool: 172.31.0.1-172.31.0.100
      subnet: 172.31.0.0/24
- apiVersion: purelb.io/v1
  kind: ServiceGroup
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"purelb.io/v1","kind":"ServiceGroup","metadata":{"annotations":{},"labels":{"site":"edge"},"name":"default","namespace":"purelb"},"spec":{"local":{"v4pools":[{"aggregation":"default","pool":"192.168.1.128-192.168.1.250","subnet":"192.168.1.0/24"}],"v6pool":{"aggregation":"/128","pool":"2001:db8:1::1:0-2001:db8:1::1:ffff","subnet":"2001:db8:1::/64"}}}}
    creationTimestamp: "2026-12-31T00:51:01Z"
    generation: 1
    labels:
      site: edge
    name: default
    namespace: purelb
    resourceVersion: "218"
    uid: 5b7d1445-3466-4351-a2bb-4a71dcd54813
  spec:
    local:
      v4pools:
      - aggregation: default
        pool: 192.168.1.128-192.168.1.250
        subnet: 192.168.1.0/24
      v6pool:
        aggregation: /128
        pool: 2001:db8:1::1:0-2001:db8:1::1:ffff
        subnet: 2001:db8:1::/64
rights:
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"ServiceAccount","metadata":{"annotations":{},"labels":{"app":"purelb"},"name":"lbnodeagent","namespace":"purelb"}}
    creationTimestamp: "2026-12-31T00:50:59Z"
    labels:
      app: purelb
    name: lbnodeagent
    namespace: purelb
    resourceVersion: "211"
    uid: fd2a99a2-d641-45d4-8a4d-b367bea15280
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"annotations":{},"labels":{"app":"purelb"},"name":"purelb:lbnodeagent"},"rules":[{"apiGroups":[""],"resources":["services"],"verbs":["get","list","watch"]}]}
    creationTimestamp: "2026-12-31T00:50:59Z"
    labels:
      app: purelb
    name: purelb:lbnodeagent
    resourceVersion: "212"
    uid: 9ce17235-f35c-4980-8b92-ddb178e2cb3f
  rules:
  - apiGroups:
    - ""
    resources:
    - services
    verbs:
    - get
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRoleBinding","metadata":{"annotations":{},"labels":{"app":"purelb"},"name":"purelb:lbnodeagent"},"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"ClusterRole","name":"purelb:lbnodeagent"},"subjects":[{"kind":"ServiceAccount","name":"lbnodeagent","namespace":"purelb"}]}
    creationTimestamp: "2026-12-31T00:50:59Z"
    labels:
      app: purelb
    name: purelb:lbnodeagent
    resourceVersion: "213"
    uid: 3ce377dd-41d8-4d0d-a56c-cd3932c29330
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: purelb:lbnodeagent
  subjects:
  - kind: ServiceAccount
    name: lbnodeagent
    namespace: purelb
services:
- addresses:
  - 192.168.1.240
  name: default/svc-00
  uid: fe04d353-0ad0-46a2-8ad1-a2d7ff6f0367
- addresses:
  - 172.31.0.89
  name: default/svc-01
  uid: 4a0289f6-9125-4bb9-adb9-8777ee87dca0
- addresses:
  - 192.168.1.238
  - 2001:db8:1::1:382
  name: default/svc-02
  uid: 20fd3cc1-4376-4650-90c3-ce7d03822cbd
- addresses:
  - 192.168.1.237
  name: default/svc-03
  uid: d6cfae17-dc0e-4fc7-9b42-54fbca7c03d0
- addresses:
  - 192.168.1.237
  name: default/svc-04
  uid: f7be50ae-b712-4230-9cb1-383b0b9d2151
version: 1
