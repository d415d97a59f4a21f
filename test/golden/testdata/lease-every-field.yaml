apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  annotations:
    purelb.io/instance: first
    purelb.io/notes: '{"version":1,"conflicts":[{"address":"192.168.1.130","mac":"02:00:00:00:00:32"}],"warnings":["a
      host setting and its fix"]}'
    purelb.io/process: '{"version":1,"release":"1.2.3","options":{"namespace":"edge","serveClassless":true,"cloud":true,"metallb":{"watch":true,"namespace":"lb","class":"example.com/lb"}}}'
    purelb.io/subnets: 192.168.1.0/24,192.168.3.0/24,2001:db8:1::/64
    purelb.io/wire: '{"version":1,"instance":"first","drained":true,"subnets":[{"subnet":"192.168.1.0/24","address":"192.168.1.11","mac":"02:00:00:00:00:01","link":"eth0","mode":"AnswersAll"},{"subnet":"2001:db8:1::/64","address":"2001:db8:1::11","mac":"02:00:00:00:00:01","link":"eth0","mode":"PeerUnheard"},{"subnet":"192.168.3.0/24","address":"192.168.3.11","mac":"02:00:00:00:00:03","link":"eth2","mode":"ProbesOff"}],"unplugged":[{"subnet":"192.168.2.0/24","address":"192.168.2.11","mac":"02:00:00:00:00:02","link":"eth1","mode":"Wire"}],"otherMACs":["02:00:00:00:00:02"]}'
  labels:
    app.kubernetes.io/component: lbnodeagent
    app.kubernetes.io/name: purelb
  name: purelb-node-node-a
  namespace: edge
spec:
  holderIdentity: node-a
  leaseDurationSeconds: 12
  renewTime: "2026-01-02T03:04:05.000006Z"
