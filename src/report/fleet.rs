//! Every node of a cluster, as `doctor` checks it.

use k8s_openapi::api::core::v1::Node;

use super::agent::Agents;
use super::{Cluster, node};
use crate::api::resource::Resource;
use crate::diagnosis::controllers::Mark;
use crate::diagnosis::node_report::NoReport;
use crate::procedure::provider::Instance;
use crate::snapshot::{Failure, Query};

pub(crate) struct Fleet {
    /// Without the virtual nodes.
    pub machines: Vec<Machine>,
    /// Why no agent can be asked.
    pub no_agents: Option<NoReport>,
}

pub(crate) struct Machine {
    pub instance: Instance,
    pub has_gpus: bool,
    pub has_a_ready_agent: bool,
    pub marks: Box<[Mark]>,
}

pub(crate) fn of(cluster: Cluster) -> Result<Fleet, Failure> {
    let (snapshot, agents) = (cluster.snapshot, Agents::find(cluster).transpose());
    let nodes = snapshot.try_list::<Node>(&Query::all(Resource::NODES, None))?.items;
    let machine = |object: &Node| {
        let name = object.metadata.name.as_deref()?;
        let facts = node::facts(snapshot, name).found().filter(|facts| facts.virtual_provider.is_none())?.clone();
        Some(Machine {
            instance: node::instance(object, &facts),
            has_gpus: node::gpus(object, cluster.extractor).values().any(|supply| supply.capacity > 0),
            has_a_ready_agent: agents.iter().flatten().any(|agents| agents.is_ready_on(snapshot, name)),
            marks: facts.marks.clone(),
        })
    };
    Ok(Fleet { machines: nodes.iter().filter_map(|node| machine(node)).collect(), no_agents: agents.err() })
}
