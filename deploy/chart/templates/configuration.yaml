{{- $agent := .Values.lbnodeagent }}
{{- $local := dict "localInterface" ($agent.localint | default $agent.localInterface) "dummyInterface" ($agent.extlbint | default $agent.dummyInterface) }}
{{- if $agent.sendgarp }}{{ $_ := set $local "garpConfig" (dict "enabled" true) }}{{ end }}
{{- range list "interfaces" "garpConfig" "addressConfig" "failover" }}
{{- if get $agent . }}{{ $_ := set $local . (get $agent .) }}{{ end }}
{{- end -}}
apiVersion: purelb.io/v2
kind: LBNodeAgent
metadata:
  name: default
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "purelb.labels" . | nindent 4 }}
spec:
  local:
    {{- toYaml $local | nindent 4 }}
{{- if .Values.serviceGroup.create }}
{{- if not .Values.serviceGroup.spec }}{{ fail "serviceGroup.create needs serviceGroup.spec, with the pool of addresses." }}{{ end }}
---
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata:
  name: {{ quote .Values.serviceGroup.name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "purelb.labels" . | nindent 4 }}
spec:
  {{- toYaml .Values.serviceGroup.spec | nindent 2 }}
{{- end }}
{{- range .Values.extraObjects }}
---
{{ tpl (ternary (toString .) (toYaml .) (kindIs "string" .)) $ }}
{{- end }}
