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

# The cases are the verdict; the doctor's page is kept to explain it.
srun --mpi="${MPI_TYPE:-pmix}" "$gin_tests" doctor --json "$reports/doctor.json" || true
srun --mpi="${MPI_TYPE:-pmix}" "$gin_tests" --nic system --require cross_node \
  --json "$reports/report.json" --junit "$reports/junit.xml" --html "$reports/report.html" "$@"
