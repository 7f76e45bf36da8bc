//! The command that repeats part of a run.

#[derive(Clone, Debug, Default)]
pub struct Rerun {
    /// All up to the executable: the user's variables, the launcher and the hosts.
    pub launch: String,
    /// The flags that have to be repeated, each after a space.
    pub flags: String,
    /// The program that `check` has run, and its arguments, quoted for a shell.
    pub program: Option<String>,
}

impl Rerun {
    pub fn of_case(&self, id: &str, seed: u64) -> String {
        match &self.program {
            None => self.line(&format!("--exact {id} --seed {seed}")),
            Some(program) => {
                format!("{} -- {program}", self.line(&format!("--seed {seed} --repeat 1")))
            }
        }
    }

    /// `arguments` say what to run, and are quoted for a shell already.
    pub fn line(&self, arguments: &str) -> String {
        format!("  rerun: {} {arguments}{}", self.launch, self.flags)
    }
}
