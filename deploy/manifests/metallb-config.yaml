---
# Source: purelb/templates/metallb-config.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purelb-metallb-config"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
rules:
- apiGroups: [kaas.mirantis.com]
  resources: [metallbconfigs]
  verbs: [list, watch]
- apiGroups: [kaas.mirantis.com]
  resources: [metallbconfigs/status]
  verbs: [update]
---
# Source: purelb/templates/metallb-config.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purelb-kubeconfigs"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
---
# Source: purelb/templates/metallb-config.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purelb-metallb-config"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purelb-metallb-config"
subjects:
- kind: ServiceAccount
  name: "purelb"
  namespace: "purelb-system"
---
# Source: purelb/templates/metallb-config.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purelb-kubeconfigs"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purelb-kubeconfigs"
subjects:
- kind: ServiceAccount
  name: "purelb"
  namespace: "purelb-system"
