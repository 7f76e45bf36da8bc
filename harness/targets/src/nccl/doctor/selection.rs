//! The lists by which `NCCL_IB_HCA` and its like choose devices.

/// Prefixes with optional ports, whole names after `=`, and the opposite after `^`.
pub struct Selection<'a> {
    pub excludes: bool,
    pub entries: Vec<Entry<'a>>,
}

pub struct Entry<'a> {
    /// As it was written.
    pub text: &'a str,
    pub name: &'a str,
    port: Option<u32>,
    is_exact: bool,
}

impl<'a> Selection<'a> {
    pub fn parse(list: &'a str) -> Self {
        let (excludes, list) = list.strip_prefix('^').map_or((false, list), |rest| (true, rest));
        let (is_exact, list) = list.strip_prefix('=').map_or((false, list), |rest| (true, rest));
        Self { excludes, entries: Entry::all_in(list, is_exact) }
    }

    /// Without a `port`, any that an entry names will do.
    pub fn takes(&self, name: &str, port: Option<&str>) -> bool {
        let is_listed =
            self.entries.is_empty() || self.entries.iter().any(|it| it.matches(name, port));
        is_listed != self.excludes
    }
}

impl<'a> Entry<'a> {
    pub fn all_in(list: &'a str, is_exact: bool) -> Vec<Self> {
        let entry = |text: &'a str| {
            let mut fields = text.split(':');
            let name = fields.next().filter(|name| !name.is_empty())?;
            let port = fields.next().and_then(|port| port.trim().parse().ok());
            Some(Self { text, name, port, is_exact })
        };
        list.split(',').filter_map(entry).collect()
    }

    pub fn matches(&self, name: &str, port: Option<&str>) -> bool {
        let ports = self.port.zip(port.and_then(|port| port.parse::<u32>().ok()));
        (name == self.name || !self.is_exact && name.starts_with(self.name))
            && ports.is_none_or(|(wanted, port)| wanted == port)
    }
}
