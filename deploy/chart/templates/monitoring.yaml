{{- $agent := .Values.Prometheus.lbnodeagent }}
{{- $controller := .Values.Prometheus.allocator }}
{{- /* Without split, two monitors would scrape each pod twice. merge keeps whichever half is set. */}}
{{- $both := merge (dict) (deepCopy $agent) (deepCopy $controller) }}
{{- range $component, $values := ternary (dict "node" $agent "controller" $controller) (dict "node" $both) .Values.split }}
{{- $metadata := include "purelb.metadata" (list $ (printf "-%s-metrics" $component) $.Release.Namespace) }}
{{- $labels := include "purelb.podLabels" (list $ $component) }}
{{- if or $values.Metrics.enabled $values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
{{ $metadata }}
    app.kubernetes.io/component: {{ $component }}
spec:
  clusterIP: None
  selector:
    {{- $labels | nindent 4 }}
  ports:
  - name: metrics
    port: {{ int $.Values.metricsPort }}
    targetPort: {{ int $.Values.metricsPort }}
{{- end }}
{{- if $values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ $metadata }}
    {{- with $values.serviceMonitor.extraLabels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  endpoints:
    {{- /* honorLabels keeps our "service" label from being renamed. */}}
    {{- $values.serviceMonitor.endpoints | default (list (dict "port" "metrics" "honorLabels" true)) | toYaml | nindent 4 }}
{{- end }}
{{- end }}

{{- with $both.prometheusRules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "purelb.metadata" (list $ "" (.namespace | default $.Release.Namespace)) }}
    {{- with .extraLabels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $groups := ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- range $name, $half := dict "allocator" $controller.prometheusRules "lbnodeagent" $agent.prometheusRules }}
  {{- if and $half.enabled $half.rules }}{{ $groups = append $groups (dict "name" (print "purelb-" $name) "rules" $half.rules) }}{{ end }}
  {{- end }}
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "purelb.metadata" (list . "-dashboard" .Release.Namespace) }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  purelb.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
