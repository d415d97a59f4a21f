#!/bin/sh
# Copies the CRDs into the chart, and renders the plain manifests from it. `make generate` runs this.
set -eu
helm=$1
cd "$(dirname "$0")"

rm -rf chart/crds chart/files/crds manifests
mkdir -p chart/crds chart/files/crds manifests
cp ../crds/bases/*purelb.io_* chart/crds/
cp ../crds/bases/metallb.io_* ../crds/bases/kaas.mirantis.com_* chart/files/crds/

# render TEMPLATE [FLAG...]
render() {
	name=$1
	shift
	"$helm" template purelb chart --namespace purelb-system --set image.tag=VERSION \
		--show-only "templates/$name.yaml" "$@" >"manifests/$name.yaml"
}
render rbac
render daemonset
render metallb --set metallb.enabled=true
render metallb-config --set metallbConfig.enabled=true
render ucloud --set ucloud.enabled=true
