//! Who is in a play, in which batches, and in which groups with which budgets.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_inventory::zone_from;
use drover_jinja::{self as jinja, Fault, WouldBlock, json};
use drover_model::playbook::{Batch, Batching};
use drover_model::{Group, Node, NodeIx, Plan, Role, Target, Tolerance, ToleranceError};
use drover_variables::connection::{self, HostLogin};
use drover_variables::context::{Context, Io, View};
use drover_variables::tree::Tree;
use drover_variables::world::World;
use indexmap::IndexMap;
use serde_json::Value as Json;

pub(crate) const FAULT_TOLERANCE: &str = "drover_fault_tolerance";
pub(crate) const BATCH_BY: &str = "drover_batch_by";

/// Adds plays to a plan's batches, one after another.
pub(crate) struct BatchPlanner {
    pub batching: Batching,
    members: HashMap<String, NodeIx>,
    next_node: usize,
    /// A retry takes none of these.
    excused: HashSet<String>,
    /// The connection plugins that members need, each with the first such host.
    pub connections: IndexMap<String, String>,
}

/// Settles a variable such as `drover_window`. It may come from anywhere, as long as all the play's hosts see the same.
pub(crate) fn agreed(of_play: &Context, hosts: &[Arc<str>], name: &str) -> jinja::Result<Option<Json>> {
    let of_host =
        |host| jinja::caught(of_play.with(|view| view.host = Some(Arc::clone(host))).variable(name));
    let mut seen = hosts.iter().map(of_host);
    let first = seen.next().unwrap_or_else(|| Ok(jinja::caught(of_play.variable(name))?.or(Ok(None))))?;
    for other in seen {
        if other? != first {
            return Err(format!("`{name}` differs between the hosts of this play").into());
        }
    }
    first.map(|json| json.filter(|json| !json.is_null())).map_err(|fault| fault.within(name))
}

impl BatchPlanner {
    pub(crate) fn new(plan: &Plan, kept: usize) -> Self {
        let members = HashMap::from_iter(plan.members().map(|(ix, node)| (node.uid.clone(), ix)));
        let is_retry = plan.playbook().is_some_and(|playbook| playbook.inherited.is_some());
        let excused = plan
            .nodes
            .iter()
            .filter(|node| is_retry && !members.contains_key(&node.uid))
            .map(|node| node.uid.clone())
            .collect();
        Self {
            batching: Batching { kept, groups: plan.groups.clone(), ..Batching::default() },
            members,
            next_node: plan.nodes.len(),
            excused,
            connections: IndexMap::new(),
        }
    }

    /// The play's pattern, and its hosts in the order in which they run.
    pub(crate) fn select(&self, of_play: &Context, play: usize) -> jinja::Result<(String, Vec<Arc<str>>)> {
        let (world, source) = (&of_play.world, &of_play.world.variables.plays[play]);
        let keyword = |tree: &Option<Tree>| {
            tree.as_ref().map_or(Ok(None), |tree| of_play.value(tree)).map(Option::unwrap_or_default)
        };
        let items = json::names(&keyword(&source.hosts)?)
            .map_or_else(|| jinja::wrong("`hosts`: expected a name or a list of names"), Ok)?;
        if items.iter().any(String::is_empty) {
            return jinja::wrong("a name is empty");
        }
        let pattern = world.pattern_of(&items);
        let select = |pattern: &str| {
            world
                .variables
                .inventory
                .select_for_play(pattern)
                .map_err(|error| Fault::Wrong(error.to_string()))
        };
        let limit = world.setup.limit.as_deref().map(select).transpose()?.map(HashSet::<_>::from_iter);
        let is_taken = |host: &&str| {
            limit.as_ref().is_none_or(|limit| limit.contains(host)) && !self.excused.contains(*host)
        };
        let mut hosts = Vec::from_iter(select(&pattern)?.into_iter().filter(is_taken).map(Arc::from));
        match keyword(&source.order)?.as_str().unwrap_or("inventory") {
            "inventory" => {}
            "reverse_inventory" => hosts.reverse(),
            "sorted" => hosts.sort_unstable(),
            "reverse_sorted" => hosts.sort_unstable_by(|one: &Arc<str>, other| other.cmp(one)),
            "shuffle" => fastrand::shuffle(&mut hosts),
            _ => {
                return jinja::wrong(
                    "`order`: expected inventory, reverse_inventory, sorted, reverse_sorted or shuffle",
                );
            }
        }
        Ok((pattern, hosts))
    }

