//! Choosing among all hosts: those of the inventory, and those that deployments have had.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use drover_api::Host;
use drover_inventory::Inventory;
use drover_model::text;
use drover_query::Reader;
use drover_store::{Signature, Store, StoreError};

pub struct Fleet {
    inventory: Inventory,
    hosts: BTreeMap<String, Host>,
}

#[derive(Debug, thiserror::Error)]
pub enum FleetError {
    #[error("{0}")]
    Pattern(String),
    #[error("`{0}` in the pattern matches no host or group")]
    UnknownTerm(String),
    #[error(
        "{0} is not held for a command that may be alive, and is not broken, and nor is any host that it matches"
    )]
    NothingToRelease(String),
    #[error("it would now release {0} too; look at its hosts again")]
    Unseen(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fleet {
    pub async fn read(reader: &Reader, mut inventory: Inventory) -> Result<Self, StoreError> {
        let known = reader.hosts(None).await?;
        let listed = inventory.hosts().map(|uid| Host { uid: uid.to_owned(), ..Host::default() });
        let hosts = BTreeMap::from_iter(listed.chain(known).map(|host| (host.uid.clone(), host)));
        for uid in Vec::from_iter(hosts.keys().filter(|uid| !inventory.lists(uid))) {
            inventory.add_host(uid, &[], Default::default());
        }
        Ok(Self { inventory, hosts })
    }

    pub fn keep_matching(&mut self, pattern: &str) -> Result<(), FleetError> {
        let selected =
            self.inventory.select(pattern).map_err(|error| FleetError::Pattern(error.to_string()))?;
        let selected = HashSet::<_>::from_iter(selected);
        self.hosts.retain(|uid, _| selected.contains(uid.as_str()));
        Ok(())
    }

    /// Keeps the hosts of the group that is called so, or else those whose names contain it. Case does not matter.
    pub fn keep_found(&mut self, word: &str) {
        let (word, inventory) = (word.to_lowercase(), &self.inventory);
        let groups = Vec::from_iter(inventory.groups().filter(|group| group.to_lowercase() == word));
        let members =
            HashSet::<_>::from_iter(groups.iter().filter_map(|group| inventory.hosts_of(group)).flatten());
        self.hosts.retain(|uid, _| {
            if groups.is_empty() {
                uid.to_lowercase().contains(&word)
            } else {
                members.contains(uid.as_str())
            }
        });
    }

    /// By name.
    pub fn into_hosts(self) -> Vec<Host> {
        self.hosts.into_values().collect()
    }
}

/// Releases those hosts of a pattern that are broken or held, unless one of them is not among those `seen`. Returns
/// their uids, with those that the signature's key has released before.
pub async fn release(
    store: &Store,
    inventory: Inventory,
    pattern: &str,
    seen: Option<&[String]>,
    signature: &Signature,
) -> Result<Vec<String>, FleetError> {
    let reader = Reader::new(store);
    let mut fleet = Fleet::read(&reader, inventory).await?;
    fleet.keep_matching(pattern)?;
    let mut released = BTreeSet::new();
    if let Some(key) = &signature.key {
        released.extend(reader.released_under(key).await?);
    }
    let stuck =
        fleet.hosts.values().filter(|host| (host.broken || host.held) && !released.contains(&host.uid));
    let stuck = Vec::from_iter(stuck.map(|host| &host.uid));
    let seen = seen.map(HashSet::<_>::from_iter);
    let unseen = stuck.iter().filter(|uid| seen.as_ref().is_some_and(|seen| !seen.contains(*uid)));
    let unseen = text::some_of(unseen.map(|uid| uid.as_str()), text::HOSTS_NAMED);
    if stuck.is_empty() && released.is_empty() {
        return Err(FleetError::NothingToRelease(pattern.to_owned()));
    } else if let Some(&term) = fleet.inventory.unmatched(pattern).first() {
        // A misspelt name after a `!` would release the very host that was to stay.
        return Err(FleetError::UnknownTerm(term.to_owned()));
    } else if !unseen.is_empty() {
        return Err(FleetError::Unseen(unseen));
    }
    for uid in stuck {
        if store.release(uid, signature).await? {
            released.insert(uid.clone());
        }
    }
    Ok(released.into_iter().collect())
}
