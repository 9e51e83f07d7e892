#!/bin/sh
# Usage: node.sh FOLDER CGROUP...
# The cluster's programs, as process 1 of new namespaces. Each CGROUP is one that it may fill.
set -eu
folder=$1
shift
cd "$folder"

# What the kubelet and containerd write stays in the test's folder.
for cgroup; do
  hierarchy=$(echo "$cgroup" | cut -d/ -f5)
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then hierarchy=; fi
  mount --bind "$cgroup" "/sys/fs/cgroup/$hierarchy"
done
echo 'nameserver 127.0.0.1' >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
mount -t tmpfs tmpfs /run
for place in /var/lib /var/log; do
  mkdir -p "scratch$place"
  mount --bind "scratch$place" "$place"
done

# The kubelet would change these for the whole machine. Those in net/ belong to the namespace.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=scratch/$(basename "${setting%=*}")
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
hostname node

start() { "$@" >"$1.log" 2>&1 & }
start etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 \
  --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
start containerd --config containerd.toml
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --tls-cert-file server.crt \
  --tls-private-key-file server.key --token-auth-file tokens.csv --authorization-mode RBAC \
  --service-account-key-file server.key --service-account-signing-key-file server.key \
  --service-account-issuer https://127.0.0.1:6443 --advertise-address 10.99.0.1 \
  --service-cluster-ip-range 10.98.0.0/24 --kubelet-preferred-address-types InternalIP
for image in *.image.tar; do
  until ctr -n k8s.io images import "$image" >ctr.log 2>&1; do sleep 0.5; done
done
until kubectl --kubeconfig admin.json get --raw /readyz >/dev/null 2>&1; do sleep 1; done
start kube-controller-manager --kubeconfig admin.json --leader-elect=false --secure-port 0 \
  --service-account-private-key-file server.key --root-ca-file server.crt \
  --flex-volume-plugin-dir volume-plugins
start kube-scheduler --kubeconfig admin.json --leader-elect=false --secure-port 0
start kubelet --kubeconfig admin.json --config kubelet.json --node-ip 10.99.0.1
wait
