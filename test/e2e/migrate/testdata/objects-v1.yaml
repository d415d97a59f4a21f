apiVersion: purelb.io/v1
kind: ServiceGroup
metadata:
  name: default
  namespace: purelb
  labels: {site: edge}
spec:
  local:
    v4pools:
    - {subnet: 192.168.1.0/24, pool: 192.168.1.128-192.168.1.250, aggregation: default}
    # A host route, though the range is on the nodes' subnet.
    v6pool: {subnet: "2001:db8:1::/64", pool: "2001:db8:1::1:0-2001:db8:1::1:ffff", aggregation: /128}
---
# The oldest form, outside the install namespace, and routed though it has no host route.
apiVersion: purelb.io/v1
kind: ServiceGroup
metadata:
  name: routed
  namespace: default
spec:
  local: {subnet: 172.31.0.0/24, pool: 172.31.0.1-172.31.0.100, aggregation: default}
---
apiVersion: purelb.io/v1
kind: LBNodeAgent
metadata:
  name: default
  namespace: purelb
spec:
  local: {localint: "^eth0$", sendgarp: true}
