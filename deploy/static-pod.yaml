# purelb holds the API server's address from this pod, and needs no kubeconfig for that.
apiVersion: v1
kind: Pod
metadata:
  name: purelb-control-plane
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  enableServiceLinks: false
  securityContext:
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: purelb
    image: "localhost/purelb:VERSION"
    imagePullPolicy: IfNotPresent
    args: ["all"]
    env:
    - name: PURELB_NODE_NAME
      valueFrom:
        fieldRef:
          fieldPath: spec.nodeName
    # There are no probes: while the DaemonSet's pod runs on this node, that one has the address and the port.
    terminationMessagePolicy: FallbackToLogsOnError
    resources:
      requests:
        cpu: 10m
        memory: 32Mi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        add: [NET_ADMIN, NET_RAW, NET_BIND_SERVICE]
        drop: [ALL]
      readOnlyRootFilesystem: true
      runAsUser: 0
    volumeMounts:
    - name: state
      mountPath: /run/purelb
  volumes:
  - name: state
    hostPath:
      path: /run/purelb
      type: DirectoryOrCreate
