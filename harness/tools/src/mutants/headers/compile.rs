//! Making the mutants: finding the sites, and compiling the code that reaches one with it broken.

use anyhow::{Context, Result, ensure};
use gin_api::Backend;
use gin_api::kernel::DeviceCode;
use gin_device::{BackendHeaders, Builder, Edit, Headers, in_parallel};
use gin_report::progress::CompilerProgress;
use itertools::Itertools;

use crate::mutants::headers::logic::logic_sites;
use crate::mutants::headers::reach::Reach;
use crate::mutants::headers::sites::{Mutation, Site, sites};

/// How many of the places at which logic can be broken are tried, and the seed that picks them.
#[derive(Clone, Copy)]
pub struct Sample {
    pub size: usize,
    pub seed: u64,
}

pub struct Mutant {
    pub site: Site,
    /// Whether some code comes from its lines.
    pub is_reached: bool,
    /// The code whose machine code it changes, or why some does not compile.
    pub changed: Result<Vec<DeviceCode>, String>,
}

/// A kernel or a family of the interpreter, as clean headers make it.
struct Clean {
    code: DeviceCode,
    reach: Reach,
    machine_code: Vec<u8>,
}

struct Workshop<'a> {
    builder: &'a Builder,
    backend: Backend,
    progress: CompilerProgress,
}

/// Leaves every mutant of `code` in the cache, where the workers find it.
pub fn compile(
    builder: &Builder,
    backend: Backend,
    code: &[DeviceCode],
    sample: Sample,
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
    let of_order = sites_of_order(headers, own)?;
    ensure!(
        !of_order.is_empty(),
        "no synchronisation was found in the headers of {}",
        headers.name
    );

    let workshop = Workshop { builder, backend, progress: CompilerProgress::default() };
    let is_needed = |it: &DeviceCode| sample.size > 0 || it.kernel().is_some();
    let clean = workshop.clean(&code.iter().copied().filter(is_needed).collect_vec())?;
    // The interpreter's own synchronisation would repair the library's.
    let kernels = clean.iter().filter(|it| it.code.kernel().is_some()).collect_vec();
    let mut mutants = workshop.mutants(&of_order, &kernels)?;

    // The order does not depend on the code, so that a narrower run tries some of the same places.
    let (mut of_logic, clean) = (sites_of_logic(headers, own)?, clean.iter().collect_vec());
    fastrand::Rng::with_seed(sample.seed).shuffle(&mut of_logic);
    let mut reached = of_logic.into_iter().filter(|site| reaching(&clean, site).next().is_some());
    let wanted = mutants.len().saturating_add(sample.size);
    loop {
        let more = reached.by_ref().take(wanted - mutants.len()).collect_vec();
        if more.is_empty() {
            return Ok(mutants);
        }
        mutants
            .extend(workshop.mutants(&more, &clean)?.into_iter().filter(|it| it.changed.is_ok()));
    }
}

fn sites_of_order(headers: &Headers, own: &BackendHeaders) -> Result<Vec<Site>> {
    let mut all = Vec::new();
    for file in &own.files {
        all.extend(sites(file, &headers.read(file)?));
    }
    // Another library's code, whose own fences would double the time.
    if let Some(file) = &own.doorbell_file {
        let found = sites(file, &headers.read(file)?).into_iter();
        all.extend(found.filter(|site| site.mutation == Mutation::DropDoorbell));
    }
    Ok(all)
}

fn sites_of_logic(headers: &Headers, own: &BackendHeaders) -> Result<Vec<Site>> {
    let files = own.files.iter().cloned().chain(headers.files_in(&own.folder)?).unique();
    files.map(|file| Ok(logic_sites(&file, &headers.read(&file)?))).flatten_ok().collect()
}

fn reaching<'a>(clean: &[&'a Clean], site: &Site) -> impl Iterator<Item = &'a Clean> {
    clean.iter().copied().filter(|it| it.reach.includes(site))
}

/// `edit`, made in those of `code` that are families too.
fn also_in(code: &[DeviceCode], edit: &Edit) -> Edit {
    let name = |code: &DeviceCode| match code {
        DeviceCode::Family(family) => Some(family.name().to_owned()),
        DeviceCode::Kernel(_) => None,
    };
    Edit { families: code.iter().filter_map(name).collect(), ..edit.clone() }
}

impl Mutant {
    /// What the workers are to compile with.
    pub fn edit(&self) -> Edit {
        also_in(self.changed.as_deref().unwrap_or_default(), &self.site.edit)
    }
}

impl Workshop<'_> {
    fn clean(&self, code: &[DeviceCode]) -> Result<Vec<Clean>> {
        let builder = self.builder.with_edit(also_in(code, &Edit::default()));
        in_parallel(code, &|done, total| self.progress.show(done, total), |&code| {
            let reach = Reach::of(&builder.lines(self.backend, code)?);
            Ok(Clean { code, reach, machine_code: builder.machine_code(self.backend, code)? })
        })
    }

    /// One for each of `sites`.
    fn mutants(&self, sites: &[Site], clean: &[&Clean]) -> Result<Vec<Mutant>> {
        let pairs_of = |site| reaching(clean, site).map(move |clean| (site, clean));
        let pairs = sites.iter().flat_map(pairs_of).collect_vec();
        let progress = |done, total| self.progress.show(done, total);
        let differs = in_parallel(&pairs, &progress, |(site, clean)| {
            let builder = self.builder.with_edit(also_in(&[clean.code], &site.edit));
            let made = builder.machine_code(self.backend, clean.code);
            Ok(made.map(|it| it != clean.machine_code).map_err(|error| format!("{error:#}")))
        })?;
        let mutant = |site: &Site| {
            let own = || pairs.iter().zip(&differs).filter(|((of, _), _)| *of == site);
            let changed = own().filter(|(_, differs)| **differs != Ok(false));
            let changed = changed.map(|((_, clean), differs)| differs.clone().map(|_| clean.code));
            Mutant {
                site: site.clone(),
                is_reached: own().next().is_some(),
                changed: changed.collect(),
            }
        };
        Ok(sites.iter().map(mutant).collect())
    }
}
