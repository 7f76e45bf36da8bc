# Add to .gitlab-ci.yml. The runner needs a GPU, Open MPI, nvcc, NCCL and gin-tests on PATH.
gin-tests:
  tags: [gpu]
  timeout: 30 minutes
  variables:
    OMPI_ALLOW_RUN_AS_ROOT: "1"
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"
  script:
    # The cases left out need two hosts, four ranks, or settings that NCCL 2.30.3 removed.
    - mpirun -np 2 gin-tests --target nccl --require @core --skip cross_node --skip 'collective::' --skip setup::oversized --json gin/report.json --junit gin/junit.xml --html gin/report.html
  after_script:
    - if [ "$CI_JOB_STATUS" = failed ]; then mpirun -np 2 gin-tests doctor --json gin/doctor.json || true; fi
  artifacts:
    when: always
    paths: [gin/]
    reports:
      junit: gin/junit.xml
