# Values as a user of PureLB's chart has them, with keys of its older releases too.
priorityClassName: ""
nameOverride: ""
memberlistSecretKey: 8sb7ikA5qHwQQqxc
defaultAnnouncer: ""
leaseConfig: {leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 3s}
serviceGroup:
  create: true
  name: lan
  spec:
    local:
      v4pools: [{subnet: 192.168.1.0/24, pool: 192.168.1.240-192.168.1.250, aggregation: default}]
lbnodeagent:
  localint: ^eth[0-9]$
  extlbint: kube-lb0
  garpConfig: {enabled: true, count: 5, interval: 1s}
  podSecurityPolicy: {enabled: false}
  tolerations: []
  nodeSelector: {edge: "true"}
allocator:
  tolerations: [{key: dedicated, operator: Exists}]
gobgp:
  enabled: true
  image: {tag: 0.2.2}
Prometheus:
  allocator:
    Metrics: {enabled: true}
    serviceMonitor: {enabled: true, extraLabels: {release: prometheus}}
    prometheusRules:
      enabled: true
      rules: [{alert: Mine, expr: up == 0}]
  lbnodeagent:
    Metrics: {enabled: true}
extraObjects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-extra", namespace: default}}
