//! Reads a `PLAY RECAP`, drover's or Ansible's.

use std::collections::BTreeMap;

/// The counts that are not zero, for each host that has one.
pub(crate) type Recap = BTreeMap<String, BTreeMap<String, u64>>;

/// The last recap in `printed`.
pub(crate) fn read(printed: &str) -> Recap {
    let lines = printed.rsplit_once("PLAY RECAP").map_or("", |(_, recap)| recap).lines();
    let count = |word: &str| {
        let (name, count) = word.split_once('=')?;
        Some((name.to_owned(), count.parse().ok().filter(|&count| count > 0)?))
    };
    let hosts = lines
        .filter_map(|line| line.split_once(" : ok=").map(|(host, counts)| (host, format!("ok={counts}"))));
    let hosts = hosts.map(|(host, counts)| {
        (host.trim().to_owned(), counts.split_whitespace().filter_map(count).collect())
    });
    hosts.filter(|(_, counts): &(_, BTreeMap<_, _>)| !counts.is_empty()).collect()
}
