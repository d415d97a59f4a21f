image:
  repository: registry.example.com/purelb/purelb
  tag: v0.13.0
memberlistSecretKey: not-a-real-key
defaultAnnouncer: PureLB
serviceGroup:
  create: true
  name: default
  spec:
    local:
      subnet: 172.31.0.0/24
      pool: 172.31.0.1-172.31.0.100
      aggregation: /32
lbnodeagent:
  # The uplink.
  localint: eth1
  extlbint: kube-lb0
  sendgarp: true
  podSecurityPolicy:
    enabled: false
  tolerations:
  - operator: Exists
extraObjects:
- apiVersion: purelb.io/v1
  kind: ServiceGroup
  metadata:
    name: lan
  spec:
    local:
      v4pool: {subnet: 192.168.1.0/24, pool: 192.168.1.240/29, aggregation: default}
