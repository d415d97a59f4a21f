# Installs purelb with Flux. Change the chart's URL and version, and the pool.
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: purelb, namespace: flux-system}
spec:
  url: oci://registry.example/charts/purelb
  ref: {tag: 1.0.0}
  interval: 1h
  layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: purelb, namespace: flux-system}
spec:
  releaseName: purelb
  targetNamespace: purelb-system
  chartRef: {kind: OCIRepository, name: purelb}
  interval: 1h
  install: {createNamespace: true, crds: CreateReplace}
  upgrade: {crds: CreateReplace}
  values:
    serviceGroup:
      create: true
      spec: {local: {v4pools: [{subnet: 192.168.1.0/24, pool: 192.168.1.240-192.168.1.250}]}}
