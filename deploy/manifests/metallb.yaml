---
# Source: purelb/templates/metallb.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purelb-metallb"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
rules:
- apiGroups: [metallb.io]
  resources: [ipaddresspools, addresspools, l2advertisements, bgpadvertisements, bgppeers, communities, bfdprofiles]
  verbs: [list, watch]
---
# Source: purelb/templates/metallb.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purelb-metallb-controller"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
rules:
- apiGroups: [metallb.io]
  resources: [ipaddresspools, addresspools, l2advertisements, bgpadvertisements, bgppeers, communities, bfdprofiles]
  verbs: [patch]
- apiGroups: [metallb.io]
  resources: [ipaddresspools]
  verbs: [get]
- apiGroups: [metallb.io]
  resources: [ipaddresspools/status]
  verbs: [update]
---
# Source: purelb/templates/metallb.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purelb-metallb"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purelb-metallb"
subjects:
- kind: ServiceAccount
  name: "purelb"
  namespace: "purelb-system"
---
# Source: purelb/templates/metallb.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purelb-metallb-controller"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purelb-metallb-controller"
subjects:
- kind: ServiceAccount
  name: "purelb"
  namespace: "purelb-system"
---
# Source: purelb/templates/metallb.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purelb-metallb"
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
rules:
# BGP passwords.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
---
# Source: purelb/templates/metallb.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purelb-metallb"
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purelb-metallb"
subjects:
- kind: ServiceAccount
  name: "purelb"
  namespace: "purelb-system"
