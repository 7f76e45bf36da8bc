# Copy to .github/workflows/. The runner needs a GPU, an RDMA NIC, Open MPI, nvcc, NCCL and gin-tests on PATH.
# On one with no such NIC, put `--nic soft-ib` in place of `--nic system`.
name: GIN

on: [push, pull_request]

permissions:
  contents: read

jobs:
  gin-tests:
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      # The cases left out need two hosts or four ranks.
      - name: Run the cases
        run: >-
          mpirun -np 2 gin-tests --target nccl --nic system --virtual-nodes
          --require @core --skip cross_node --skip collective::
          --json gin/report.json --junit gin/junit.xml --html gin/report.html
      - name: Explain a failure
        if: failure()
        run: mpirun -np 2 gin-tests doctor --json gin/doctor.json || true
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gin-tests
          path: gin/
