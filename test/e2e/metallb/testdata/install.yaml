# The parts of a MetalLB install that outlast its pods. The lab runs no pods.
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: metallb-system, labels: {app: metallb, component: controller}}
spec:
  selector: {matchLabels: {app: metallb, component: controller}}
  template:
    metadata: {labels: {app: metallb, component: controller}}
    spec: {containers: [{name: controller, image: controller}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: metallb-speaker, namespace: metallb-system, labels: {app.kubernetes.io/name: metallb, app.kubernetes.io/component: speaker}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: metallb}}
  template:
    metadata: {labels: {app.kubernetes.io/name: metallb}}
    spec: {containers: [{name: speaker, image: speaker}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: metallb-webhook-configuration}
webhooks:
- name: ipaddresspoolvalidationwebhook.metallb.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig: {service: {name: metallb-webhook-service, namespace: metallb-system}}
  rules: [{apiGroups: [metallb.io], apiVersions: [v1beta1], operations: [CREATE, UPDATE], resources: [ipaddresspools]}]
