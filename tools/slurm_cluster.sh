#!/usr/bin/env bash
# A one-node SLURM cluster on the loopback address, for the tests. Needs root, and Debian's
# slurmctld, slurmd, slurm-client and munge. It touches nothing outside FOLDER.
#
#   tools/slurm_cluster.sh start FOLDER && export SLURM_CONF=FOLDER/slurm.conf
#   tools/slurm_cluster.sh stop FOLDER
set -euo pipefail
action=${1:?start or stop}
mkdir -p "${2:?a folder for the cluster}"
folder=$(realpath "$2")
export SLURM_CONF=$folder/slurm.conf

if [ "$action" = stop ]; then
    timeout 10 scancel --user="$(id -un)" || true
    for daemon in slurmd slurmctld munged; do
        pid=$(cat "$folder/$daemon.pid") || continue
        kill "$pid" || continue
        # The controller writes its state as it ends.
        timeout 5 tail --pid="$pid" --sleep-interval=0.1 -f /dev/null || true
    done
    exit
fi

mkdir -p "$folder"/{state,spool}
(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
munged --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --log-file="$folder/munged.log" --seed-file="$folder/munge.seed"

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$folder/munge.socket
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=test Nodes=node Default=YES State=UP
CONF
slurmctld -c
slurmd -N node

for _ in $(seq 30); do
    if [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then exit; fi
    sleep 1
done
tail "$folder"/*.log >&2
exit 1
