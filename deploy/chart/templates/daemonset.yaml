apiVersion: apps/v1
kind: DaemonSet
{{ include "purelb.metadata" (list . "" .Release.Namespace) }}
spec:
  # An agent that cannot work on its node exits at once, which stops a rolling update there.
  minReadySeconds: 5
  {{- with .Values.updateStrategy }}
  {{- if not (has (toString (dig "rollingUpdate" "maxSurge" 0 .)) (list "0" "0%")) }}
  {{- fail "updateStrategy.rollingUpdate.maxSurge would start a second agent on a node, which cannot run: use maxUnavailable." }}
  {{- end }}
  updateStrategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "purelb.podLabels" (list . "node") | nindent 6 }}
  template:
    {{- include "purelb.pod" (list . "node" .Values.lbnodeagent) | nindent 4 }}
      serviceAccountName: {{ include "purelb.fullname" . | quote }}
      priorityClassName: {{ .Values.priorityClassName | default "system-node-critical" | quote }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      tolerations:
        {{- .Values.lbnodeagent.tolerations | default (list (dict "operator" "Exists")) | toYaml | nindent 8 }}
      containers:
      - {{ include "purelb.container" (list . (ternary "agent" "all" .Values.split) .Values.lbnodeagent) | indent 8 | trim }}
        volumeMounts:
        - name: state
          mountPath: /run/purelb
      volumes:
      # On the host, so that the next pod finds it, and under /run, so that the next boot does not.
      - name: state
        hostPath:
          path: /run/purelb
          type: DirectoryOrCreate
