#!/bin/bash
# Runs containerd and kubelet. It is the first process of its own mount, PID and cgroup namespaces.
# Usage: kubelet.sh DIR NODE-IP POD-SUBNET IMAGE-TAR...
set -eu
dir=$1 ip=$2 subnet=$3
shift 3
mkdir -p "$dir"/{lib,log,cni}
mount -t proc proc /proc

if [ -n "$CGROUP_V1" ]; then
	mount -t tmpfs none /sys/fs/cgroup
	for controllers in $CGROUP_V1; do
		mkdir "/sys/fs/cgroup/${controllers#name=}"
		mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
	done
else
	# A version 2 cgroup can hand its controllers down only while it has no process of its own.
	mount -t cgroup2 none /sys/fs/cgroup
	mkdir /sys/fs/cgroup/init
	echo $$ >/sys/fs/cgroup/init/cgroup.procs
	sed 's/\</+/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi
mount --bind "$dir/lib" /var/lib
mount --bind "$dir/log" /var/log

# kubelet insists on these, which hold for the whole machine. It gets copies to look at.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	copy=$(mktemp -p "$dir")
	echo "${setting#*=}" >"$copy"
	mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

cat >"$dir/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pod:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$(dirname "$(command -v ptp)")", conf_dir = "$dir/cni"}
END
cat >"$dir/cni/10.conflist" <<END
{"cniVersion": "0.3.1", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$subnet", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: $STATIC_PODS
cgroupDriver: cgroupfs
protectKernelDefaults: true
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END

containerd --config "$dir/containerd.toml" --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
for image; do ctr --namespace k8s.io images import "$image"; done
kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$ip" &
wait -n
