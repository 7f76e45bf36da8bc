//! The arguments of `bench`, which follow those of nccl-tests.

use std::path::PathBuf;

use clap::builder::TypedValueParser;
use clap::value_parser;
use gin_tools::bench::{BenchOptions, Measure};
use strum::VariantNames;

use super::groups::one_of;
use super::tools::JobFlags;
use super::values::{bytes, one};

const MAX_ROUNDS: u64 = 100_000;
const USUAL_MOST_BYTES: u64 = 2 << 20;

#[derive(Clone, Debug, clap::Args)]
pub struct BenchArgs {
    /// What to measure [default: all]
    #[arg(value_name = "MEASURE", ignore_case = true, value_parser = measure(), conflicts_with = "pairs")]
    pub measures: Vec<Measure>,
    /// The smallest size; K, M and G are powers of 1024
    #[arg(short = 'b', long, value_name = "SIZE", default_value = "8", value_parser = bytes)]
    pub minbytes: u64,
    /// The largest size [default: 2M, or the smallest if that is larger]
    #[arg(short = 'e', long, value_name = "SIZE", value_parser = bytes)]
    pub maxbytes: Option<u64>,
    /// The factor from one size to the next
    #[arg(short = 'f', long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u64).range(2..=1 << 32))]
    pub stepfactor: u64,
    /// Add this to each size, in place of a factor
    #[arg(short = 'i', long, value_name = "SIZE", value_parser = bytes, conflicts_with = "stepfactor")]
    pub stepbytes: Option<u64>,
    /// GPUs for each rank, as nccl-tests takes it; only 1
    #[arg(short = 'g', long, value_name = "1", value_parser = one)]
    ngpus: Option<u8>,
    /// Threads for each rank, as nccl-tests takes it; only 1
    #[arg(short = 't', long, value_name = "1", value_parser = one)]
    nthreads: Option<u8>,
    /// Accepted as in nccl-tests; the data is always checked, outside the timed rounds
    #[arg(short = 'c', long, value_name = "N")]
    check: Option<u32>,
    /// Timed rounds
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..=MAX_ROUNDS))]
    pub iters: u64,
    /// Rounds of warm-up
    #[arg(short = 'w', long, alias = "warmup_iters", value_name = "N", default_value_t = 5, value_parser = value_parser!(u64).range(0..=MAX_ROUNDS))]
    pub warmup_iters: u64,
    /// The numbers of contexts that a stream uses
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "1,4", value_parser = value_parser!(u8).range(1..=32))]
    pub contexts: Vec<u8>,
    /// The numbers of threads that post a stream, on each context
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "32", value_parser = value_parser!(u32).range(1..=512))]
    pub threads: Vec<u32>,
    /// Measure every pair of ranks, in parallel rounds, and name the hosts or links that fail or are slow
    #[arg(long)]
    pub pairs: bool,
    /// Make the soft NIC do nothing, which leaves the library's own cost
    #[arg(long, conflicts_with = "pairs")]
    pub inert: bool,
    /// The plot [default: beside the report]
    #[arg(long, value_name = "PATH")]
    pub svg: Option<PathBuf>,
    #[command(flatten)]
    pub(super) job: JobFlags,
}

impl BenchArgs {
    pub fn options(&self) -> BenchOptions {
        BenchOptions {
            measures: self.measures.clone(),
            least_bytes: self.minbytes,
            most_bytes: self.maxbytes.unwrap_or(USUAL_MOST_BYTES.max(self.minbytes)),
            factor: self.stepfactor,
            increment: self.stepbytes,
            contexts: self.contexts.iter().map(|&count| count.into()).collect(),
            threads: self.threads.clone(),
            warm_up: self.warmup_iters,
            rounds: self.iters,
            pairs: self.pairs,
            inert: self.inert,
        }
    }
}

fn measure() -> impl TypedValueParser<Value = Measure> {
    one_of(Measure::VARIANTS.iter().copied()).try_map(|name| name.parse::<Measure>())
}
