//! The most used modules and actions, one by one, beside Mitogen.

use std::path::Path;

use drover_testkit::Daemon;

use crate::fleet::{self, Fleet};
use crate::usage::succeed;
use crate::{shrunk, site};

/// Each line is a task. `n` counts its runs.
const TASKS: &str = include_str!("actions.txt");
/// All tools leave the time on the host, so it does not matter when they print.
const READ_CLOCK: &str = r#"{raw: "date +%s.%N >> /srv/clock", run_once: true}"#;
const FILES: [(&str, &str); 6] = [
    ("notes.txt", "Drain a host before you patch it.\n"),
    ("report.sh", "#!/bin/sh\necho \"step $1\"\n"),
    ("settings.yml", "{pool: {size: 8, name: '{{ inventory_hostname }}'}}"),
    ("hosts.j2", "{% for name in groups.all %}10.0.{{ n }}.{{ loop.index }} {{ name }}\n{% endfor %}"),
    ("more.yml", "[set_fact: {included: '{{ n }}'}]"),
    ("roles/small/tasks/main.yml", "[set_fact: {of_role: '{{ n }}'}]"),
];
const PREPARE_HOST: &str = r"
    rm -rf /srv/host* /srv/clock
    for name in $NAMES; do mkdir -p /srv/$name/parts; for n in 1 2 3; do echo $n > /srv/$name/parts/$n; done; done";
const START_SERVERS: &str = r#"
    mkdir -p /srv/origin /var/lib/apt/lists/partial /var/cache/apt/archives/partial; cd /srv/origin
    echo notes > notes.txt; git init -q; git add .; git -c user.name=a -c user.email=a@localhost commit -qm notes
    serve="import http.server as h; h.HTTPServer.request_queue_size = 128; h.test(h.SimpleHTTPRequestHandler, bind='127.0.0.1')"
    setsid python3 -c "$serve" > /dev/null 2>&1 < /dev/null &
    printf '[Service]\nExecStart=/bin/sleep 9999\n' > /etc/systemd/system/app.service; systemctl start app"#;

pub(crate) fn each() {
    for (hosts, runs) in [(1, 8), (shrunk(50), 1)] {
        let (fleet, site) = (prepared_fleet(hosts, runs), site());
        site.list([fleet.inventory()]);
        let mut serve = site.serve_command();
        fleet::lend_ansible(&mut serve);
        let daemon = Daemon::start(serve, &site.home);
        let submit = || {
            let mut submit = fleet::drover(&fleet.home, "submit");
            submit.args(["site.yml", "--watch", "--server", &daemon.url()]).env("DROVER_TOKEN", site.token());
            submit
        };
        // The first run of each builds the modules, and sends them.
        let tools = [fleet.drover(), fleet.drover(), submit(), submit(), fleet.ansible("mitogen_linear")];
        let [_, run, _, submit, mitogen] = tools.map(|mut tool| {
            fleet.host.run(&format!("NAMES='{}'{PREPARE_HOST}", Vec::from_iter(fleet.names()).join(" ")));
            succeed(&mut tool);
            milliseconds(&fleet, runs)
        });
        println!("  {:<16}{:>10}{:>10}{:>10}   ms for a task on {hosts}", "", "run", "submit", "Mitogen");
        let mut rows = Vec::from_iter(TASKS.lines().zip(run.into_iter().zip(submit).zip(mitogen)));
        let ratio = |((run, submit), mitogen): ((f64, f64), f64)| mitogen / run.max(submit);
        rows.sort_by(|one, other| ratio(one.1).total_cmp(&ratio(other.1)));
        for (task, times @ ((run, submit), mitogen)) in rows {
            let name = task.split(':').next().unwrap_or_default();
            println!("  {name:<16}{run:>10.1}{submit:>10.1}{mitogen:>10.1}{:>8.1} times", ratio(times));
        }
    }
}

fn prepared_fleet(hosts: usize, runs: usize) -> Fleet {
    let fleet = Fleet::start(hosts);
    fleet.host.copy_in(Path::new("/var/lib/dpkg"), "/var/lib", "info");
    fleet.host.run(START_SERVERS);
    FILES.iter().for_each(|(name, content)| _ = fleet.home.write(name, content));
    succeed(fleet.home.command("tar").args(["-cf", "notes.tar", "notes.txt"]));
    let repeated = |task| {
        String::from_iter((0..runs).map(|n| format!("  - {{{task}, vars: {{n: {n}}}}}\n")))
            + &format!("  - {READ_CLOCK}\n")
    };
    let play =
        "- hosts: host*\n  gather_subset: [min]\n  vars: {at: '/srv/{{ inventory_hostname }}'}\n  tasks:\n";
    let tasks = String::from_iter(TASKS.lines().map(repeated));
    fleet.home.write("site.yml", format!("{play}  - {READ_CLOCK}\n{tasks}"));
    fleet.home.write("hosts.ini", fleet.inventory());
    fleet
}

/// For one run of each task, with its share of reading the clock.
fn milliseconds(fleet: &Fleet, runs: usize) -> Vec<f64> {
    let clock = fleet.host.run("cat /srv/clock");
    let readings = Vec::from_iter(clock.lines().map(|line| line.parse::<f64>().expect("a time")));
    assert_eq!(readings.len(), TASKS.lines().count() + 1);
    readings.windows(2).map(|pair| (pair[1] - pair[0]) * 1000.0 / runs as f64).collect()
}
