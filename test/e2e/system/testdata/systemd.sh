#!/bin/bash
# Boots systemd on a root of its own, in memory. It is the first process of its own mount, PID and cgroup namespaces.
# The machine's /usr is seen through an overlay, without its units: they would clean /tmp and set sysctls.
# Usage: systemd.sh DIR
set -eu
dir=$1
mkdir -p "$dir"/{root,upper,work}
read -r pid _ </proc/self/stat # As the test sees it.
echo "$pid" >"$dir/pid"

mount -t tmpfs -o mode=755 none "$dir/root"
cd "$dir/root"
units=etc/systemd/system
mkdir -p usr $units etc/systemd/journald.conf.d proc sys dev run tmp var/{tmp,log,lib/dpkg/{info,updates}} files old
touch var/lib/dpkg/status
ln -s ../run var/run
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
mount -t overlay -o "lowerdir=/usr,upperdir=$dir/upper,workdir=$dir/work" none usr
cp /usr/lib/systemd/system/systemd-journald.{service,socket} $units/
mount -t tmpfs -o mode=755 none usr/lib/systemd/system
mount -t tmpfs -o mode=755 none usr/lib/systemd/system-generators
mount --bind -o ro "$FILES" files
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro none sys
mount -t cgroup2 none sys/fs/cgroup
mount -t tmpfs -o mode=755 none dev
for name in null zero full random urandom tty; do touch dev/$name && mount --bind /dev/$name dev/$name; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 none dev/pts
ln -s pts/ptmx dev/ptmx

echo root:x:0:0::/:/bin/sh >etc/passwd
echo root:x:0: >etc/group
cp /etc/os-release etc/
printf '[Journal]\nReadKMsg=no\nAudit=\n' >etc/systemd/journald.conf.d/lab.conf
for target in sysinit basic multi-user; do echo '[Unit]' >$units/$target.target; done
printf '[Unit]\nWants=systemd-journald.service multi-user.target network-online.target\n' >$units/default.target
printf '[Unit]\nWants=network.service\nAfter=network.service\n' >$units/network-online.target
# As on a real host, the link goes down when the network's unit stops.
cat >$units/network.service <<END
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/true
ExecStop=/usr/bin/env ip link set eth0 down
END
# Starting this stops every unit in order. No last step follows, which would ask the kernel to power off.
printf '[Unit]\nDefaultDependencies=no\n' >$units/shutdown.target

pivot_root . old
umount --lazy /old
mount --make-rshared /
exec env -i container=lab SYSTEMD_UNIT_PATH=/$units:/usr/lib/systemd/system \
	/usr/bin/setpriv --bounding-set -sys_time,-sys_module,-sys_boot /lib/systemd/systemd
