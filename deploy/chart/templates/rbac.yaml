apiVersion: v1
kind: ServiceAccount
{{ include "purelb.metadata" (list . "" .Release.Namespace) }}
{{ include "purelb.role" (list . "" "both" "") }}
rules:
- apiGroups: [""]
  resources: [services, nodes, namespaces]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
# Annotations are written through the status too, so nothing here can change a Service's spec.
- apiGroups: [""]
  resources: [services/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [purelb.io]
  resources: [servicegroups, lbnodeagents]
  verbs: [list, watch]
- apiGroups: [bgp.purelb.io]
  resources: [configs]
  verbs: [list, watch]
- apiGroups: [bgp.purelb.io]
  resources: [bgpnodestatuses]
  verbs: [get, create, delete]
- apiGroups: [bgp.purelb.io]
  resources: [bgpnodestatuses/status]
  verbs: [update]
{{ include "purelb.role" (list . "" "both" .Release.Namespace) }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update]
# BGP passwords and NetBox tokens.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{ include "purelb.role" (list . "-controller" "controller" "") }}
rules:
- apiGroups: [purelb.io]
  resources: [servicegroups, lbnodeagents]
  verbs: [get]
- apiGroups: [purelb.io]
  resources: [servicegroups/status, lbnodeagents/status]
  verbs: [update]
- apiGroups: [bgp.purelb.io]
  resources: [bgpnodestatuses]
  verbs: [list, watch]
# To tell whether k3s's ServiceLB or kube-vip's cloud provider still runs.
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  resourceNames: [kube-vip-cloud-provider]
  verbs: [list, watch]
# Patching a BGPConfiguration itself removes the finalizer that k8gobgp left.
- apiGroups: [bgp.purelb.io]
  resources: [configs]
  verbs: [get, patch]
- apiGroups: [bgp.purelb.io]
  resources: [configs/status]
  verbs: [update]
