---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bfdprofiles.metallb.io
spec:
  group: metallb.io
  names:
    kind: BFDProfile
    listKind: BFDProfileList
    plural: bfdprofiles
    singular: bfdprofile
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: BFDProfile holds BFD timers, for the BGPPeers that name it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec holds the timers.
            properties:
              detectMultiplier:
                description: DetectMultiplier is the number of lost packets that ends
                  a session.
                format: int64
                type: integer
              echoInterval:
                description: EchoInterval is the shortest gap between echo packets,
                  in ms.
                format: int64
                type: integer
              echoMode:
                description: 'EchoMode is not supported: the session runs without
                  echo packets, and says so.'
                type: boolean
              minimumTtl:
                description: MinimumTTL is the lowest TTL that a multi-hop session
                  accepts.
                format: int64
                type: integer
              passiveMode:
                description: PassiveMode leaves the first packet to the peer.
                type: boolean
              receiveInterval:
                description: ReceiveInterval is the shortest gap between received
                  packets, in ms.
                format: int64
                type: integer
              transmitInterval:
                description: TransmitInterval is the shortest gap between sent packets,
                  in ms.
                format: int64
                type: integer
            type: object
          status:
            description: Status is always empty.
            type: object
        type: object
    served: true
    storage: true
