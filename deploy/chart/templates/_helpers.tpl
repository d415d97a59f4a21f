{{- define "purelb.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "purelb.fullname" -}}
{{- $name := include "purelb.name" . }}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $derived | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "purelb.releaseLabels" -}}
app.kubernetes.io/name: {{ include "purelb.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Those of the user's labels that are not ours to set. Takes the map. */}}
{{- define "purelb.extraLabels" -}}
{{- with omit (. | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "purelb.labels" -}}
{{ include "purelb.releaseLabels" . }}{{ include "purelb.extraLabels" .Values.commonLabels }}
{{- end }}

{{/* The labels that select one component's pods. Takes (list ROOT "node"), or "controller". */}}
{{- define "purelb.podLabels" -}}
{{ include "purelb.releaseLabels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The metadata of an object. Takes (list ROOT NAME-SUFFIX NAMESPACE); the namespace may be empty. */}}
{{- define "purelb.metadata" -}}
metadata:
  name: {{ print (include "purelb.fullname" (first .)) (index . 1) | quote }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "purelb.labels" (first .) | nindent 4 }}
{{- end }}

{{/*
A binding, and the start of its role, which the caller follows with "rules:".
Takes (list ROOT NAME-SUFFIX WHO NAMESPACE). WHO is "controller" or "both". An empty namespace means the cluster.
*/}}
{{- define "purelb.role" -}}
{{- $root := first . }}
{{- $name := include "purelb.fullname" $root }}
{{- $kind := ternary "ClusterRole" "Role" (empty (last .)) }}
{{- $metadata := include "purelb.metadata" (list $root (index . 1) (last .)) }}
{{- $accounts := list $name }}
{{- if $root.Values.split }}
{{- $controller := print $name "-controller" }}
{{- $accounts = ternary (list $name $controller) (list $controller) (eq (index . 2) "both") }}
{{- end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ print $name (index . 1) | quote }}
subjects:
{{- range $accounts }}
- kind: ServiceAccount
  name: {{ quote . }}
  namespace: {{ quote $root.Release.Namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
{{- end }}

{{/* The CRDs in files/ that match a pattern and that the cluster is known to lack. Takes (list ROOT PATTERN).
Without a cluster every lookup is empty, which a missing kube-system gives away. */}}
{{- define "purelb.missingCRDs" -}}
{{- $root := first . }}
{{- $asked := or $root.Values.foreignCRDs (lookup "v1" "Namespace" "" "kube-system") }}
{{- range $path, $_ := $root.Files.Glob (last .) }}
{{- $crd := $root.Files.Get $path | fromYaml }}
{{- if and $asked (not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
