{{/* What MetalLB, or the management cluster, would have installed. It is created only if missing, and never removed. */}}
{{- if or .Values.metallb.enabled (and .Values.metallbConfig.enabled .Values.metallbConfig.localCluster) }}
{{- include "purelb.missingCRDs" (list . "files/crds/metallb.io_*") }}
{{- $namespace := .Values.metallb.namespace }}
{{- if and (ne $namespace .Release.Namespace) (not (lookup "v1" "Namespace" "" $namespace)) }}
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
