{{- if .Values.ucloud.enabled }}
{{- range $resource, $reference := dict "configmaps" .Values.ucloud.configMap "secrets" .Values.ucloud.secret }}
{{- if $reference }}
{{ include "purelb.role" (list $ (print "-ucloud-" $resource) "controller" (dir $reference)) }}
rules:
- apiGroups: [""]
  resources: [{{ $resource }}]
  resourceNames: [{{ base $reference | quote }}]
  verbs: [get]
{{- end }}
{{- end }}
{{- end }}
