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
subject=()
previous=
for argument; do
  if [[ $argument =~ ^--(target|lib|device|nic|backend)(=|$) ||
    $previous =~ ^--(target|lib|device|nic|backend)$ ]]; then
    subject+=("$argument")
  fi
  previous=$argument
done

# The cases are the verdict; the doctor's page is kept to explain it.
srun --mpi="${MPI_TYPE:-pmix}" "$gin_tests" doctor "${subject[@]}" --json "$reports/doctor.json" || true
# Between hosts a library is tested on the system's NIC, unless --nic names another.
srun --mpi="${MPI_TYPE:-pmix}" "$gin_tests" --require @core \
  --json "$reports/report.json" --junit "$reports/junit.xml" --html "$reports/report.html" "$@"
