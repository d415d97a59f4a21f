apiVersion: purelb.io/v1
kind: ServiceGroup
metadata: {name: default, namespace: purelb}
spec:
  local: {subnet: 192.168.1.0/24, pool: 192.168.1.240-192.168.1.250, aggregation: default}
