{{- if .Values.metallbConfig.enabled }}
{{ include "purelb.role" (list . "-metallb-config" "controller" "") }}
rules:
- apiGroups: [kaas.mirantis.com]
  resources: [metallbconfigs]
  verbs: [list, watch]
- apiGroups: [kaas.mirantis.com]
  resources: [metallbconfigs/status]
  verbs: [update]
{{- range .Values.metallbConfig.namespaces | default (list "") }}
{{ include "purelb.role" (list $ "-kubeconfigs" "controller" .) }}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}
{{- if .Values.metallbConfig.localCluster }}
{{ include "purelb.role" (list . "-metallb-target" "controller" "metallb-system") }}
rules:
- apiGroups: [metallb.io]
  resources: [ipaddresspools, addresspools, l2advertisements]
  verbs: [list, watch, create, update, delete]
{{- end }}
{{- end }}
