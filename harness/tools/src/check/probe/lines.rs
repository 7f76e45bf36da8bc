//! From an instruction to the program's own line.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::attribution::Attribution;
use super::instruction::Image;
use super::table::sequence_at;

/// The headers of NCCL, CUDA and C++. The program may have been built on another machine, so they are
/// known by their names.
static OF_LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    let folders =
        r"nccl_device|cccl|cooperative_groups|include/(crt|cub|thrust|c\+\+|cuda/(std|__\w+))";
    let files = r"nccl\w*|cooperative_groups|sm_\d+_\w+|(cuda|device|vector)_\w+";
    Regex::new(&format!(r"(^|/)(({folders})/|include/+(({files})\.h(pp)?|cuda/\w+)$)"))
        .expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
}

/// For the instruction at offset `at` of the cubin, innermost first. Where every line is a library's,
/// it gives the outermost. A table that is missing or damaged gives none.
pub fn own_lines(image: Image, at: usize) -> Vec<Line> {
    let Ok(sequence) = &sequence_at(image.cubin, at) else { return Vec::new() };
    let is_of_library = sequence.files.iter().map(|file| OF_LIBRARY.is_match(file)).collect();
    let call = Attribution { image, sequence, is_of_library }.call_of(at).into_iter();
    call.filter_map(|(file, line)| Some(Line { file: sequence.files.get(file)?.clone(), line }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_headers_of_nccl_and_cuda_are_told_from_a_programs_own() {
        let libraries = [
            "/opt/nccl/include/nccl_device/impl/../gin/gin_device_common.h",
            "/usr/include/nccl_device.h",
            "/usr/local/cuda/bin/../targets/x86_64-linux/include/sm_32_intrinsics.hpp",
            "/venv/nvidia/cu13/bin/..//include/device_atomic_functions.hpp",
            "/usr/local/cuda/include/cccl/cuda/std/__atomic/types/base.h",
            "/usr/local/cuda-12.8/include/cuda/__ptx/instructions/cp_async_bulk.h",
            "/usr/local/cuda-12.8/include/cuda/atomic",
            "/usr/local/cuda/include/cuda_pipeline_helpers.h",
            "/usr/local/cuda/include/cooperative_groups/details/async.h",
        ];
        let own = [
            "/home/me/nccl-tests/src/alltoall.cu",
            "/home/me/cuda/ring.cu",
            "/home/me/include/cuda/ring.cuh",
            "/home/me/device_ring.h",
            "/home/me/nccl/examples/06_device_api/main.cu",
            "/venv/deep_ep/include/deep_ep/common/comm.cuh",
        ];
        assert_eq!(libraries.map(|file| OF_LIBRARY.is_match(file)), [true; 9]);
        assert_eq!(own.map(|file| OF_LIBRARY.is_match(file)), [false; 6]);
    }
}
