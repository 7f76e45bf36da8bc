//! Finding the mutants that were asked for, and the cases that reach each.

use anyhow::{Context, Result, ensure};
use gin_api::kernel::DeviceCode;
use gin_device::{BackendHeaders, Edit, Headers, in_parallel};
use gin_report::progress::CompilerProgress;
use itertools::Itertools;

use crate::mutants::headers::choice::Choice;
use crate::mutants::headers::logic::logic_sites;
use crate::mutants::headers::rank::{Outline, likeliest_first};
use crate::mutants::headers::reach::Reach;
use crate::mutants::headers::sites::{Mutation, Site, sites};
use crate::mutants::headers::workshop::{Effect, Workshop, also_in};

pub struct Mutant {
    pub site: Site,
    /// Those that have code from its lines.
    pub parts: Vec<DeviceCode>,
    /// The indices of the cases that run one of those, likeliest first.
    pub cases: Vec<usize>,
}

impl Mutant {
    /// What the workers are to compile with.
    pub fn edit(&self) -> Edit {
        also_in(&self.parts, &self.site.edit)
    }

    /// Those of its parts that `case` runs.
    pub fn parts_in(&self, case: &Outline) -> impl Iterator<Item = DeviceCode> {
        self.parts.iter().copied().filter(|part| case.code.contains(part))
    }
}

/// The device code of `cases`, each part once.
pub fn code_of<'a>(cases: impl IntoIterator<Item = &'a Outline>) -> Vec<DeviceCode> {
    let mut code = Vec::new();
    for part in cases.into_iter().flat_map(|case| &case.code) {
        if !code.contains(part) {
            code.push(*part);
        }
    }
    code
}

struct Finder<'a> {
    workshop: &'a Workshop,
    headers: &'a Headers,
    cases: &'a [Outline],
    reach: Vec<(DeviceCode, Reach)>,
    progress: CompilerProgress,
}

pub fn find(workshop: &Workshop, cases: &[Outline], choice: &Choice) -> Result<Vec<Mutant>> {
    let Workshop { builder, backend } = workshop;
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
    let (of_order, of_logic) = (sites_of_order(headers, own)?, sites_of_logic(headers, own)?);
    ensure!(
        !of_order.is_empty(),
        "no synchronisation was found in the headers of {}",
        headers.name
    );
    let (listed, population) = match &choice.places[..] {
        [] if choice.logic_only => (Vec::new(), of_logic),
        [] if choice.logic == 0 => (of_order, Vec::new()),
        [] => (of_order, of_logic),
        places => {
            let mut named = [of_order, of_logic].concat();
            named.retain(|site| places.iter().any(|place| place.has(site)));
            for place in places {
                let exists = named.iter().any(|site| place.has(site));
                ensure!(exists, "{} has no mutant at {place} for {backend}", headers.name);
            }
            (named, Vec::new())
        }
    };

    let breaks_logic = listed.iter().chain(&population).any(|site| site.mutation.is_of_logic());
    let mut code = code_of(cases);
    code.retain(|part| breaks_logic || part.kernel().is_some());
    let progress = CompilerProgress::default();
    let reach = in_parallel(&code, &|done, total| progress.show(done, total), |&part| {
        Ok((part, workshop.reach(part)?))
    })?;
    let finder = Finder { workshop, headers, cases, reach, progress };
    let mut mutants: Vec<_> = listed.into_iter().map(|site| finder.mutant(site)).try_collect()?;
    mutants.extend(finder.sample(population, choice)?);
    Ok(mutants)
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

impl Finder<'_> {
    fn parts_reaching(&self, site: &Site) -> impl Iterator<Item = DeviceCode> {
        let parts = self.reach.iter().filter(|(_, reach)| reach.includes(site)).map(|it| it.0);
        // The interpreter's own synchronisation would repair the library's.
        parts.filter(|part| site.mutation.is_of_logic() || part.kernel().is_some())
    }

    fn mutant(&self, site: Site) -> Result<Mutant> {
        let parts = self.parts_reaching(&site).collect_vec();
        let is_reaching = |case: &Outline| case.code.iter().any(|part| parts.contains(part));
        let reaching = self.cases.iter().positions(is_reaching).collect_vec();
        let text = self.headers.read(&site.edit.file)?;
        let cases = likeliest_first(self.cases, &reaching, &text, site.edit.bytes.end);
        Ok(Mutant { site, parts, cases })
    }

    /// The first of the shuffled `population` that some case reaches, and that compile.
    fn sample(&self, mut population: Vec<Site>, choice: &Choice) -> Result<Vec<Mutant>> {
        // The order does not depend on the code, so that a narrower run tries some of the same places.
        fastrand::Rng::with_seed(choice.seed).shuffle(&mut population);
        population.retain(|site| self.parts_reaching(site).next().is_some());
        let (mut reached, mut sample) = (population.into_iter(), Vec::new());
        loop {
            let more = reached.by_ref().take(choice.logic - sample.len());
            let more: Vec<_> = more.map(|site| self.mutant(site)).try_collect()?;
            if more.is_empty() {
                return Ok(sample);
            }
            let progress = |done, total| self.progress.show(done, total);
            let compiles = in_parallel(&more, &progress, |mutant| self.compiles(mutant))?;
            sample.extend(more.into_iter().zip(compiles).filter(|it| it.1).map(|it| it.0));
        }
    }

    /// Tries the part that is needed first.
    fn compiles(&self, mutant: &Mutant) -> Result<bool> {
        let mut parts = mutant.cases.iter().flat_map(|&case| mutant.parts_in(&self.cases[case]));
        let effect = parts.next().map(|part| self.workshop.effect(&mutant.site.edit, part));
        Ok(!matches!(effect.transpose()?, Some(Effect::DoesNotCompile(_))))
    }
}
