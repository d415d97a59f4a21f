---
# Source: purelb/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "purelb"
  namespace: "purelb-system"
  labels:
    app.kubernetes.io/name: "purelb"
    app.kubernetes.io/instance: "purelb"
spec:
  # An agent that cannot work on its node exits at once, which stops a rolling update there.
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: "purelb"
      app.kubernetes.io/instance: "purelb"
      app.kubernetes.io/component: node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "purelb"
        app.kubernetes.io/instance: "purelb"
        app.kubernetes.io/component: node
      annotations:
        prometheus.io/port: "7472"
        prometheus.io/scrape: "true"
    spec:
      # A Service of the user's named "purelb" would otherwise set PURELB_PORT.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: "purelb"
      priorityClassName: "system-node-critical"
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      tolerations:
        - operator: Exists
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
        - name: PURELB_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: PURELB_INSTALL_CRDS
          value: "false"
        - name: PURELB_PORT
          value: "7472"
        - name: PURELB_LOG_LEVEL
          value: info
        - name: DEFAULT_ANNOUNCER
          value: "PureLB"
        - name: NETBOX_USER_TOKEN
          valueFrom:
            secretKeyRef:
              name: "netbox-client"
              key: "user-token"
              optional: true
        # No port is declared. On the host's network that would reserve it, and keep this pod from being
        # scheduled beside the PureLB or MetalLB that it takes over from.
        # The probes that can restart the pod ask /healthz, which needs no API server. The first waits while that program has the port.
        startupProbe:
          httpGet: {path: /healthz, port: 7472}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 43200
        livenessProbe:
          httpGet: {path: /healthz, port: 7472}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: 7472}
          periodSeconds: 5
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: 20m
            memory: 48Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - NET_ADMIN
            - NET_RAW
            - NET_BIND_SERVICE
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsUser: 0
        volumeMounts:
        - name: state
          mountPath: /run/purelb
      volumes:
      # On the host, so that the next pod finds it, and under /run, so that the next boot does not.
      - name: state
        hostPath:
          path: /run/purelb
          type: DirectoryOrCreate
