{{- if .Values.split }}
apiVersion: v1
kind: ServiceAccount
{{ include "purelb.metadata" (list . "-controller" .Release.Namespace) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "purelb.metadata" (list . "-controller" .Release.Namespace) }}
spec:
  replicas: {{ int .Values.allocator.replicas }}
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "purelb.podLabels" (list . "controller") | nindent 6 }}
  template:
    {{- include "purelb.pod" (list . "controller" .Values.allocator) | nindent 4 }}
      serviceAccountName: {{ print (include "purelb.fullname" .) "-controller" | quote }}
      priorityClassName: {{ .Values.priorityClassName | default "system-cluster-critical" | quote }}
      tolerations:
        {{- $controlPlane := dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists" }}
        {{- .Values.allocator.tolerations | default (list $controlPlane) | toYaml | nindent 8 }}
      containers:
      - {{ include "purelb.container" (list . "controller" .Values.allocator) | indent 8 | trim }}
{{- end }}
