//! The library that stands for `libibverbs` and `libmlx5` under `--nic soft-ib`. It is built as
//! `gin-tests-plugin` is, and the same limits hold for code here.

#![no_main]

use gin_verbs::preload::Host;

static HOST: Host =
    Host { richer: gin_exec::plugin::FILE_NAME, install: || gin_exec::plugin::start(None) };

gin_verbs::define_exports!();
