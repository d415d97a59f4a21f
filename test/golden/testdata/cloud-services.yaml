apiVersion: v1
items:
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/ucloud-record: '{"version":1,"uid":"322da67a-a58d-4744-a60f-cb0c0db38fdc","scope":"cn-bj2/org-sim","kind":"ALB","internal":true,"tenure":"made","lb":{"id":"alb-6","quantity":2},"seal":"G9R/Whj730R1z0uexmh1LeIPPuTC5nPV6N6D7/LbgEU="}'
      service.beta.kubernetes.io/ucloud-load-balancer-id-provision: alb-6
      service.beta.kubernetes.io/ucloud-load-balancer-listentype: application
      service.beta.kubernetes.io/ucloud-load-balancer-quantity: "2"
      service.beta.kubernetes.io/ucloud-load-balancer-type: inner
    creationTimestamp: "2026-12-31T00:50:10Z"
    finalizers:
    - service.kubernetes.io/load-balancer-cleanup
    labels:
      cloud: "yes"
    name: cloud-alb-with-a-name-too-long-for-the-cloud
    namespace: default
    resourceVersion: "462"
    uid: 322da67a-a58d-4744-a60f-cb0c0db38fdc
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.44.213
    clusterIPs:
    - 10.96.44.213
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 20578
      port: 80
      protocol: TCP
      targetPort: 8080
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 10.9.0.7
        ipMode: Proxy
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/ucloud-record: '{"version":1,"uid":"a93520b1-28d5-4b24-8f6e-97b557933e5c","scope":"cn-bj2/org-sim","kind":"ULB4","tenure":"kept","lb":{"id":"ulb-10"},"eip":{"id":"eip-11","quantity":1},"seal":"atwYce+ZkaF6TeWLWZlxzycwD8HQQApjXS0HXwvlUJM="}'
      service.beta.kubernetes.io/ucloud-load-balancer-type: outer
    creationTimestamp: "2026-12-31T00:50:13Z"
    labels:
      cloud: "yes"
    name: cloud-kept
    namespace: default
    resourceVersion: "480"
    uid: a93520b1-28d5-4b24-8f6e-97b557933e5c
  spec:
    clusterIP: 10.96.94.222
    clusterIPs:
    - 10.96.94.222
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 30706
      port: 80
      protocol: TCP
      targetPort: 8080
    sessionAffinity: None
    type: NodePort
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      purelb.io/ucloud-record: '{"version":1,"uid":"4d691c8b-5e31-4691-a958-1972a48fce6f","scope":"cn-bj2/org-sim","kind":"ULB4","tenure":"made","lb":{"id":"ulb-1"},"eip":{"id":"eip-2","quantity":3},"removeCordoned":true,"seal":"BTEM5XJ3fGzbtuvo+a4TPhVvpP4yx4LodP7AVGLXtYM="}'
      service.beta.kubernetes.io/ucloud-load-balancer-eip-quantity: "3"
      service.beta.kubernetes.io/ucloud-load-balancer-id-provision: ulb-1
      service.beta.kubernetes.io/ucloud-load-balancer-remove-unscheduled-backend: "true"
    creationTimestamp: "2026-12-31T00:50:09Z"
    finalizers:
    - service.kubernetes.io/load-balancer-cleanup
    labels:
      cloud: "yes"
    name: cloud-ulb
    namespace: default
    resourceVersion: "451"
    uid: 4d691c8b-5e31-4691-a958-1972a48fce6f
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.23.227
    clusterIPs:
    - 10.96.23.227
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      nodePort: 25840
      port: 80
      protocol: TCP
      targetPort: 8080
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 198.18.0.3
        ipMode: VIP
kind: List
metadata:
  resourceVersion: ""
