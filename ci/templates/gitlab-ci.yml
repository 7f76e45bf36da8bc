# Add to .gitlab-ci.yml. The runner needs a GPU, an RDMA NIC, Open MPI, nvcc, NCCL and gin-tests on PATH.
# On one with no such NIC, put `--nic soft-ib` in place of `--nic system`.
gin-tests:
  tags: [gpu]
  timeout: 30 minutes
  variables:
    OMPI_ALLOW_RUN_AS_ROOT: "1"
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"
  script:
    # The cases left out need two hosts or four ranks.
    - mpirun -np 2 gin-tests --target nccl --nic system --virtual-nodes --require @core --skip cross_node --skip 'collective::' --json gin/report.json --junit gin/junit.xml --html gin/report.html
  after_script:
    - if [ "$CI_JOB_STATUS" = failed ]; then mpirun -np 2 gin-tests doctor --json gin/doctor.json || true; fi
  artifacts:
    when: always
    paths: [gin/]
    reports:
      junit: gin/junit.xml
