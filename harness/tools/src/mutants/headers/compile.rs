//! Making the mutants: finding the sites, and compiling each kernel that reaches one with it broken.

use anyhow::{Context, Result, ensure};
use gin_api::Backend;
use gin_api::kernel::{DeviceCode, Kernel};
use gin_device::{Builder, Edit, in_parallel};
use gin_report::progress::CompilerProgress;

use crate::mutants::headers::reach::Reach;
use crate::mutants::headers::sites::{Mutation, Site, sites};

pub struct Mutant {
    pub site: Site,
    /// Whether some kernel has code from its lines.
    pub is_reached: bool,
    /// The kernels whose machine code it changes, or why one does not compile.
    pub changed: Result<Vec<&'static Kernel>, String>,
}

/// Leaves every mutant of `kernels` in the cache, where the workers find it.
pub fn compile(
    builder: &Builder,
    backend: Backend,
    kernels: &[&'static Kernel],
) -> Result<Vec<Mutant>> {
    let headers =
        builder.headers().context("--headers needs a vendor's library, and not the reference")?;
    ensure!(
        builder.has_lines(),
        "--headers needs nvcc, which tells the lines that a kernel reaches"
    );
    let own = headers
        .backends
        .get(&backend.0)
        .with_context(|| format!("--headers does not know the {backend} backend"))?;
    let mut all = Vec::new();
    for file in &own.files {
        all.extend(sites(file, &headers.read(file)?));
    }
    // Another library's code, whose own fences would double the time.
    if let Some(file) = &own.doorbell_file {
        let found = sites(file, &headers.read(file)?).into_iter();
        all.extend(found.filter(|site| site.mutation == Mutation::DropDoorbell));
    }
    ensure!(!all.is_empty(), "no synchronisation was found in the headers of {}", headers.name);

    let progress = CompilerProgress::default();
    let progress = |done, total| progress.show(done, total);
    let machine_code = |edit: &Edit, kernel| {
        let (path, _) =
            builder.with_edit(edit.clone()).image(backend, &[DeviceCode::Kernel(kernel)])?;
        anyhow::Ok(std::fs::read(path)?)
    };
    let clean = in_parallel(kernels, &progress, |&kernel| {
        let reach = Reach::of(&builder.with_edit(Edit::default()).lines(backend, kernel)?);
        Ok((kernel, reach, machine_code(&Edit::default(), kernel)?))
    })?;
    let pairs = all
        .iter()
        .flat_map(|site| clean.iter().filter(|it| it.1.includes(site)).map(move |it| (site, it)));
    let pairs: Vec<_> = pairs.collect();
    let differs = in_parallel(&pairs, &progress, |(site, (kernel, _, clean))| {
        Ok(machine_code(&site.edit, kernel)
            .map(|code| code != *clean)
            .map_err(|error| format!("{error:#}")))
    })?;
    let mutant = |site: &Site| {
        let own = || pairs.iter().zip(&differs).filter(|((of, _), _)| *of == site);
        let changed = own().filter(|(_, differs)| **differs != Ok(false));
        let changed = changed.map(|((_, (kernel, ..)), differs)| differs.clone().map(|_| *kernel));
        Mutant {
            site: site.clone(),
            is_reached: own().next().is_some(),
            changed: changed.collect(),
        }
    };
    Ok(all.iter().map(mutant).collect())
}