    pub(crate) fn add_play(
        &mut self,
        of_play: &Context,
        play: usize,
        hosts: &[Arc<str>],
    ) -> jinja::Result<()> {
        let source = &of_play.world.variables.plays[play];
        let serial = source
            .serial
            .as_ref()
            .map(|serial| of_play.json(serial))
            .transpose()
            .map_err(|fault| fault.within("`serial`"))?;
        // A template that comes to null must not put all hosts into one batch.
        let is_unset =
            serial == Some(Json::Null) && source.serial.as_ref().is_some_and(|it| it.literal().is_none());
        let serial = sizes(&serial.unwrap_or_default())
            .filter(|_| !is_unset)
            .ok_or("`serial`: expected a whole number, a percentage such as \"25%\", or a list of them")?;
        let batch_by =
            agreed(of_play, hosts, BATCH_BY)?.as_ref().and_then(json::text).filter(|name| !name.is_empty());
        let mut sets = IndexMap::<_, Vec<_>>::new();
        for host in hosts {
            let context = of_play.with(|view| view.host = Some(Arc::clone(host)));
            let key = |name: &String| {
                let key = context.variable(name)?;
                key.as_ref()
                    .and_then(json::text)
                    .ok_or_else(|| Fault::from(format!("`{name}` is not set to a single value")))
            };
            let key = batch_by
                .as_ref()
                .map(key)
                .transpose()
                .map_err(|fault| fault.within(format_args!("`{BATCH_BY}` of {host}")))?;
            sets.entry(key).or_default().push(
                self.member(&context, play).map_err(|fault| fault.within(format_args!("host {host}")))?,
            );
        }
        self.batching.batches.extend((0..).zip(sets.values()).flat_map(|(set, hosts)| {
            divide(hosts, &serial).map(move |hosts| Batch { play, hosts: hosts.to_vec(), set: Some(set) })
        }));
        Ok(())
    }

    /// A node is known, and claimed, by the way in which its first play reaches it.
    fn member(&mut self, context: &Context, play: usize) -> jinja::Result<NodeIx> {
        let (uid, project) = (context.view.host.as_deref().unwrap_or_default(), &context.world.project);
        context.world.check_is_allowed(uid)?;
        let login = &context.world.variables.plays[play].login;
        let keyword = |variable: &str| login.get(variable).map_or(Ok(None), |trees| context.innermost(trees));
        let target = match connection::host_login(context, keyword, false) {
            Ok(HostLogin { target, plugin: None }) => target,
            Ok(HostLogin { target, plugin: Some(plugin) }) => {
                project.helper_for(&format!("the connection `{}`", plugin.connection))?;
                self.connections.entry(plugin.connection).or_insert_with(|| uid.to_owned());
                target
            }
            // A task may yet set what it needs.
            Err(Fault::Undefined(_)) => {
                let zone = zone_from(|name| context.variable(name).ok().flatten()).unwrap_or_default();
                Target { access: context.world.setup.access.clone(), zone, ..Target::ssh(uid) }
            }
            Err(fault) => return Err(fault),
        };
        Ok(*self.members.entry(uid.to_owned()).or_insert_with(|| {
            self.batching.joining.push((
                NodeIx::new(self.next_node),
                Node { uid: uid.to_owned(), target, role: Role::Member },
            ));
            self.next_node += 1;
            NodeIx::new(self.next_node - 1)
        }))
    }

