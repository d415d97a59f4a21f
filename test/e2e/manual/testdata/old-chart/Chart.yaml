# Stands in for PureLB's chart, so that there is a release whose values can be read.
apiVersion: v2
name: purelb
version: 0.13.0
