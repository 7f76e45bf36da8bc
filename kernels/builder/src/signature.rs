//! Finding the kernels of a file, and their parameters.

use anyhow::{Context, Result, bail};

use crate::api::KernelApi;

#[derive(Debug, PartialEq)]
pub struct Signature {
    pub name: String,
    /// The C++ type and the name of each.
    pub parameters: Vec<(String, String)>,
}

impl Signature {
    pub fn symbol(&self) -> String {
        format!("gin_run_{}", self.name)
    }

    pub fn has_barrier(&self) -> bool {
        self.parameters.iter().any(|(kind, _)| kind == "Barrier")
    }
}

pub fn rust_type(api: &KernelApi, of: &str) -> Result<String> {
    Ok(match of {
        "bool" => of.into(),
        "uint32_t" => "u32".into(),
        "uint64_t" => "u64".into(),
        _ if api.types.contains(&of) => format!("gin_api::kernel::{of}"),
        _ if api.shmem_types.contains(&of) => format!("gin_api::shmem::{of}"),
        _ => {
            let others = [api.types, api.shmem_types].concat().join(", ");
            bail!("{of} is not one of bool, uint32_t, uint64_t, {others}")
        }
    })
}

pub fn signatures(api: &KernelApi, source: &str) -> Result<Vec<Signature>> {
    let read = |(at, _): (usize, _)| {
        let line = source[..at].matches('\n').count() + 2;
        signature(api, &source[at + api.opening.len()..]).with_context(|| format!("in line {line}"))
    };
    source.match_indices(api.opening).map(read).collect()
}

fn signature(api: &KernelApi, text: &str) -> Result<Signature> {
    let mut parts = text.split_once(')').context("the parameters have no end")?.0.split(',');
    let name = parts.next().unwrap_or_default().trim().to_owned();
    let parameter = |part: &str| match part.split_whitespace().collect::<Vec<_>>()[..] {
        [kind, name] => rust_type(api, kind).map(|_| (kind.to_owned(), name.to_owned())),
        _ => bail!("`{}` is not a type and a name", part.trim()),
    };
    Ok(Signature { name, parameters: parts.map(parameter).collect::<Result<_>>()? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::GIN;

    #[test]
    fn parameters_may_span_lines_and_comments_hold_no_kernel() {
        let found = signatures(
            &GIN,
            "// CASE_KERNEL(no, int x)\nCASE_KERNEL(copy, Span to,\n  bool late) {}",
        );
        let parameters = vec![("Span".into(), "to".into()), ("bool".into(), "late".into())];
        assert_eq!(found.unwrap(), [Signature { name: "copy".into(), parameters }]);
    }

    #[test]
    fn a_bad_parameter_is_named_with_its_line() {
        for (parameter, complaint) in
            [("float x", "float is not one of"), ("const Span& x", "`const Span& x` is not a type")]
        {
            let error = signatures(&GIN, &format!("\n\nCASE_KERNEL(a, {parameter})")).unwrap_err();
            assert!(
                format!("{error:#}").starts_with(&format!("in line 3: {complaint}")),
                "{error:#}"
            );
        }
    }
}
