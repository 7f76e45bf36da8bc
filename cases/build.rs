//! Builds the kernels that lie beside the Rust files, and lists the groups of cases.

use std::path::Path;
use std::{env, fs};

fn main() -> anyhow::Result<()> {
    gin_kernel_build::build("src")?;
    let (mut groups, root) = (String::new(), fs::read_to_string("src/lib.rs")?);
    for module in root.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')) {
        if fs::read_to_string(format!("src/{module}.rs"))?.contains("pub fn cases()") {
            groups += &format!("{module}::cases, ");
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("groups.rs"), format!("&[{groups}]"))?)
}
