//! The command that repeats part of a run.

#[derive(Clone, Debug, Default)]
pub struct Rerun {
    /// All up to the executable: the user's variables, the launcher and the hosts.
    pub launch: String,
    /// The flags that have to be repeated, each after a space.
    pub flags: String,
}

impl Rerun {
    /// `arguments` say what to run, and are quoted for a shell already.
    pub fn line(&self, arguments: &str) -> String {
        format!("  rerun: {} {arguments}{}", self.launch, self.flags)
    }
}
