//! Making and destroying devComms.

use anyhow::{Result, ensure};
use gin_kernels::abi::{BarrierKind, Code, Connection, Resources, Step};

use crate::engine::validate;
use crate::model::transcript::Action;
use crate::target::{GinHost, NewDevComm};
use crate::{Api, DevComm, Test, budget};

impl Test<'_> {
    /// Asks only for what the library supports here: a rail connection in place of a full one, and
    /// no kind of signal that it lacks. The case skips if it gets fewer contexts than it needs.
    pub fn dev_comm(&mut self, resources: Resources) -> Result<DevComm> {
        self.make_dev_comm(resources, |host, asked| host.create_dev_comm(asked))
    }

    /// The same inside a group, with the requirements overwritten before the group ends.
    pub fn dev_comm_in_group(&mut self, resources: Resources) -> Result<DevComm> {
        self.transcribe(|| Action::Other("creates a devComm inside a group"));
        self.make_dev_comm(resources, |host, asked| host.create_dev_comm_in_group(asked))
    }

    /// See [`GinHost::try_dev_comm_of`].
    pub fn try_dev_comm_of(&mut self, version: u32, resources: Resources) -> Result<Option<u32>> {
        self.transcribe(|| Action::Other("asks for a devComm of another version"));
        let resources = self.fit(resources)?;
        self.doing("creating a devComm of another version");
        self.gin_host()?.try_dev_comm_of(version, &resources)
    }

    fn make_dev_comm(
        &mut self,
        resources: Resources,
        create: impl FnOnce(&mut dyn GinHost, &Resources) -> Result<NewDevComm>,
    ) -> Result<DevComm> {
        validate::resources(&resources)?;
        let resources = self.fit(resources)?;
        self.doing("creating a devComm");
        let NewDevComm { id, granted } = create(self.gin_host()?, &resources)?;
        self.transcribe(|| Action::CreateDevComm(id, resources));
        let has_gin = resources.connection != Connection::None;
        let contexts = if has_gin { granted.contexts as usize } else { 0 };
        ensure!(!has_gin || contexts > 0, "ncclDevCommCreate succeeded but gave no GIN context");
        let dev_comm = DevComm { id, api: Api::Gin, resources, granted, contexts };
        self.dev_comms.push(dev_comm);
        self.most_contexts = self.most_contexts.max(has_gin.then_some(contexts));
        let needed = self.least_contexts.min(resources.contexts.max(0) as usize);
        if has_gin && contexts < needed {
            return self.skip_unsupported(format!(
                "needs {needed} contexts; the library granted {contexts}"
            ));
        }
        Ok(dev_comm)
    }

    /// Destroys `gin` with its cells as they are.
    pub fn destroy(&mut self, gin: DevComm) -> Result<()> {
        self.doing("destroying a devComm");
        self.transcribe(|| Action::DestroyDevComm(gin.id));
        self.dev_comms.retain(|live| *live != gin);
        self.gin_host()?.destroy_dev_comm(gin.id)
    }

    /// Resets every cell. Some releases hand them to the next devComm, which must not fail for it.
    pub(crate) fn scrub(&mut self, gin: DevComm) -> Result<()> {
        let mut script = self.script(gin);
        for context in 0..gin.contexts {
            script.context(context).push(Code::ResetAll, Step::default());
        }
        self.launch(&script).map(drop)
    }

    /// Adds `count` barriers of all ranks to `resources`, and says which kind they are. For a case
    /// of [`GinUse::Full`](crate::GinUse::Full), which on a fabric of rails has only one rail.
    pub fn with_barriers_of_all(
        &self,
        count: i32,
        resources: Resources,
    ) -> (Resources, BarrierKind) {
        if self.support.full_connection {
            (Resources { worldBarriers: count, ..resources }, BarrierKind::World)
        } else {
            (Resources { railBarriers: count, ..resources }, BarrierKind::Rail)
        }
    }

    /// Whether a devComm can have all the contexts of `resources` within the budget.
    pub fn can_afford(&self, resources: &Resources) -> bool {
        let peers = self.peers(resources).min(self.ranks() / self.stride() - 1);
        let most =
            budget::most_contexts(peers, resources.counters > 0 || resources.ownCounters > 0);
        resources.contexts as usize <= most
    }
}
