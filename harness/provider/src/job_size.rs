//! How many ranks a job has, as its launcher tells.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobSize {
    pub ranks: usize,
    pub on_this_host: usize,
}
