# Copy to .github/workflows/. The runner needs a GPU, Open MPI, nvcc, NCCL and gin-tests on PATH.
name: GIN

on: [push, pull_request]

permissions:
  contents: read

jobs:
  gin-tests:
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      - name: Run the cases
        run: >-
          mpirun -np 2 gin-tests --target nccl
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
