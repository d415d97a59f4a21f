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
        prometheus.io/scrape: "true"
        prometheus.io/port: "7472"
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
        ports:
        - name: monitoring
          containerPort: 7472
        # Neither probe fails because the API server has gone away.
        livenessProbe:
          httpGet: {path: /healthz, port: monitoring}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: monitoring}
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
