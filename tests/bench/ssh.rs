//! The same work over SSH, by drover and by its peers.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use drover_testkit::Marks;
use serde_json::json;

use crate::fleet::Fleet;
use crate::usage::{Usage, measure, succeed};
use crate::{delay, figure, floor, percentile, shrunk};

const TASKS: usize = 20;

pub(crate) fn silent() {
    commands("true");
}

pub(crate) fn chatty() {
    commands("for n in 1 2 3 4 5; do echo line $n; done");
}

fn commands(work: &str) {
    let fleet = Fleet::start(shrunk(50));
    let command = format!("{work}; {}", fleet.host.mark("ran"));
    fleet.write_play(vec![json!({"shell": command}); TASKS]);
    // In turns, so that a disturbance does not fall on one of them alone.
    let rounds =
        [(); 3].map(|()| [fleet.time_bare_shells(&command, TASKS), measure(&mut fleet.drover()).seconds]);
    let pyinfra = measure(&mut fleet.pyinfra(&command, TASKS)).seconds;
    assert_eq!(fleet.host.count("ran"), 7 * fleet.size * TASKS);
    let [bare, drover] = [0, 1].map(|tool| percentile(rounds.map(|round| round[tool]).into(), 50));
    figure("bare shells", bare, "s", None);
    figure("drover", drover, "s", None);
    figure("pyinfra", pyinfra, "s", None);
    figure("drover over bare shells", drover / bare, "times", Some(2.0));
}

/// Runs each tool from empty folders. All must leave the same files.
fn compare<const N: usize>(fleet: &Fleet, tools: [(&str, Command); N]) -> [Usage; N] {
    let mut first_result = None;
    tools.map(|(name, mut command)| {
        fleet.host.run("rm -rf /srv/host*");
        let usage = measure(&mut command);
        let result = fleet.host.run("find /srv -type f | sort | xargs sha1sum");
        assert!(
            result.lines().count() >= fleet.size && *first_result.get_or_insert(result.clone()) == result
        );
        figure(name, usage.seconds, "s", None);
        figure("  CPU on the controller", usage.cpu_seconds, "s", None);
        figure("  memory on the controller", usage.peak_mib, "MiB", None);
        usage
    })
}

pub(crate) fn modules() {
    let (fleet, path) = (Fleet::start(shrunk(50)), "{{ at }}/app.conf");
    let mix = [
        json!({"lineinfile": {"path": path, "line": "keyN={{ inventory_hostname }}", "create": true}}),
        json!({"blockinfile": {"path": path, "block": "aN\nbN", "marker": "# {mark} N"}}),
        json!({"replace": {"path": path, "regexp": "^key", "replace": "name"}}),
        json!({"slurp": {"src": path}}),
        json!({"find": {"paths": "{{ at }}", "patterns": "*.conf"}}),
    ];
    let task = |number: usize| mix[number % mix.len()].to_string().replace('N', &number.to_string()).parse();
    fleet.write_play((0..TASKS).map(task).collect::<Result<_, _>>().expect("JSON"));
    let tools = [
        ("drover, which sends the modules' code", fleet.drover()),
        ("drover again", fleet.drover()),
        ("Mitogen", fleet.ansible("mitogen_linear")),
        ("Ansible", fleet.ansible("linear")),
    ];
    let [_, drover, mitogen, ansible] = compare(&fleet, tools);
    floor("as fast as Mitogen", mitogen.seconds / drover.seconds, "times", 3.0);
    floor("as fast as Ansible", ansible.seconds / drover.seconds, "times", 10.0);
    figure("of Ansible's CPU on the controller", drover.cpu_seconds / ansible.cpu_seconds, "", Some(0.1));
    figure("of Ansible's memory there", drover.peak_mib / ansible.peak_mib, "", Some(0.1));
}

pub(crate) fn fleet_with_a_role() -> Fleet {
    let fleet = Fleet::start(shrunk(20));
    let role = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/bench/mail");
    succeed(fleet.home.command("cp").arg("-r").arg(role).arg("."));
    (0..8).for_each(|number| _ = fleet.home.write(format!("mail/files/filters/{number}.sieve"), "keep;\n"));
    // The test host has Puppet, whose facts would cost both tools more than the role does.
    fleet.write_play(vec![
        json!({"setup": {"gather_subset": "min"}}),
        json!({"import_role": {"name": "mail"}}),
    ]);
    fleet
}

