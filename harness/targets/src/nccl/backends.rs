//! What follows from the names of the backends, for any target that numbers them as NCCL does.

use std::collections::BTreeMap;

use gin_api::{Backend, Feature};
use gin_provider::{Offer, Variables};

use crate::nccl::known_variables::BACKEND_VARIABLE;

/// What EFA-GDA has of signals and counters together, on one device.
const EFA_CELLS: u64 = 512;

/// An offer that knows the backends in `names`, how each is asked for, and those of their limits
/// that the library has no call for.
pub(crate) fn offer_of(names: BTreeMap<i64, String>) -> Offer {
    let asking_for =
        |&number: &i64| (number, Variables::from([(BACKEND_VARIABLE.into(), number.to_string())]));
    let backend_variables = names.keys().map(asking_for).collect();
    let mut offer = Offer { backend_names: names, backend_variables, ..Offer::default() };
    if offer.is_backend(Backend::EFA_GDA, Backend::EFA_GDA) {
        let efa = Backend::EFA_GDA.0.into();
        offer.backend_cells.insert(efa, EFA_CELLS);
        offer.backend_lacks.insert(efa, vec![Feature::AtomicAdds, Feature::FlushAsync]);
    }
    offer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backend_5_has_efas_limits_only_where_it_is_efa() {
        let naming = |name: &str| offer_of([(5, name.into())].into());
        let efa = naming("efa");
        assert_eq!(efa.backend_cells, [(5, EFA_CELLS)].into());
        assert_eq!(efa.backend_lacks[&5], [Feature::AtomicAdds, Feature::FlushAsync]);

        let rccl = naming("rocshmem-gda");
        assert!(rccl.backend_cells.is_empty() && rccl.backend_lacks.is_empty(), "{rccl:?}");
    }
}