    /// Puts the members in their groups. A budget is a share of those members.
    pub(crate) fn settle_groups(&mut self, world: &Arc<World>, io: Io) -> jinja::Result<()> {
        let inventory = &world.variables.inventory;
        let places = HashMap::<_, _>::from_iter(
            self.batching.groups.iter().enumerate().map(|(place, group)| (group.name.clone(), place)),
        );
        for name in inventory.groups() {
            let known = places.get(name).map(|&place| self.batching.groups[place].members.clone());
            let now = inventory
                .hosts_of(name)
                .unwrap_or_default()
                .into_iter()
                .filter_map(|host| self.members.get(host).copied());
            let members =
                Vec::from_iter(indexmap::IndexSet::<_>::from_iter(known.into_iter().flatten().chain(now)));
            let read = |written: &Json| {
                let json = Context::new(world, View::default(), io).json(&written.into())?;
                json::text(&json)
                    .ok_or(ToleranceError)
                    .and_then(|text| text.parse::<Tolerance>())
                    .map_err(|error| Fault::from(error.to_string()))
            };
            let tolerance = inventory.group_var(name, FAULT_TOLERANCE).map(read).transpose();
            let budget = tolerance
                .map_err(|fault| fault.within(format_args!("`{FAULT_TOLERANCE}` of the group {name}")))?
                .map(|tolerance| tolerance.of(members.len()));
            let group = Group { name: name.to_owned(), members, budget };
            match places.get(name) {
                Some(&place) => self.batching.groups[place] = group,
                None if !group.members.is_empty()
                    && (budget.is_some() || !matches!(name, "all" | "ungrouped")) =>
                {
                    self.batching.groups.push(group)
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// Batches `first` and the later plays during the run. A play that cannot be batched yet gets another chance in its turn.
pub fn rebatch(context: &Context, plan: &Plan, kept: usize, first: usize) -> Result<Batching, WouldBlock> {
    let mut planner = BatchPlanner::new(plan, kept);
    for play in first..context.world.variables.plays.len() {
        let of_play = context.with(|view| view.play = Some(play));
        let about = plan.playbook().map(|playbook| &playbook.plays[play]);
        let read = |names: &[String]| {
            of_play.require_read()?;
            of_play.read_vars_file(names)
        };
        let of_play = match about.is_some_and(|play| play.is_batched_late) {
            true => of_play.with_vars_files(false, read),
            false => Ok(of_play.clone()),
        };
        let batching = of_play.and_then(|of_play| {
            let (_, hosts) = planner.select(&of_play, play)?;
            planner.add_play(&of_play, play, &hosts)
        });
        if let Err(problem) = jinja::caught(batching)? {
            let may_wait =
                !planner.batching.batches.is_empty() && about.is_some_and(|play| play.is_batched_late);
            planner.batching.error = (!may_wait)
                .then(|| format!("play \"{}\" cannot begin: {problem}", about.map_or("", |play| &play.name)));
            break;
        }
    }
    let groups = planner.settle_groups(&context.world, Io::Native);
    Ok(Batching {
        error: planner.batching.error.take().or(groups.err().map(|fault| fault.to_string())),
        ..planner.batching
    })
}

/// The entries of `serial`. None takes all the hosts that remain.
fn sizes(serial: &Json) -> Option<Vec<Option<Tolerance>>> {
    let size = |json: &Json| match json::integer(json) {
        Some(..=0) => Some(None),
        Some(count) => Some(Some(Tolerance::Nodes(count.try_into().unwrap_or(u32::MAX)))),
        None => json.as_str()?.parse().ok().map(Some),
    };
    match serial {
        Json::Null => Some(Vec::new()),
        Json::Array(sizes) => sizes.iter().map(size).collect(),
        single => size(single).map(|size| vec![size]),
    }
}

fn divide<'a>(hosts: &'a [NodeIx], serial: &'a [Option<Tolerance>]) -> impl Iterator<Item = &'a [NodeIx]> {
    let sizes = serial.iter().copied().chain(std::iter::repeat(serial.last().copied().flatten()));
    sizes.scan(hosts, |rest, size| {
        let count = size.map_or(usize::MAX, |size| size.of(hosts.len()).max(1) as usize);
        rest.split_off(..count.min(rest.len())).filter(|batch| !batch.is_empty())
    })
}
