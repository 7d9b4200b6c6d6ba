#!/usr/bin/env bash
# Submits a run as a Slurm job array, and a job that merges its shards. It prints the second job's number.
#
#   ci/recipes/slurm.sh SHARDS FOLDER [FLAG]...     the flags go to `crossref run`
#
# Every node must see FOLDER, the working folder and $CROSSREF (default: crossref). Ask for resources as for any
# job, with SBATCH_PARTITION, SBATCH_GPUS_PER_NODE and the like, or with SHARD_OPTIONS='--cpus-per-task=8 --mem=16G'.
# The merge asks for no GPU, and leaves a GPU's partition to the shards. MERGE_OPTIONS='--partition=cpu' gives it one.
# With WAIT=1 it waits, and exits as the merge does. The reports are FOLDER/report.{json,html,xml,md}.
set -euo pipefail

if [ $# -lt 2 ] || ! [[ $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 SHARDS FOLDER [FLAG]..." >&2
  exit 2
fi
shards=$1
mkdir -p "$2"
folder=$(realpath "$2")
shift 2
crossref=$(command -v "${CROSSREF:-crossref}") || { echo "$0: there is no program ${CROSSREF:-crossref}; set CROSSREF" >&2; exit 2; }
read -ra shard_options <<<"${SHARD_OPTIONS:-}"
read -ra merge_options <<<"${MERGE_OPTIONS:-}"
# An earlier run's report must not stand in for a shard that never ran, nor its journal be resumed.
rm -f "$folder"/shard-*.json{,.journal} "$folder"/report.{json,html,xml,md}

# A shard that is preempted or requeued goes on from its journal.
array=$(sbatch --parsable --job-name=crossref --array="1-$shards" --requeue --open-mode=append \
  --output="${folder//%/%%}/shard-%a.log" "${shard_options[@]}" /dev/stdin "$crossref" "$folder" "$shards" "$@" <<'JOB'
#!/bin/sh
crossref=$1 folder=$2 shards=$3
shift 3
exec "$crossref" run "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --resume \
  --json "$folder/shard-$SLURM_ARRAY_TASK_ID.json" --failures "$folder/failures"
JOB
)

for_gpus=("${!SBATCH_GPU@}" "${!SBATCH_GRES@}" "${!SBATCH_TRES_@}" "${!SBATCH_MEM_PER_GPU@}" "${!SBATCH_CPUS_PER_GPU@}")
if [ ${#for_gpus[@]} -gt 0 ] || [[ " ${SHARD_OPTIONS:-} ${SBATCH_PARTITION:-}" =~ gpu|GPU|\ -G ]]; then
  unset "${for_gpus[@]}" SBATCH_PARTITION SBATCH_CONSTRAINT SBATCH_QOS SBATCH_RESERVATION
fi
# It runs however the shards end, since one that finds a failure exits with 1.
sbatch --parsable ${WAIT:+--wait} --job-name=crossref-merge --dependency="afterany:${array%%;*}" \
  --output="${folder//%/%%}/merge.log" "${merge_options[@]}" /dev/stdin "$crossref" "$folder" <<'JOB'
#!/bin/sh
exec "$1" report merge "$2"/shard-*.json --failures "$2/failures" \
  --json "$2/report.json" --html "$2/report.html" --junit "$2/report.xml" --markdown "$2/report.md"
JOB
