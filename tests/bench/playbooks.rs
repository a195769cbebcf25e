//! Large playbooks and large repositories, with simulated hosts.

use std::process::Command;
use std::time::SystemTime;

use drover_testkit::Scratch;
use serde_json::{Value, json};

use crate::fleet::{drover, peer};
use crate::usage::measure;
use crate::{figure, floor, shrunk};

fn scale(home: &Scratch, mix: &[Value], tasks: usize) {
    let tasks = Vec::from_iter(mix.iter().cycle().take(tasks));
    home.write("site.yml", json!([{"hosts": "all", "gather_facts": false, "tasks": tasks}]).to_string());
    let [small, large] = [1000, 10_000].map(shrunk).map(|hosts| {
        let inventory = format!("[even]\nhost[2:{hosts}:2]\n[odd]\nhost[1:{hosts}:2]\n");
        let mut run = drover(home, "run");
        run.args(["site.yml", "--simulate", "--max-busy", "0", "-i"]).arg(home.write("hosts.ini", inventory));
        let usage = measure(&mut run);
        figure(&format!("{hosts} hosts"), usage.seconds, "s", None);
        figure("  memory", usage.peak_mib, "MiB", None);
        usage
    });
    figure("time of the larger over the smaller", large.seconds / small.seconds, "times", Some(12.0));
    figure("memory of the larger over the smaller", large.peak_mib / small.peak_mib, "times", Some(12.0));
}

pub(crate) fn hostvars() {
    let mix = [
        json!({"command": "echo {{ inventory_hostname }}", "register": "echoed"}),
        json!({"set_fact": {"peer": "{{ hostvars[groups['all'][0]].inventory_hostname }}"}}),
        json!({"shell": "echo {{ peer }}", "when": "echoed.rc == 0 and groups.even | length > 0"}),
        json!({"file": {"path": "/srv/app", "state": "directory"}}),
    ];
    scale(&Scratch::new(), &mix, 100);
}

pub(crate) fn includes() {
    let home = Scratch::new();
    for group in ["even", "odd"] {
        home.write(
            format!("{group}.yml"),
            json!(vec![json!({"command": format!("echo {group}")}); 4]).to_string(),
        );
    }
    scale(&home, &[json!({"include_tasks": "{{ group_names | first }}.yml"})], 10);
}

pub(crate) fn helper() {
    let home = Scratch::new();
    let filters =
        "class FilterModule:\n    def filters(self):\n        return {'shout': lambda text: text.upper()}\n";
    home.write("filter_plugins/shout.py", filters);
    scale(&home, &[json!({"command": "echo {{ inventory_hostname | shout }} {{ groups.odd[0] }}"})], 2);
}

/// 100 roles of 20 tasks, each with defaults, a template and a handler.
fn repository() -> Scratch {
    let home = Scratch::new();
    let roles = Vec::from_iter((0..100).map(|number| format!("role{number}")));
    for role in &roles {
        let path = format!("{{{{ {role}_folder }}}}/app.conf");
        let mix = [
            json!({"file": {"path": format!("{{{{ {role}_folder }}}}"), "state": "directory"}}),
            json!({"template": {"src": "app.j2", "dest": path}, "notify": role}),
            json!({"lineinfile": {"path": path, "line": "{{ item }}"}, "loop": ["a", "b"]}),
            json!({"command": "true", "when": "inventory_hostname in groups.all"}),
        ];
        home.write(
            format!("roles/{role}/tasks/main.yml"),
            Value::from_iter(mix.into_iter().cycle().take(20)).to_string(),
        );
        home.write(format!("roles/{role}/handlers/main.yml"), format!("- {{name: {role}, command: 'true'}}"));
        home.write(
            format!("roles/{role}/defaults/main.yml"),
            format!("{role}_folder: {}", home.join(role).display()),
        );
        home.write(format!("roles/{role}/templates/app.j2"), "{{ inventory_hostname }}");
    }
    let first =
        [json!({"shell": format!("touch {}", home.join("begun").display())}), json!({"meta": "end_play"})];
    home.write(
        "site.yml",
        json!([{"hosts": "all", "gather_facts": false, "pre_tasks": first, "roles": roles}]).to_string(),
    );
    home.write("hosts.ini", "here ansible_connection=local ansible_python_interpreter=/usr/bin/python3");
    home
}

pub(crate) fn roles() {
    let home = repository();
    let seconds = |command: &mut Command| measure(command.args(["site.yml", "-i", "hosts.ini"])).seconds;
    let until_first_task = |mut command: Command| {
        let began = SystemTime::now();
        seconds(&mut command);
        let begun = home.join("begun").metadata().and_then(|about| about.modified()).expect("its mark");
        begun.duration_since(began).expect("a new mark").as_secs_f64()
    };
    let ansible = || peer(&home, "ansible-playbook");
    for (what, ours, theirs) in [
        ("check", seconds(&mut drover(&home, "check")), seconds(ansible().arg("--syntax-check"))),
        ("first task", until_first_task(drover(&home, "run")), until_first_task(ansible())),
    ] {
        figure(&format!("{what}: drover"), ours, "s", None);
        figure(&format!("{what}: ansible-playbook"), theirs, "s", None);
        floor("  as fast as Ansible", theirs / ours, "times", 1.0);
    }
}