pub(crate) fn role() {
    time_role(&fleet_with_a_role(), [4.0, 5.0]);
}

pub(crate) fn distant_role() {
    let fleet = fleet_with_a_role();
    fleet.reach_at(delay::relay(fleet.host.address(), Duration::from_millis(30)));
    time_role(&fleet, [3.0; 2]);
}

/// The targets are for the first run, and for the one that changes nothing.
fn time_role(fleet: &Fleet, [at_first, unchanged]: [f64; 2]) {
    let tools = || [("drover", fleet.drover()), ("Mitogen", fleet.ansible("mitogen_linear"))];
    let [drover, mitogen] = compare(fleet, tools());
    floor("as fast as Mitogen", mitogen.seconds / drover.seconds, "times", at_first);
    figure("of Mitogen's memory", drover.peak_mib / mitogen.peak_mib, "", Some(0.5));
    let [drover, mitogen] = tools().map(|(name, mut command)| {
        let seconds = measure(&mut command).seconds;
        figure(&format!("{name}, with nothing to change"), seconds, "s", None);
        seconds
    });
    floor("as fast as Mitogen", mitogen / drover, "times", unchanged);
}

pub(crate) fn folder() {
    let fleet = Fleet::start(1);
    (0..1000).for_each(|number| _ = fleet.home.write(format!("pages/{}/{number}.html", number % 20), "<p>"));
    fleet.write_play(vec![json!({"copy": {"src": "pages/", "dest": "{{ at }}/"}})]);
    let tools = || [("drover", fleet.drover()), ("Mitogen", fleet.ansible("mitogen_linear"))];
    let [drover, mitogen] = compare(&fleet, tools());
    floor("as fast as Mitogen", mitogen.seconds / drover.seconds, "times", 20.0);
    let [drover, mitogen] = tools().map(|(_, mut command)| measure(&mut command).seconds);
    floor("  with nothing to change", mitogen / drover, "times", 20.0);
}

pub(crate) fn files() {
    for (mib, hosts) in [(shrunk(1024), 4), (16, shrunk(50))] {
        println!("  {mib} MiB to {hosts} hosts");
        let fleet = Fleet::start(hosts);
        fleet.host.extend_disk();
        succeed(fleet.home.command("sh").args(["-c", &format!("head -c {mib}M /dev/urandom > image")]));
        fleet.write_play(vec![json!({"copy": {"src": "image", "dest": "{{ at }}"}})]);

        let began = Instant::now();
        let cat = |name: String| {
            let image = File::open(fleet.home.join("image")).expect("the image");
            fleet
                .ssh(&name, &format!("mkdir -p /srv && cat > /srv/{name}"))
                .stdin(image)
                .spawn()
                .expect("ssh")
        };
        Vec::from_iter(fleet.names().map(cat))
            .into_iter()
            .for_each(|mut ssh| assert!(ssh.wait().expect("ssh").success()));
        let bare = began.elapsed().as_secs_f64();
        let sums = || fleet.host.run("cksum /srv/host*");
        let sent = sums();
        fleet.host.run("rm /srv/host*");

        let drover = measure(&mut fleet.drover());
        assert_eq!(sums(), sent);
        let received = || {
            fleet.host.run("awk '/eth0/ { print $2 }' /proc/net/dev").trim().parse::<f64>().expect("bytes")
        };
        let (before, again) = (received(), measure(&mut fleet.drover()));
        figure("ssh cat", bare, "s", None);
        figure("drover", drover.seconds, "s", None);
        figure("drover over ssh cat", drover.seconds / bare, "times", Some(1.5));
        figure("memory", drover.own_mib, "MiB", Some(256.0));
        figure("  with ssh and the helper", drover.peak_mib, "MiB", None);
        figure("when it is there already", again.seconds, "s", None);
        figure("  sent to each host", (received() - before) / 1024.0 / hosts as f64, "KiB", Some(64.0));
    }
}
