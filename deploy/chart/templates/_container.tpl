{{/* The purelb container. Takes (list ROOT COMMAND VALUES), where VALUES is lbnodeagent or allocator. */}}
{{- define "purelb.container" -}}
{{- $values := (first .).Values }}
{{- $command := index . 1 }}
{{- $own := last . }}
{{- $args := list $command }}
{{- if $values.kubeVIP.enabled }}{{ $args = append $args "--kube-vip" }}{{ end }}
{{- if $values.metallb.enabled }}
{{- $args = concat $args (list "--metallb" (print "--metallb-namespace=" $values.metallb.namespace)) }}
{{- with $values.metallb.class }}{{ $args = append $args (print "--metallb-class=" .) }}{{ end }}
{{- end }}
{{- if ne $command "controller" }}
{{- if not $values.protectHostPorts }}{{ $args = append $args "--protect-host-ports=false" }}{{ end }}
{{- range $values.controlPlane.addresses }}{{ $args = append $args (print "--control-plane-address=" .) }}{{ end }}
{{- range $values.controlPlane.ports }}{{ $args = append $args (print "--control-plane-port=" (int .)) }}{{ end }}
{{- $args = concat $args $values.extraArgs.agent }}
{{- end }}
{{- if ne $command "agent" }}
{{- with $values.metallbConfig }}
{{- if .enabled }}
{{- $args = append $args "--metallb-config" }}
{{- with .localCluster }}{{ $args = append $args (print "--metallb-config-local-cluster=" .) }}{{ end }}
{{- end }}
{{- end }}
{{- with $values.ucloud }}
{{- if .enabled }}
{{- $args = concat $args (list "--cloud-provider=ucloud" (print "--ucloud-config-map=" .configMap) (print "--endpoint-updates-batch-period=" (int .endpointUpdatesBatchPeriod))) }}
{{- with .secret }}{{ $args = append $args (print "--ucloud-secret=" .) }}{{ end }}
{{- end }}
{{- end }}
{{- $args = concat $args $values.extraArgs.controller }}
{{- end -}}
name: purelb
{{- with $values.image }}
{{- if not (or .tag .digest) }}{{ fail "Set image.tag to the version that `make image` printed." }}{{ end }}
image: {{ join "@" (compact (list (join ":" (compact (list .repository .tag))) .digest)) | quote }}
{{- end }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args: {{ toJson $args }}
env:
- name: PURELB_NODE_NAME
  valueFrom:
    fieldRef:
      fieldPath: spec.nodeName
- name: PURELB_NAMESPACE
  valueFrom:
    fieldRef:
      fieldPath: metadata.namespace
- name: PURELB_INSTALL_CRDS
  value: "false"
- name: PURELB_PORT
  value: {{ int $values.metricsPort | quote }}
- name: PURELB_LOG_LEVEL
  value: {{ $values.logLevel }}
- name: DEFAULT_ANNOUNCER
  value: {{ $values.defaultAnnouncer | default "none" | quote }}
{{- range $key, $name := dict "leaseDuration" "LEASE_DURATION" "renewDeadline" "RENEW_DEADLINE" "retryPeriod" "RETRY_PERIOD" }}
{{- with get ($values.leaseConfig | default dict) $key }}
- name: PURELB_{{ $name }}
  value: {{ quote . }}
{{- end }}
{{- end }}
{{- if and (ne $command "agent") $values.netbox.tokenSecret.name }}
- name: NETBOX_USER_TOKEN
  valueFrom:
    secretKeyRef:
      name: {{ quote $values.netbox.tokenSecret.name }}
      key: {{ quote $values.netbox.tokenSecret.key }}
      optional: true
{{- end }}
{{- with $values.extraEnv }}
{{ toYaml . }}
{{- end }}
# No port is declared. On the host's network that would reserve it, and keep this pod from being
# scheduled beside the PureLB or MetalLB that it takes over from.
# The probes that can restart the pod ask /healthz, which needs no API server. The first waits while that program has the port.
startupProbe:
  httpGet: {path: /healthz, port: {{ int $values.metricsPort }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 43200
livenessProbe:
  httpGet: {path: /healthz, port: {{ int $values.metricsPort }}}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: {{ int $values.metricsPort }}}
  periodSeconds: 5
  timeoutSeconds: 5
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml $own.resources | nindent 2 }}
securityContext:
  {{- toYaml $own.containerSecurityContext | nindent 2 }}
{{- end }}

{{/* What both kinds of pod have. Takes (list ROOT COMPONENT VALUES); the caller goes on with fields of spec. */}}
{{- define "purelb.pod" -}}
{{- $root := first . -}}
metadata:
  labels:
    {{- $extra := merge (dict) ($root.Values.podLabels | default dict) ($root.Values.commonLabels | default dict) }}
    {{- print (include "purelb.podLabels" (initial .)) (include "purelb.extraLabels" $extra) | nindent 4 }}
  annotations:
    {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString (int $root.Values.metricsPort)) }}
    {{- merge (dict) ($root.Values.podAnnotations | default dict) $scrape | toYaml | nindent 4 }}
spec:
  # A Service of the user's named "purelb" would otherwise set PURELB_PORT.
  enableServiceLinks: false
  {{- with $root.Values.imagePullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  nodeSelector:
    {{- merge (dict) ((last .).nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 4 }}
  {{- with (last .).affinity | default $root.Values.affinity }}
  affinity:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  securityContext:
    {{- toYaml (last .).securityContext | nindent 4 }}
{{- end }}
