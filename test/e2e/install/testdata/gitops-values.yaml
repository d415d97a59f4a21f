split: true
image: {digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
commonLabels: {team: edge, app.kubernetes.io/name: other}
podLabels: {tier: network}
podAnnotations: {prometheus.io/scrape: "false"}
updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: edge, operator: Exists}]}]
allocator:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app.kubernetes.io/component: controller}}}
