{{- if .Values.metallb.enabled }}
{{- $kinds := "[ipaddresspools, addresspools, l2advertisements, bgpadvertisements, bgppeers, communities, bfdprofiles]" }}
{{ include "purelb.role" (list . "-metallb" "both" "") }}
rules:
- apiGroups: [metallb.io]
  resources: {{ $kinds }}
  verbs: [list, watch]
{{ include "purelb.role" (list . "-metallb-controller" "controller" "") }}
rules:
- apiGroups: [metallb.io]
  resources: {{ $kinds }}
  verbs: [patch]
- apiGroups: [metallb.io]
  resources: [ipaddresspools]
  verbs: [get]
- apiGroups: [metallb.io]
  resources: [ipaddresspools/status]
  verbs: [update]
{{ include "purelb.role" (list . "-metallb" "both" .Values.metallb.namespace) }}
rules:
# BGP passwords.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
{{- end }}
