apiVersion: v2
name: purelb
description: Gives LoadBalancer Services an address, and announces it by ARP, NDP or BGP
type: application
version: 1.0.0
kubeVersion: ">=1.29.0-0"
keywords: [load-balancer, bare-metal, edge, bgp]
annotations:
  licenses: Apache-2.0
