{{/* What MetalLB, or the management cluster, would have installed. It is created only if missing, and never removed. */}}
{{- $namespaces := list }}
{{- if .Values.metallb.enabled }}
{{- $namespaces = append $namespaces .Values.metallb.namespace }}
{{- end }}
{{- if and .Values.metallbConfig.enabled .Values.metallbConfig.localCluster }}
{{- $namespaces = append $namespaces "metallb-system" }}
{{- end }}
{{- if $namespaces }}
{{- include "purelb.missingCRDs" (list . "files/crds/metallb.io_*") }}
{{- end }}
{{- range $namespace := uniq $namespaces }}
{{- if and (ne $namespace $.Release.Namespace) (not (lookup "v1" "Namespace" "" $namespace)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
{{- if .Values.metallbConfig.enabled }}
{{- include "purelb.missingCRDs" (list . "files/crds/kaas.mirantis.com_*") }}
{{- end }}
