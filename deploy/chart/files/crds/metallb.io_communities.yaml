---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: communities.metallb.io
spec:
  group: metallb.io
  names:
    kind: Community
    listKind: CommunityList
    plural: communities
    singular: community
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Community gives names to BGP communities, for advertisements
          to use.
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
            description: Spec holds the aliases.
            properties:
              communities:
                description: |-
                  Communities lists the aliases. No two Community objects may define the
                  same name.
                items:
                  description: CommunityAlias is a name for one community.
                  properties:
                    name:
                      description: Name is what an advertisement writes in place of
                        the value.
                      type: string
                    value:
                      description: Value is A:B (16 bits each) or large:A:B:C (32
                        bits each).
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
            type: object
          status:
            description: Status is always empty.
            type: object
        type: object
    served: true
    storage: true
