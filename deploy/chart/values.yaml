# The image that `make image` built, as the nodes know it. The tag must be given.
image:
  repository: localhost/purelb
  tag: ""
  # sha256:..., which pins the image and makes the tag optional.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# Added to every object, and to every pod. No selector uses them, so they can be changed.
commonLabels: {}
podLabels: {}
podAnnotations: {}
# For every pod. lbnodeagent.affinity and allocator.affinity take its place for theirs.
affinity: {}
# The DaemonSet's. maxSurge is refused, since a node runs one agent at a time.
updateStrategy: {}

# Render the CRDs that enabled features share with MetalLB or a management cluster even where Helm cannot see
# whether they exist, as with `helm template` and Argo CD. Applying them replaces those that do.
foreignCRDs: false

# If empty: system-node-critical, and system-cluster-critical for a separate controller.
priorityClassName: ""

# false: one DaemonSet runs `purelb all`.
# true: the DaemonSet runs `purelb agent`, and a Deployment without privileges runs `purelb controller`.
split: false

# "PureLB" serves Services without a loadBalancerClass. Any other value leaves them alone.
defaultAnnouncer: PureLB

# Let only the Services' ports through on their addresses, so that the node's own do not answer there.
protectHostPorts: true

controlPlane:
  # A floating address for the API server, at most one of each family. Only nodes that run an API server take part.
  addresses: []
  # The TCP ports that answer on it, with the API server's first. Empty means 6443.
  ports: []

# debug, info, warn or error.
logLevel: info

# Where metrics and health are served. The DaemonSet opens this port on each node.
metricsPort: 7472

# leaseDuration, renewDeadline and retryPeriod; 10s, 7s and 2s if left out.
# Setting leaseDuration keeps nodes from stretching it while they hear each other.
leaseConfig: {}

# A first pool of addresses. spec is that of a ServiceGroup.
serviceGroup:
  create: false
  name: default
  spec: {}

# The DaemonSet, and the LBNodeAgent named "default".
lbnodeagent:
  localInterface: default
  dummyInterface: kube-lb0
  interfaces: []
  garpConfig: {}
  addressConfig: {}
  # Behind a switch whose ARP limit is below the number of addresses on one node, set maxARPRate to that limit.
  failover: {}

  nodeSelector: {}
  affinity: {}
  # If empty, every taint is tolerated.
  tolerations: []
  # The requests suit up to 500 Services; for 5,000, request 112Mi. There are no limits, because a
  # throttled agent fails over late, and one that is killed for its memory not at all.
  resources:
    requests:
      cpu: 20m
      memory: 48Mi
  securityContext:
    seccompProfile:
      type: RuntimeDefault
  containerSecurityContext:
    # Kubernetes gives added capabilities only to root.
    runAsUser: 0
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
      # NET_BIND_SERVICE only lets BGP peers connect to port 179.
      add: [NET_ADMIN, NET_RAW, NET_BIND_SERVICE]

# The controller's Deployment, which exists only with split.
allocator:
  replicas: 1
  nodeSelector: {}
  affinity: {}
  # If empty, the taints of control-plane nodes are tolerated.
  tolerations: []
  resources:
    requests:
      cpu: 10m
      memory: 48Mi
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    seccompProfile:
      type: RuntimeDefault
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]

# Serve MetalLB's objects too. Their CRDs and namespace are created if missing, and never removed.
metallb:
  enabled: false
  namespace: metallb-system
  # The loadBalancerClass that MetalLB served, if it had one.
  class: ""

# Serve the Services that have kube-vip's loadBalancerClass.
kubeVIP:
  enabled: false

# Propagate MetalLBConfig objects from this management cluster.
metallbConfig:
  enabled: false
  # The namespaces in which the controller may read <cluster>-kubeconfig Secrets.
  # If empty, it may read any Secret in the cluster whose name it knows.
  namespaces: []
  # The NAMESPACE/NAME by which MetalLBConfig objects refer to this cluster itself.
  localCluster: ""

# Bind Services to UCloud's load balancers.
ucloud:
  enabled: false
  # NAMESPACE/NAME of the objects with the UCLOUD_* keys. The Secret's keys win.
  configMap: kube-system/uk8sconfig
  secret: ""
  # Seconds for which changes of endpoints are gathered.
  endpointUpdatesBatchPeriod: 10

# A Secret in this namespace with the token for NetBox pools that name none themselves.
# It is used if it exists.
netbox:
  tokenSecret:
    name: netbox-client
    key: user-token

# For the Prometheus Operator. Without split there is one set of pods, and either half turns it on.
Prometheus:
  allocator:
    Metrics:
      enabled: false
    serviceMonitor:
      enabled: false
      extraLabels: {}
      endpoints: []
    # Installs the alerts in files/alerts.yaml, and any rules given here.
    prometheusRules:
      enabled: false
      namespace: ""
      extraLabels: {}
      rules: []
  lbnodeagent:
    Metrics:
      enabled: false
    serviceMonitor:
      enabled: false
      extraLabels: {}
      endpoints: []
    prometheusRules:
      enabled: false
      namespace: ""
      extraLabels: {}
      rules: []

# A ConfigMap with files/dashboard.json, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# More flags for the controller or the agent, and more environment variables for both.
extraArgs:
  controller: []
  agent: []
extraEnv: []

# More objects to install, as maps or strings. They are rendered as templates.
extraObjects: []
