defaultAnnouncer: PureLB
serviceGroup:
  create: true
  name: default
  spec:
    remote:
      v4pools:
      - subnet: 172.31.0.0/24
        pool: 172.31.0.1-172.31.0.100
        aggregation: /32
lbnodeagent:
  # The uplink.
  localInterface: eth1
  dummyInterface: kube-lb0
  garpConfig:
    enabled: true
  tolerations:
  - operator: Exists
extraObjects:
- apiVersion: purelb.io/v2
  kind: ServiceGroup
  metadata:
    name: lan
  spec:
    local:
      v4pool: {subnet: 192.168.1.0/24, pool: 192.168.1.240/29, aggregation: default}
