# The outline of a PureLB install.
apiVersion: v1
kind: Namespace
metadata: {name: NAMESPACE}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: lbnodeagent, namespace: NAMESPACE, labels: {app: purelb}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "purelb:lbnodeagent", labels: {app: purelb}}
rules: [{apiGroups: [""], resources: [services], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "purelb:lbnodeagent", labels: {app: purelb}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "purelb:lbnodeagent"}
subjects: [{kind: ServiceAccount, name: lbnodeagent, namespace: NAMESPACE}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: allocator, namespace: NAMESPACE, labels: {app: purelb}}
spec:
  selector: {matchLabels: {app: purelb, component: allocator}}
  template:
    metadata: {labels: {app: purelb, component: allocator}}
    spec:
      containers: [{name: allocator, image: "localhost/old:1", env: [{name: DEFAULT_ANNOUNCER, value: PureLB}]}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lbnodeagent, namespace: NAMESPACE, labels: {app: purelb}}
spec:
  selector: {matchLabels: {app: purelb, component: lbnodeagent}}
  template:
    metadata: {labels: {app: purelb, component: lbnodeagent}}
    spec:
      containers: [{name: lbnodeagent, image: "localhost/old:1"}]
---
# These have PureLB's names, but are somebody else's.
apiVersion: apps/v1
kind: Deployment
metadata: {name: allocator, namespace: default}
spec:
  selector: {matchLabels: {app: games}}
  template:
    metadata: {labels: {app: games}}
    spec:
      containers: [{name: allocator, image: "localhost/games:1"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: pod-lister, namespace: NAMESPACE}
