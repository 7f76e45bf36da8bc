# Add to .gitlab-ci.yml. The runner needs a GPU, Open MPI, nvcc, NCCL and gin-tests on PATH.
gin-tests:
  tags: [gpu]
  timeout: 30 minutes
  variables:
    OMPI_ALLOW_RUN_AS_ROOT: "1"
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"
  script:
    - mpirun -np 2 gin-tests --target nccl --json gin/report.json --junit gin/junit.xml --html gin/report.html
  after_script:
    - if [ "$CI_JOB_STATUS" = failed ]; then mpirun -np 2 gin-tests doctor --json gin/doctor.json || true; fi
  artifacts:
    when: always
    paths: [gin/]
    reports:
      junit: gin/junit.xml
