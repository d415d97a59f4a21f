---
# Source: purelb/templates/ucloud.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purelb-ucloud-configmaps"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: ["uk8sconfig"]
  verbs: [get]
---
# Source: purelb/templates/ucloud.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purelb-ucloud-configmaps"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purelb-ucloud-configmaps"
subjects:
- kind: ServiceAccount
  name: "purelb"
  namespace: "purelb-system"
