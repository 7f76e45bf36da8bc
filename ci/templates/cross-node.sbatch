#!/usr/bin/env bash
# GIN between hosts, on the cluster's own network. Adjust the partition and the counts, then:
#
#   sbatch cross-node.sbatch [GIN_TESTS_ARGUMENTS...]
#
#SBATCH --job-name=gin-tests
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --time=00:30:00
set -euo pipefail

gin_tests=${GIN_TESTS:-gin-tests}
reports=gin-tests-$SLURM_JOB_ID

# The doctor takes those arguments that say what is tested, and no filter.
subject=(--nic system)
previous=
for argument; do
  if [[ $argument =~ ^--(target|lib|device|nic|backend|emulate)(=|$) ||
    $previous =~ ^--(target|lib|device|nic|backend|emulate)$ ]]; then
    subject+=("$argument")
  fi
  previous=$argument
done

# The cases are the verdict; the doctor's page is kept to explain it.
srun --mpi="${MPI_TYPE:-pmix}" "$gin_tests" doctor "${subject[@]}" --json "$reports/doctor.json" || true
# With --nic system, nodes that have no GPU or no NIC cannot pass on a stand-in.
srun --mpi="${MPI_TYPE:-pmix}" "$gin_tests" --nic system --require @core \
  --json "$reports/report.json" --junit "$reports/junit.xml" --html "$reports/report.html" "$@"
