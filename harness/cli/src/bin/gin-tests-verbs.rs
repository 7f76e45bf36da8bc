//! The library that stands for `libibverbs` and `libmlx5` under `--nic soft-ib`. It is built as
//! `gin-tests-plugin` is, and the same limits hold for code here.

#![no_main]

use gin_nic::verbs::mapping_hooks::NextAllocator;
use gin_nic::verbs::preload::Host;

#[global_allocator]
static ALLOCATOR: NextAllocator = NextAllocator;

static HOST: Host =
    Host { richer: gin_preload::plugin::FILE_NAME, install: || gin_preload::plugin::start(None) };

gin_nic::define_exports!();
gin_nic::define_cuda_hooks!();
gin_nic::define_sysfs!();
gin_nic::define_mapping_hooks!();
